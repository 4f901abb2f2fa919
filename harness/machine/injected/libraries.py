"""Building the injected libraries. `python -m harness.machine.injected.libraries` locks CUPTI again."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.files import cache_folder, containers_folder
from harness.machine.packages.install import install
from harness.machine.runners.base import Command, Mount, Runner, Sandbox
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.toolkit import Toolkit, tool_output
from harness.progress import Progress
from harness.project.locks import CUDA_TREE, read_lock, write_lock

SEEDS, TRACER = "libcuda-evidence-seeds.so", "libcuda-evidence-tracer.so"
# One CUPTI serves a whole major version of CUDA. The runtime's wheel is for cuda.h.
CUPTI = {
    12: ("nvidia-cuda-cupti-cu12==12.9.79", "nvidia-cuda-runtime-cu12==12.9.79"),
    13: ("nvidia-cuda-cupti==13.0.85", "nvidia-cuda-runtime==13.0.96"),
}
_LOCK = containers_folder() / "locks" / "cupti.toml"


def seeds_library(toolkit: Toolkit, runner: Runner) -> list[Path]:
    return [_compiled("seeds.c", SEEDS, toolkit, runner)]


def tracer_libraries(major: int, toolkit: Toolkit, runner: Runner, progress: Progress) -> list[Path]:
    """The tracer, and the CUPTI that must lie beside it."""
    tree = install(f"cupti-{major}", read_lock(_LOCK)[f"cuda-{major}"], progress, title=f"CUPTI {major}") / CUDA_TREE
    cupti = tree / "lib" / f"libcupti.so.{major}"
    options = [f"-I{tree / 'include'}", str(cupti), "-Wl,-rpath,$ORIGIN", "-Wl,--allow-shlib-undefined", "-lpthread"]
    return [_compiled("tracer.c", TRACER, toolkit, runner, options, [Mount(tree)]), cupti]


def _compiled(
    source: str, name: str, toolkit: Toolkit, runner: Runner, options: Sequence[str] = (), mounts: Sequence[Mount] = ()
) -> Path:
    """By the toolkit's own gcc, so that it loads wherever that toolkit's programs do."""
    text = Path(__file__).with_name(source).read_bytes()
    library = cache_folder() / "injected" / short_hash(text, toolkit.identity.partition("+")[0], options) / name
    if library.is_file():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        folder = Path(scratch)
        (folder / source).write_bytes(text)
        # CUPTI's headers include it and use nothing of it. The real one needs the compiler's own headers.
        (folder / "builtin_types.h").touch()
        argv = (
            "gcc",
            "-O2",
            "-s",
            "-shared",
            "-fPIC",
            "-fvisibility=hidden",
            "-I.",
            source,
            *options,
            "-ldl",
            "-o",
            name,
        )
        sandbox = Sandbox(image=toolkit.image, mounts=(*toolkit.mounts, *mounts, Mount(folder, writable=True)))
        done = runner.run(Command(argv=argv, cwd=folder, env={**toolkit.env, "TMPDIR": scratch}), sandbox)
        tool_output(f"building {name} with gcc", done, "use a toolkit that has gcc, as the locked ones do")
        (folder / name).replace(library)
    return library


if __name__ == "__main__":
    from harness.machine.packages import wheels

    groups = {f"cuda-{major}": tuple(p for name in names for p in wheels.solve(name)) for major, names in CUPTI.items()}
    write_lock(_LOCK, groups, f"python -m {__spec__.name}")
