"""A toolkit made of locked packages. Each library has a folder of its own, seen only by those who ask for it."""

import functools
import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import Unavailable
from harness.locations import containers_folder
from harness.plan.cell import ToolkitSpec
from harness.progress import Progress
from harness.runners.base import Mount, Runner, Sandbox
from harness.toolkits import nvcc
from harness.toolkits.compiler import SYSTEM_PATH, Description, Site, remembered, short_hash
from harness.toolkits.install import install
from harness.toolkits.libraries import Library
from harness.toolkits.locks import CORE, toolkit_lock
from harness.toolkits.packages import digest, read_lock
from harness.toolkits.toolkit import Toolkit

# Where CUDA's own headers and libraries lie in an installed folder.
CUDA_TREE = Path("targets/x86_64-linux")
# CMake 4 would otherwise refuse projects that ask for a version before 3.5.
_BUILD_TOOL_ENV = {"cmake": {"CMAKE_POLICY_VERSION_MINIMUM": "3.5"}}


def platform_has_locks() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


def install_group(version: str, group: str, root: Path | None, progress: Progress) -> Path:
    if not platform_has_locks():
        raise Unavailable(
            f"the locked toolkits are for Linux on x86-64, and this is {platform.system()} on {platform.machine()}",
            'build on such a machine (WSL 2 is one), or use the toolkit "system" where nvcc is installed',
        )
    packages = toolkit_lock(version, root).get(group)
    if not packages:
        raise Unavailable(
            f"the lock of CUDA {version} has no {group}", "use another version, an image or the system's toolkit"
        )
    title = f"CUDA {version}" if group == CORE else f"{group} for CUDA {version}"
    return install(f"cuda-{version}-{group}", packages, progress, title=title)


def locked_toolkit(
    spec: ToolkitSpec, libraries: Mapping[str, Library], runner: Runner, root: Path, progress: Progress
) -> Toolkit:
    version = spec.version or spec.name
    groups = sorted({group for library in libraries.values() for group in library.groups})
    core = install_group(version, CORE, root, progress)
    extras = [install_group(version, group, root, progress) for group in groups]
    lock = toolkit_lock(version, root)
    compiler = str(core / "bin" / nvcc.PROGRAM)
    env = {"PATH": f"{core / 'bin'}:{SYSTEM_PATH}", **nvcc.environment(core)}
    site = Site(runner, Sandbox(mounts=(Mount(core),)), env)
    description = remembered(digest(lock[CORE]), Description, functools.partial(nvcc.describe, compiler, site))
    trees = [prefix / CUDA_TREE for prefix in extras]
    include_dirs = _existing([tree / "include" for tree in trees])
    library_dirs = _existing([tree / folder for tree in trees for folder in ("lib", "lib/stubs")])
    return Toolkit(
        spec=spec,
        identity="+".join(digest(lock[group]) for group in (CORE, *groups)),
        compiler=compiler,
        host_compiler=str(core / "bin" / "g++"),
        version=description.version,
        compiler_version=description.compiler_version,
        host_compiler_version=description.host_compiler_version,
        architectures=description.architectures,
        env=env | _search_paths(include_dirs, library_dirs),
        mounts=tuple(map(Mount, [core, *extras])),
        include_dirs=include_dirs,
        library_dirs=library_dirs,
        runtime_dirs=_existing([*(tree / "lib" for tree in trees), core / CUDA_TREE / "lib", core / "lib"]),
    )


def with_build_tool(toolkit: Toolkit, tool: str, progress: Progress) -> Toolkit:
    """Where no lock applies, the machine's own make or cmake is left to serve."""
    if not platform_has_locks():
        return toolkit
    packages = read_lock(containers_folder() / "locks" / "build-tools.toml")[tool]
    prefix = install(tool, packages, progress, title=tool)
    path = f"{prefix / 'bin'}:{toolkit.env['PATH']}"
    return replace(
        toolkit,
        identity=f"{toolkit.identity}+{short_hash(tool, digest(packages))}",
        env={**toolkit.env, **_BUILD_TOOL_ENV.get(tool, {}), "PATH": path},
        mounts=(*toolkit.mounts, Mount(prefix)),
    )


def _existing(folders: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(folder for folder in folders if folder.is_dir())


def _search_paths(include_dirs: Sequence[Path], library_dirs: Sequence[Path]) -> dict[str, str]:
    """How a Makefile or CMake project, which takes no flags from here, finds the libraries."""
    folders = {
        "CPATH": include_dirs,
        "CMAKE_INCLUDE_PATH": include_dirs,
        "LIBRARY_PATH": library_dirs,
        "CMAKE_LIBRARY_PATH": library_dirs,
    }
    return {name: ":".join(map(str, paths)) for name, paths in folders.items() if paths}
