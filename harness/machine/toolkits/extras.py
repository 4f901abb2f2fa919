"""Packages that are no part of CUDA, added to a toolkit of any kind."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import UsageError
from harness.files import cache_folder
from harness.machine.packages.install import install
from harness.machine.runners.base import Mount
from harness.machine.toolkits.locked import require_platform
from harness.machine.toolkits.toolkit import Toolkit
from harness.progress import Progress
from harness.project.locks import CUDA_TREE, Package, write_lock
from harness.project.packages import GROUP, link_flags_of, locked_packages, packages_lock_path
from harness.text import in_words

# Two well-known packages keep their headers one folder down.
_HEADER_FOLDERS = ("include", "include/eigen3", "include/opencv4", "include/opencv5", f"{CUDA_TREE}/include")
_LIBRARY_FOLDERS = ("lib", f"{CUDA_TREE}/lib")


def with_packages(toolkit: Toolkit, specs: Sequence[str], root: Path, progress: Progress) -> Toolkit:
    """They are locked in the project on first use."""
    require_platform()
    path, title = packages_lock_path(specs, toolkit.spec, root), in_words(list(specs))
    if not (packages := locked_packages(path)):
        packages = _solve(specs, toolkit)
        write_lock(path, {GROUP: packages}, "cuda-evidence")
        if not root.is_relative_to(cache_folder()):  # what `init` locks there is thrown away
            progress.note(f"locked {title} in {path.relative_to(root)}; commit it")
    toolkit = with_prefix(toolkit, install(GROUP, packages, progress, title=title))
    return replace(toolkit, link_flags=(*toolkit.link_flags, *link_flags_of(specs)))


def _solve(specs: Sequence[str], toolkit: Toolkit) -> tuple[Package, ...]:
    from harness.machine.packages import conda

    constraints = [f"cuda-version={toolkit.version}"] if toolkit.spec.toolchain == "cuda" else []
    try:
        return conda.solve(specs, constraints)
    except conda.Unsolvable as error:
        raise UsageError(error.cause, f"check the names and versions in packages\n{error.remedy}") from error


def with_prefix(toolkit: Toolkit, prefix: Path) -> Toolkit:
    """With a folder of installed packages in every search path, after the compiler's own."""
    headers, libraries = (
        tuple(prefix / name for name in names if (prefix / name).is_dir())
        for names in (_HEADER_FOLDERS, _LIBRARY_FOLDERS)
    )
    env = dict(toolkit.env)
    for name, folders in (
        ("CPATH", headers),
        ("LIBRARY_PATH", libraries),
        ("CMAKE_PREFIX_PATH", [prefix]),
        ("PKG_CONFIG_PATH", [prefix / "lib" / "pkgconfig"]),
    ):
        env[name] = ":".join(filter(None, [env.get(name), *map(str, folders)]))
    first, *rest = env["PATH"].split(":")
    env["PATH"] = ":".join([first, str(prefix / "bin"), *rest])
    return replace(
        toolkit,
        identity=f"{toolkit.identity}+{prefix.name}",
        env={name: value for name, value in env.items() if value},
        mounts=(*toolkit.mounts, Mount(prefix)),
        library_dirs=(*toolkit.library_dirs, *libraries),
        # First, since the packages may need a newer libstdc++ than the compiler's, and bring it along.
        runtime_dirs=(*libraries, *toolkit.runtime_dirs),
    )
