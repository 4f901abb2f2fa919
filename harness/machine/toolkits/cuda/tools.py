"""Find an ncu or a compute-sanitizer that works and suits the GPU, its driver and the program."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.machine.launch import Launch
from harness.machine.runners.base import Command, Completed, Mount
from harness.machine.toolkits.locked import ToolName, provide_tool, tool_folder
from harness.model.cell import architecture_number
from harness.model.versions import major_minor, parse_version
from harness.text import decode_output, shorten

# Both tools are numbered by year and release.
Release = tuple[int, int]

OVERRIDES: dict[ToolName, str] = {"ncu": "CUDA_EVIDENCE_NCU", "compute-sanitizer": "CUDA_EVIDENCE_SANITIZER"}
_USUAL_PLACES: dict[ToolName, tuple[str, ...]] = {
    "ncu": (
        "usr/local/cuda*/bin/ncu",
        "usr/local/cuda*/nsight-compute*/ncu",
        "usr/local/NVIDIA-Nsight-Compute*/ncu",
        "opt/nvidia/nsight-compute/*/ncu",
    ),
    "compute-sanitizer": ("usr/local/cuda*/bin/compute-sanitizer",),
}
_OLDEST: Release = (2022, 4)
_FIRST_FOR_CUDA_13: Release = (2025, 3)
# The release that came with the first CUDA for each family of chips, newest first.
_FIRST_FOR_CAPABILITY: tuple[tuple[int, Release], ...] = (
    (121, (2025, 2)),
    (120, (2025, 1)),
    (110, (2025, 3)),
    (103, (2025, 2)),
    (100, (2024, 4)),
)
_OLDEST_CAPABILITY_IN_CUDA_13 = 75
# By default ncu would set the GPU's clocks.
_PROBE_OPTIONS: dict[ToolName, tuple[str, ...]] = {"ncu": ("--clock-control", "none"), "compute-sanitizer": ()}
_STARTED = "the program started"


class Tool(Struct, frozen=True):
    name: ToolName
    program: str
    version: str
    mounts: tuple[Mount, ...]

    @property
    def title(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def release(self) -> Release:
        year, number = parse_version(self.version)[:2]
        return year, number


class ToolFailed(Unavailable):
    """This copy of the tool could not do its work, and another copy may."""


_Result = TypeVar("_Result")
# The tools that have done their work once, for each setting in which one is chosen.
_proven: dict[tuple[object, ...], Tool] = {}


def with_tool(name: ToolName, launch: Launch, work: Callable[[Tool], _Result]) -> _Result:
    """Do the work with the first usable one of the machine's, the image's and the locked tool.

    Where the work raises ToolFailed, the next is tried. The first that does not fail is kept for the process.
    """
    gpu = launch.sandbox.gpu
    if gpu is None:
        raise Unavailable(f"{name} needs a GPU, and the case runs without one", "remove `gpu = false` from the case")
    built_with = major_minor(launch.toolkit_version)
    major = built_with[0] if built_with else None
    key = (name, launch.runner, launch.sandbox.image, gpu, major, os.environ.get(OVERRIDES[name]))
    if key in _proven:
        return work(_proven[key])
    refusals: list[str] = []
    remedy = f"install the {name} of CUDA {gpu.driver_api}, or set {OVERRIDES[name]} to its path"
    for program, mounts in _candidates(name, launch, gpu, refusals):
        try:
            _proven[key] = tool = _probe(name, program, mounts, launch, gpu, major)
            if refusals:
                launch.progress.note(f"using {tool.title}, because {refusals[0]}")
            return work(tool)
        except ToolFailed as failure:
            _proven.pop(key, None)
            refusals.append(failure.cause)
            remedy = failure.remedy or remedy
    raise Unavailable("; ".join(dict.fromkeys(refusals)) or f"{name} is not installed", remedy)


def mismatch(release: Release, gpu: Gpu, toolkit_major: int | None = None) -> str | None:
    """Why a release cannot work with this GPU, its driver and a program of that CUDA version, if it cannot."""
    capability = architecture_number(gpu.arch)
    needed = next((first for least, first in _FIRST_FOR_CAPABILITY if capability >= least), _OLDEST)
    if release < needed:
        return f"is too old: {gpu.arch} needs {needed[0]}.{needed[1]} or later"
    cuda = 13 if release >= _FIRST_FOR_CUDA_13 else 12
    if toolkit_major and cuda < min(toolkit_major, 13):
        return f"is too old: it came with CUDA {cuda}, and the program was built with CUDA {toolkit_major}"
    if _driver_major(gpu) < cuda:
        return f"is too new: it needs a CUDA {cuda} driver, and driver {gpu.driver} supports CUDA {gpu.driver_api}"
    if cuda == 13 and capability < _OLDEST_CAPABILITY_IN_CUDA_13:
        return f"is too new: it no longer supports {gpu.arch}"
    return None


def machine_programs(name: ToolName) -> list[Path]:
    """Every copy on this machine: on PATH, under CUDA_HOME, then in the usual places, newest first."""
    homes = filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")))
    named = [shutil.which(name), *(shutil.which(name, path=Path(home, "bin")) for home in homes)]
    usual = [path for pattern in _USUAL_PLACES[name] for path in sorted(Path("/").glob(pattern), reverse=True)]
    return list(dict.fromkeys(Path(path).resolve() for path in [*named, *usual] if path))


def _probe(
    name: ToolName, program: str, mounts: tuple[Mount, ...], launch: Launch, gpu: Gpu, toolkit_major: int | None
) -> Tool:
    """Raises ToolFailed. A tool whose injection libraries are missing gives its version, but can start nothing."""
    sandbox = replace(launch.sandbox, mounts=(*launch.sandbox.mounts, *mounts), profiling=name == "ncu")

    def call(*arguments: str) -> tuple[Completed, str]:
        done = launch.runner.run(Command(argv=(program, *arguments), cwd=launch.scratch), sandbox)
        return done, launch.scrub(" ".join(decode_output(done.stderr + b"\n" + done.stdout).replace("=", "").split()))

    _, said = call("--version")
    if not (version := re.search(r"\bVersion (\d{4}\.\d+(?:\.\d+)?)", said)):
        raise ToolFailed(f"{program} did not give its version ({shorten(said) or 'no output'})")
    tool = Tool(name, program, version[1], mounts)
    if reason := mismatch(tool.release, gpu, toolkit_major):
        raise ToolFailed(f"{tool.title} {reason}")
    # The sanitizer exits with an error after a program that makes no CUDA call, so the output counts too.
    done, said = call(*_PROBE_OPTIONS[name], "/bin/sh", "-c", f"echo {_STARTED}")
    if (done.exit != 0 and _STARTED not in said) or "cannot be preloaded" in said:
        raise ToolFailed(f"{tool.title} cannot start a program ({shorten(said, 300) or 'no output'})")
    return tool


def _candidates(
    name: ToolName, launch: Launch, gpu: Gpu, refusals: list[str]
) -> Iterator[tuple[str, tuple[Mount, ...]]]:
    """Programs and what to mount for them. Lazy, because the locked one is a large download."""
    if chosen := chosen_program(OVERRIDES[name]):
        yield installation_of(chosen)
        return
    yield from dict.fromkeys(map(installation_of, machine_programs(name)))
    if launch.sandbox.image:
        yield name, ()
    try:
        locked = provide_tool(name, locked_version_for(gpu), launch.root, launch.progress, install=launch.may_install)
    except Unavailable as error:
        raise Unavailable("; ".join([*refusals, error.cause]), error.remedy) from error
    if locked:
        yield str(locked), (Mount(tool_folder(locked)),)


def chosen_program(variable: str) -> Path | None:
    """The program that an environment variable names, if it is set."""
    if not (chosen := os.environ.get(variable)):
        return None
    if not (program := shutil.which(Path(chosen).expanduser())):
        raise Unavailable(f"{variable} names {chosen}, which is not a program", "fix it or unset it")
    return Path(program).resolve()


def runs_cuda_13(gpu: Gpu) -> bool:
    return _driver_major(gpu) >= 13 and architecture_number(gpu.arch) >= _OLDEST_CAPABILITY_IN_CUDA_13


def locked_version_for(gpu: Gpu) -> str:
    """The toolkit whose tools suit a GPU and its driver."""
    return "13.0" if runs_cuda_13(gpu) else "12.9" if architecture_number(gpu.arch) >= 100 else "12.6"


def installation_of(program: Path) -> tuple[str, tuple[Mount, ...]]:
    """A container needs the whole installation: the tool injects libraries that lie beside its real program."""
    program = _behind_script(program)
    for folder in program.parents[:3]:
        if (folder / "sections").is_dir() or (folder / "libsanitizer-collection.so").is_file():
            return str(program), (Mount(folder),)
    return str(program), (Mount(program),)


def _behind_script(program: Path) -> Path:
    """What a toolkit has in bin/ only starts the newest real program, from one of these places."""
    if program.parent.name != "bin":
        return program
    toolkit = program.parent.parent
    real = [*toolkit.glob(f"compute-sanitizer/{program.name}"), *toolkit.glob(f"nsight-compute*/{program.name}")]
    if not real and toolkit.name.startswith("cuda"):
        real = list(Path("/opt/nvidia/nsight-compute").glob(f"*/{program.name}"))
    return max(real, default=program).resolve()


def _driver_major(gpu: Gpu) -> int:
    return parse_version(gpu.driver_api)[0]
