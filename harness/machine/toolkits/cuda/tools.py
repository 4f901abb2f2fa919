"""Find an ncu or a compute-sanitizer that suits the GPU and its driver."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.machine.launch import Launch
from harness.machine.runners.base import Command, Mount
from harness.machine.toolkits.locked import provide_tool, tool_folder
from harness.model.versions import parse_version
from harness.text import decode_output, shorten

ToolName = Literal["ncu", "compute-sanitizer"]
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


_found: dict[tuple[object, ...], Tool] = {}


def find_tool(name: ToolName, launch: Launch) -> Tool:
    """The first that starts and suits, of the machine's, the image's and the locked one. Asked once a process."""
    gpu = launch.sandbox.gpu
    if gpu is None:
        raise Unavailable(f"{name} needs a GPU, and the case runs without one", "remove `gpu = false` from the case")
    key = (name, launch.runner, launch.sandbox.image, gpu, os.environ.get(OVERRIDES[name]))
    if key not in _found:
        _found[key] = _search(name, launch, gpu)
    return _found[key]


def mismatch(release: Release, gpu: Gpu) -> str | None:
    """Why a release cannot work with this GPU and driver, if it cannot."""
    capability = _capability(gpu)
    needed = next((first for least, first in _FIRST_FOR_CAPABILITY if capability >= least), _OLDEST)
    if release < needed:
        return f"is too old: {gpu.arch} needs {needed[0]}.{needed[1]} or later"
    cuda = 13 if release >= _FIRST_FOR_CUDA_13 else 12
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


def _search(name: ToolName, launch: Launch, gpu: Gpu) -> Tool:
    refusals = []
    for program, mounts in _candidates(name, launch, gpu):
        sandbox = replace(launch.sandbox, mounts=(*launch.sandbox.mounts, *mounts))
        done = launch.runner.run(Command(argv=(program, "--version"), cwd=launch.scratch), sandbox)
        said = decode_output(done.stdout + done.stderr).strip()
        if version := re.search(r"\bVersion (\d{4}\.\d+(?:\.\d+)?)", said):
            tool = Tool(name, program, version[1], mounts)
            if (reason := mismatch(tool.release, gpu)) is None:
                return tool
            refusals.append(f"{tool.title} {reason}")
        else:
            refusals.append(f"{program} did not give its version ({shorten(said) or 'no output'})")
    raise Unavailable(
        f"no usable {name}: {'; '.join(dict.fromkeys(refusals))}" if refusals else f"{name} is not installed",
        f"install the {name} of CUDA {gpu.driver_api}, or set {OVERRIDES[name]} to its path",
    )


def _candidates(name: ToolName, launch: Launch, gpu: Gpu) -> Iterator[tuple[str, tuple[Mount, ...]]]:
    """Programs and what to mount for them. Lazy, because the locked one is a large download."""
    if chosen := os.environ.get(OVERRIDES[name]):
        if not (program := shutil.which(Path(chosen).expanduser())):
            raise Unavailable(f"{OVERRIDES[name]} names {chosen}, which is not a program", "fix it or unset it")
        yield installation_of(Path(program).resolve())
        return
    yield from map(installation_of, machine_programs(name))
    if launch.sandbox.image:
        yield name, ()
    if locked := provide_tool(name, locked_version_for(gpu), launch.root, launch.progress, install=launch.may_install):
        yield str(locked), (Mount(tool_folder(locked)),)


def runs_cuda_13(gpu: Gpu) -> bool:
    return _driver_major(gpu) >= 13 and _capability(gpu) >= _OLDEST_CAPABILITY_IN_CUDA_13


def locked_version_for(gpu: Gpu) -> str:
    """The toolkit whose tools suit a GPU and its driver."""
    return "13.0" if runs_cuda_13(gpu) else "12.9" if _capability(gpu) >= 100 else "12.6"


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


def _capability(gpu: Gpu) -> int:
    return int(re.sub(r"\D", "", gpu.arch))


def _driver_major(gpu: Gpu) -> int:
    return parse_version(gpu.driver_api)[0]
