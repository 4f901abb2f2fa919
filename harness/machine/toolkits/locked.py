"""A toolkit made of locked packages. Each library has a folder of its own, seen only by those who ask for it."""

import functools
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal, get_args

import msgspec

from harness.errors import Unavailable
from harness.files import cache_folder
from harness.machine.packages import manifest
from harness.machine.packages.install import install, installed_prefixes, prefix_for, uninstall
from harness.machine.runners.base import Mount, Runner, Sandbox
from harness.machine.toolkits.compiler import SYSTEM_PATH, CompilerDescription, CompilerShell, remembered
from harness.machine.toolkits.cuda.toolchain import Cuda
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import ToolkitSpec
from harness.progress import Progress
from harness.project.libraries import Library
from harness.project.locks import (
    CORE,
    CUDA_TREE,
    build_tools_lock_path,
    digest,
    lock_digest,
    locked_versions,
    read_lock,
    toolkit_lock,
)

# A command has one `Progress`, so it checks a toolkit's thousands of files once, however many revisions it builds.
_install_once = functools.lru_cache(install)
# nvcc hands its paths to a shell, and splits its options and PATH.
_UNUSABLE_IN_PATHS = ':,$`"\\'
# CMake 4 would otherwise refuse projects that ask for a version before 3.5.
_BUILD_TOOL_ENV = {"cmake": {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}}


def platform_has_locks() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def require_platform() -> None:
    if not platform_has_locks():
        raise Unavailable(
            f"the locked toolkits are for Linux on x86-64, and this is {platform.system()} on {platform.machine()}",
            'build on such a machine (WSL 2 is one), or use the toolkit "system" where nvcc is installed',
        )


def folder_name(version: str, group: str | None = None) -> str:
    """How the cache's folders for a version, or for one of its groups, begin."""
    return f"cuda-{version}-{group}" if group else f"cuda-{version}"


def is_installed(version: str, group: str, root: Path | None) -> bool:
    packages = toolkit_lock(version, root).get(group, ())
    return manifest.is_sealed(prefix_for(folder_name(version, group), packages))


def install_group(version: str, group: str, root: Path | None, progress: Progress) -> Path:
    require_platform()
    if set(str(cache_folder())) & set(_UNUSABLE_IN_PATHS):
        raise Unavailable(
            f"nvcc cannot work from {cache_folder()}, whose path contains one of {_UNUSABLE_IN_PATHS}",
            "name another folder in CUDA_EVIDENCE_CACHE",
        )
    packages = toolkit_lock(version, root).get(group)
    if not packages:
        raise Unavailable(
            f"the lock of CUDA {version} has no {group}", "use another version, an image or the system's toolkit"
        )
    title = f"CUDA {version}" if group == CORE else f"{group} for CUDA {version}"
    return _install_once(folder_name(version, group), packages, progress, title=title)


def install_build_tool(tool: str, progress: Progress) -> Path:
    return install(tool, read_lock(build_tools_lock_path())[tool], progress, title=tool)


def locked_toolkit(
    spec: ToolkitSpec, libraries: Mapping[str, Library], runner: Runner, root: Path, progress: Progress
) -> Toolkit:
    version = spec.version or spec.name
    groups = sorted({library.group for library in libraries.values() if library.group})
    core = install_group(version, CORE, root, progress)
    extras = [install_group(version, group, root, progress) for group in groups]
    lock = toolkit_lock(version, root)
    nvcc, compiler = Cuda(), str(core / "bin" / Cuda.program)
    env = {"PATH": f"{core / 'bin'}:{SYSTEM_PATH}", **nvcc.environment(core)}
    shell = CompilerShell(runner, Sandbox(mounts=(Mount(core),)), env)
    description = remembered(digest(lock[CORE]), CompilerDescription, functools.partial(nvcc.describe, compiler, shell))
    trees = [prefix / CUDA_TREE for prefix in extras]
    return Toolkit(
        spec=spec,
        identity="+".join(digest(lock[group]) for group in (CORE, *groups)),
        compiler=compiler,
        host_compiler=str(core / "bin" / "g++"),
        **asdict(description),
        env=env | _search_paths([*trees, core / CUDA_TREE]),
        mounts=tuple(map(Mount, [core, *extras])),
        include_dirs=_within(trees, "include"),
        library_dirs=_within(trees, "lib", "lib/stubs"),
        runtime_dirs=_within([*trees, core / CUDA_TREE, core], "lib"),
    )


