"""Which CUDA versions are locked: those shipped, and a project's own, which win."""

import functools
import re
from pathlib import Path

from harness.errors import UsageError
from harness.locations import containers_folder
from harness.toolkits.packages import Lock, digest, read_lock

CORE = "core"
VERSION = re.compile(r"[0-9]+\.[0-9]+")


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]+", version))


def project_lock_path(version: str, root: Path) -> Path:
    return root / "containers" / "locks" / f"{version}.toml"


def build_tools_lock_path() -> Path:
    return containers_folder() / "locks" / "build-tools.toml"


def locked_versions(root: Path | None = None) -> list[str]:
    return sorted(_lock_files(root), key=version_key)


def toolkit_lock(version: str, root: Path | None) -> Lock:
    path = _lock_files(root).get(version)
    if path is None:
        raise UsageError(
            f"CUDA {version} has no lock",
            f"choose from {', '.join(locked_versions(root))}, or run: cuda-evidence toolkit lock {version}",
        )
    lock = _read_once(path, path.read_bytes())
    if not lock.get(CORE):
        raise UsageError(f"{path} lists no {CORE} packages", f"run: cuda-evidence toolkit lock {version}")
    return lock


@functools.cache
def lock_digest(version: str, root: Path | None = None) -> str:
    """Of the core packages only, so that locking another library outdates no evidence."""
    return digest(toolkit_lock(version, root)[CORE])


def _lock_files(root: Path | None) -> dict[str, Path]:
    folders = [containers_folder(), *([root / "containers"] if root else [])]
    return {
        path.stem: path for folder in folders for path in folder.glob("locks/*.toml") if VERSION.fullmatch(path.stem)
    }


@functools.cache
def _read_once(path: Path, _contents: bytes) -> Lock:
    return read_lock(path)
