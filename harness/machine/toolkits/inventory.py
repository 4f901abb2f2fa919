"""What the cache holds of each locked version."""

from pathlib import Path

import msgspec

from harness.machine.packages import manifest
from harness.machine.packages.install import installed_prefixes, uninstall
from harness.machine.toolkits.locked import folder_name, is_installed
from harness.progress import Progress
from harness.project.locks import CORE, lock_digest, toolkit_lock


class Entry(msgspec.Struct, frozen=True, kw_only=True):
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


def survey(version: str, root: Path) -> Entry:
    lock = toolkit_lock(version, root)
    versions = {package.name: package.version for package in lock[CORE]}
    return Entry(
        version=version,
        digest=lock_digest(version, root),
        nvcc=versions.get("cuda-nvcc-impl") or versions.get("nvidia-cuda-nvcc"),
        gcc=versions.get("gcc"),
        download_bytes=sum(package.size for package in lock[CORE]),
        disk_bytes=sum(map(manifest.size, installed_prefixes(folder_name(version)))),
        available=list(lock),
        installed=[group for group in lock if is_installed(version, group, root)],
    )


def remove(version: str, progress: Progress) -> bool:
    """Delete a version with its libraries and tools, and say whether there was any of it."""
    prefixes = installed_prefixes(folder_name(version))
    for prefix in prefixes:
        uninstall(prefix, progress)
    return bool(prefixes)
