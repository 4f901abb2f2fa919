"""Building the injected libraries. `python -m harness.machine.injected.libraries` locks CUPTI again."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from harness.errors import Unavailable
from harness.files import cache_folder, containers_folder
from harness.machine.packages.install import install
from harness.machine.runners.base import Command, Mount, Runner, Sandbox
from harness.machine.toolkits.compiler import short_hash
from harness.machine.toolkits.python_packages import cuda_homes, installed
from harness.machine.toolkits.toolkit import RunTool, Toolkit, tool_output
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.locks import CUDA_TREE, read_lock, write_lock

SEEDS, TRACER = "libcuda-evidence-seeds.so", "libcuda-evidence-tracer.so"
BUFFERS, PYTHON_HOOK = "libcuda-evidence-buffers.so", "python_hook.py"
# Has seeds.c give every process the same sequence.
PIN_ALIKE = "CUDA_EVIDENCE_PIN_ALIKE"
# A CUPTI does not see calls that are newer than itself. The runtime's wheel is for cuda.h.
CUPTI = {
    "12": ("nvidia-cuda-cupti-cu12==12.9.79", "nvidia-cuda-runtime-cu12==12.9.79"),
    "13": ("nvidia-cuda-cupti==13.0.85", "nvidia-cuda-runtime==13.0.96"),
    "13.5": ("nvidia-cuda-cupti==13.5.76", "nvidia-cuda-runtime==13.5.76"),
}
_HERE = Path(__file__).parent
# For a machine with no nvcc. A test keeps it up to date.
_SHIPPED_PTX = _HERE / "buffers" / "digest.ptx"
_LOCK = containers_folder() / "locks" / "cupti.toml"


def seeds_library(toolkit: Toolkit, runner: Runner) -> list[Path]:
    return [_library([_HERE / "seeds.c"], SEEDS, toolkit, runner, ["-lpthread"])]


def tracer_libraries(version: str, progress: Progress, toolkit: Toolkit, runner: Runner) -> list[Path]:
    """The tracer, and the CUPTI that must lie beside it."""
    return _with_cupti(
        [_HERE / "tracer.c", *sorted(_HERE.glob("modules.[ch]"))], TRACER, version, progress, toolkit, runner
    )


def buffers_libraries(version: str, arch: str, progress: Progress, toolkit: Toolkit, runner: Runner) -> list[Path]:
    """The library that digests buffers, and what must lie beside it: CUPTI, and its kernel as machine code and PTX."""
    sources = sorted((_HERE / "buffers").glob("*.[ch]"))
    kernel = _digest_kernel(arch, toolkit, runner) if toolkit.compiler else [_SHIPPED_PTX]
    return [*_with_cupti(sources, BUFFERS, version, progress, toolkit, runner), *kernel]


def machines_gcc() -> Toolkit | None:
    """In place of a toolkit, for the libraries of a command that runs on this machine."""
    if not (found := shutil.which("gcc")):
        return None
    return Toolkit(
        spec=ToolkitSpec(name="gcc", kind="system"),
        identity=short_hash(str(Path(found).resolve()), Path(found).stat().st_mtime_ns, platform.libc_ver()),
        env={"PATH": os.environ.get("PATH", os.defpath)},
        compiler="",
        version="",
        compiler_version="",
        host_compiler_version="",
        architectures=frozenset(),
    )


def _digest_kernel(arch: str, toolkit: Toolkit, runner: Runner) -> list[Path]:
    sources = [_SHIPPED_PTX.with_suffix(suffix) for suffix in (".cu", ".h")]
    return sorted(_built(sources, toolkit, runner, [arch], partial(_compile_kernel, toolkit, arch)).iterdir())


def _compile_kernel(toolkit: Toolkit, arch: str, run: RunTool, folder: Path) -> list[str]:
    host = ["-ccbin", toolkit.host_compiler] if toolkit.host_compiler else []
    done = run([toolkit.compiler, *host, "-arch=compute_75", "-ptx", "digest.cu"])
    tool_output("compiling the digest kernel", done, "use a toolkit whose nvcc works, or set buffers = false")
    # It fails for a target that the toolkit does not know, which then compiles the PTX.
    has_cubin = run([toolkit.compiler, *host, f"-arch={arch}", "-cubin", "digest.ptx"]).exit == 0
    # The kernel needs nothing new, and a command's driver may be older than the toolkit that built this.
    ptx = folder / "digest.ptx"
    ptx.write_bytes(re.sub(rb"\.version \S+\s+\.target \S+", b".version 7.0\n.target sm_60", ptx.read_bytes()))
    return ["digest.ptx", *["digest.cubin"] * has_cubin]


def _with_cupti(
    sources: Sequence[Path], name: str, version: str, progress: Progress, toolkit: Toolkit, runner: Runner
) -> list[Path]:
    cupti, *trees = _cupti(version, progress)
    options = [
        *(f"-I{tree}/include" for tree in trees),
        str(cupti),
        "-Wl,-rpath,$ORIGIN",
        "-Wl,--allow-shlib-undefined",
    ]
    sources = [*sources, *sorted(_HERE.glob("context.[ch]"))]
    library = _library(sources, name, toolkit, runner, [*options, "-lpthread"], list(map(Mount, trees)))
    return [library, cupti, _HERE / PYTHON_HOOK]


def _cupti(version: str, progress: Progress) -> list[Path]:
    """The library, and the folders that have its headers and cuda.h. The machine's own serves with no network."""
    try:
        prefix = install(f"cupti-{version}", read_lock(_LOCK)[_group(version)], progress, title=f"CUPTI {version}")
        return [*prefix.glob(f"{CUDA_TREE}/lib/libcupti.so.??"), prefix / CUDA_TREE]
    except Unavailable:
        homes = [each for home in cuda_homes() for each in (home, home / "extras/CUPTI")]
        homes += installed(Path.cwd(), "nvidia/cu*")
        for tree in (home for home in homes if (home / "include/cupti_activity.h").is_file()):
            runtimes = (tree, tree.with_name("cuda_runtime"), tree.parent.parent)
            runtime = next((each for each in runtimes if (each / "include/cuda.h").is_file()), None)
            if runtime and (found := sorted(tree.glob(f"lib*/**/libcupti.so.{version[:2]}"))):
                return [found[0], *dict.fromkeys((tree, runtime))]
        raise