def with_build_tool(toolkit: Toolkit, tool: str, progress: Progress) -> Toolkit:
    """On a platform that has no locks, the machine's own make or cmake is used."""
    if not platform_has_locks():
        return toolkit
    prefix = install_build_tool(tool, progress)
    path = f"{prefix / 'bin'}:{toolkit.env['PATH']}"
    return replace(
        toolkit,
        identity=f"{toolkit.identity}+{prefix.name}",
        env={**toolkit.env, **_BUILD_TOOL_ENV.get(tool, {}), "PATH": path},
        mounts=(*toolkit.mounts, Mount(prefix)),
    )


def _within(trees: Sequence[Path], *names: str) -> tuple[Path, ...]:
    return tuple(tree / name for tree in trees for name in names if (tree / name).is_dir())


def _search_paths(trees: Sequence[Path]) -> dict[str, str]:
    """How a Makefile or CMake project finds CUDA: it takes no flags from here, and may expect /usr/local/cuda."""
    headers = ":".join(map(str, _within(trees, "include")))
    libraries = ":".join(map(str, _within(trees, "lib", "lib/stubs")))
    return {"CPATH": headers, "CMAKE_INCLUDE_PATH": headers, "LIBRARY_PATH": libraries, "CMAKE_LIBRARY_PATH": libraries}


ToolName = Literal["ncu", "compute-sanitizer"]
TOOLS: tuple[ToolName, ...] = get_args(ToolName)

# The programs themselves, which lie beside the libraries that they inject; those in bin/ are links or scripts.
_PROGRAMS: dict[ToolName, str] = {
    "ncu": "**/target/linux-desktop-glibc*-x64/ncu",
    "compute-sanitizer": "compute-sanitizer/compute-sanitizer",
}


def provide_tool(tool: ToolName, version: str, root: Path, progress: Progress, *, install: bool) -> Path | None:
    """The program; None where that version has no lock, or the tool is not installed and may not be."""
    if version not in locked_versions(root) or not (install or is_installed(version, tool, root)):
        return None
    prefix = install_group(version, tool, root, progress)
    if programs := sorted(prefix.glob(_PROGRAMS[tool])):
        return programs[0]
    raise Unavailable(
        f"the packages locked as {tool} for CUDA {version} do not contain that program", f"install {tool}"
    )


def tool_folder(program: Path) -> Path:
    """What to mount for a program that `provide_tool` gave."""
    return next(folder for folder in program.parents if folder.parent == cache_folder() / "toolkits")


class LockedToolkit(msgspec.Struct, frozen=True, kw_only=True):
    version: str
    digest: str
    nvcc: str | None
    gcc: str | None
    # Of the core alone.
    download_bytes: int
    # Of all that `remove` would free, installs from older locks included.
    disk_bytes: int
    # Groups of the lock.
    available: list[str]
    installed: list[str]


def list_installed(version: str, root: Path) -> LockedToolkit:
    lock = toolkit_lock(version, root)
    versions = {package.name: package.version for package in lock[CORE]}
    return LockedToolkit(
        version=version,
        digest=lock_digest(version, root),
        nvcc=versions.get("cuda-nvcc-impl") or versions.get("nvidia-cuda-nvcc"),
        gcc=versions.get("gcc"),
        download_bytes=sum(package.size for package in lock[CORE]),
        disk_bytes=sum(map(manifest.size, installed_prefixes(folder_name(version)))),
        available=list(lock),
        installed=[group for group in lock if is_installed(version, group, root)],
    )


def remove_toolkit(version: str, progress: Progress) -> bool:
    """Delete a version with its libraries and tools, and say whether there was any of it."""
    prefixes = installed_prefixes(folder_name(version))
    for prefix in prefixes:
        uninstall(prefix, progress)
    return bool(prefixes)
