"""A command's inspect stage: the modules whose kernels it launched, as the tracer saved them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable
from harness.machine.launch import Launch
from harness.machine.packages.install import install
from harness.machine.runners.base import Command, Completed, Mount, Runner, Sandbox
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.cuda.device_code import LoadedKernel, inspect_loaded, placed_instructions
from harness.machine.toolkits.locked import require_platform
from harness.machine.toolkits.python_packages import cuda_homes, installed
from harness.machine.toolkits.toolkit import RunTool
from harness.model.cell import Cell
from harness.model.records import Evidence, Inspect, Kernel, Place
from harness.progress import Progress
from harness.project.locks import CORE, toolkit_lock
from harness.readers.kernel_names import without_number
from harness.readers.sass import PlacedKernels
from harness.readers.variants import Variants
from harness.stages.trace.stage import traced_run

_TOOLS = ("cuobjdump", "nvdisasm")
# The newest reads the code of every earlier one.
_LOCKED = "13.5"
_Result = TypeVar("_Result")


def inspect_loaded_code(launch: Launch, so_far: Evidence) -> Inspect:
    trace = so_far.trace or traced_run(launch, so_far)
    variants = Variants(launch.trace_logs, by_code=True)
    if trace.gap:
        # A trace or a run may have said so already.
        is_sound = not so_far.trace and so_far.run and so_far.run.samples[0].exit == 0
        raise (Unavailable if is_sound else NotApplicable)(f"its code could not be read: {trace.gap}")
    kernels = [
        LoadedKernel(Kernel(name=name, arch="", launched_by=variants.launched_by(each)), each.symbol, cubin)
        for each, name in variants.names.items()
        for cubin in [launch.modules / f"{each.module}.cubin"]
    ]
    for each in (each for each in kernels if each.cubin.exists()):
        (link := _latest_cubin(launch.modules, launch.cell, each.kernel.name)).unlink(missing_ok=True)
        link.symlink_to(each.cubin.name)
    folders = chain(_machines_tools(launch.root), _locked_tools(launch.progress) if launch.may_install else ())
    read = partial(inspect_loaded, kernels, known=launch.known_code)
    record = _with_tools(folders, launch.runner, launch.modules, read) if kernels else Inspect()
    return replace(record, provenance=trace.provenance)


def loaded_with_lines(
    cell: Cell, root: Path, runner: Runner, modules: Path, wanted: Collection[tuple[str, str]]
) -> PlacedKernels:
    """Kernels of the cell that was just inspected, by name and architecture. Only the project's own places are left."""

    def own(place: Place) -> Place | None:
        # It may have run in a copy of the checkout.
        parts = () if "-packages/" in place.file else Path(place.file.lstrip("/")).parts
        names = ("/".join(parts[at:]) for at in range(len(parts)))
        return next((Place(name, place.line) for name in names if (root / name).is_file()), None)

    found = {}
    for name, arch in wanted:
        cubin, key = _latest_cubin(modules, cell, name), (without_number(name), arch)
        read = partial(placed_instructions, [cubin], wanted=[key], own=own)
        folders = chain(_machines_tools(root), _locked_tools(Progress()))
        code = _with_tools(folders, runner, modules, read) if cubin.exists() else {}
        found[name, arch] = code.get(key, [])
    return found


def _latest_cubin(modules: Path, cell: Cell, kernel: str) -> Path:
    return modules / f"latest-{short_hash(cell.key, kernel)}.cubin"


def _with_tools(
    folders: Iterable[Path], runner: Runner, modules: Path, read: Callable[[Path, RunTool], _Result]
) -> _Result:
    """A machine's own tools may be too old for the code, so the next are tried."""

    def run(folder: Path, argv: Sequence[str]) -> Completed:
        command = Command(argv=(str(folder / argv[0]), *argv[1:]), cwd=modules, timeout=1800, output_limit=1 << 30)
        return runner.run(command, Sandbox(mounts=(Mount(folder), Mount(modules))))

    fault = Unavailable("nvdisasm and cuobjdump are not on this machine", "install them, or set trace = false")
    for folder in folders:
        try:
            return read(modules, partial(run, folder))
        except Unavailable as error:
            fault = error
    raise fault


def _machines_tools(root: Path) -> Iterator[Path]:
    yield from (home / "bin" for home in cuda_homes() if all((home / "bin" / tool).exists() for tool in _TOOLS))
    yield from installed(root, "triton/backends/nvidia/bin")


def _locked_tools(progress: Progress) -> Iterator[Path]:
    """They are a download of 5 MB."""
    require_platform()
    packages = [each for each in toolkit_lock(_LOCKED, None)[CORE] if each.name.endswith(_TOOLS)]
    yield install("disassembler", packages, progress, title="nvdisasm") / "bin"