def _group(version: str) -> str:
    return f"cuda-{version}".replace(".", "-")


def _library(
    sources: Sequence[Path],
    name: str,
    toolkit: Toolkit,
    runner: Runner,
    options: Sequence[str] = (),
    mounts: Sequence[Mount] = (),
) -> Path:
    """By the toolkit's own gcc, so that it loads wherever that toolkit's programs do."""

    def compile_library(run: RunTool, folder: Path) -> list[str]:
        # CUPTI's headers include it and use nothing of it. The real one needs the compiler's own headers.
        (folder / "builtin_types.h").touch()
        files = [source.name for source in sources if source.suffix == ".c"]
        done = run(
            ["gcc", "-O2", "-s", "-shared", "-fPIC", "-fvisibility=hidden", "-I.", *files, *options, "-ldl", "-o", name]
        )
        tool_output(f"building {name} with gcc", done, "use a toolkit that has gcc, as the locked ones do")
        return [name]

    return _built(sources, toolkit, runner, options, compile_library, mounts) / name


def _built(
    sources: Sequence[Path],
    toolkit: Toolkit,
    runner: Runner,
    options: Sequence[str],
    build: Callable[[RunTool, Path], list[str]],
    mounts: Sequence[Mount] = (),
) -> Path:
    """The folder in the cache with the files that `build` names. It is called only if they are not there."""
    texts = {source.name: source.read_bytes() for source in sources}
    home = cache_folder() / "injected" / short_hash(texts, toolkit.identity.partition("+")[0], options)
    if home.is_dir() and any(home.iterdir()):
        return home
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        folder, env = Path(scratch), {**toolkit.env, "TMPDIR": scratch}
        for name, text in texts.items():
            (folder / name).write_bytes(text)
        sandbox = Sandbox(image=toolkit.image, mounts=(*toolkit.mounts, *mounts, Mount(folder, writable=True)))
        made = build(lambda argv: runner.run(Command(argv=tuple(argv), cwd=folder, env=env), sandbox), folder)
        (folder / "made").mkdir()
        for name in made:
            (folder / name).rename(folder / "made" / name)
        try:
            (folder / "made").rename(home)
        except OSError:
            # Another process may have been quicker.
            if not home.is_dir():
                raise
    return home


if __name__ == "__main__":
    from harness.machine.packages import wheels

    groups = {_group(each): tuple(p for name in names for p in wheels.solve(name)) for each, names in CUPTI.items()}
    write_lock(_LOCK, groups, f"python -m {__spec__.name}")
