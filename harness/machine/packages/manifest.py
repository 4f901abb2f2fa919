"""The list of an installed folder's files. It is written last, so only a complete install has one."""

import os
import stat
import zlib
from pathlib import Path

import msgspec

from harness.files import write_atomically

_NAME = ".manifest"


class _InstalledFile(msgspec.Struct, array_like=True):
    path: str
    mode: int
    size: int
    modified: int
    checksum: int


def seal(prefix: Path) -> None:
    entries = []
    for path in sorted(prefix.rglob("*")):
        status = path.lstat()
        if not stat.S_ISDIR(status.st_mode):
            name = str(path.relative_to(prefix))
            entries.append(_InstalledFile(name, _kind(status), status.st_size, int(status.st_mtime), _checksum(path)))
    write_atomically(prefix / _NAME, msgspec.json.encode((str(prefix), entries)))


def unseal(prefix: Path) -> None:
    (prefix / _NAME).unlink(missing_ok=True)


def is_sealed(prefix: Path) -> bool:
    return (prefix / _NAME).is_file()


def is_intact(prefix: Path) -> bool:
    """Whether every file is as it was installed, and where: packages hold their own path."""
    try:
        place, entries = _read(prefix)
        return place == str(prefix) and all(_matches(f"{place}/{entry.path}", entry) for entry in entries)
    except (OSError, msgspec.DecodeError):
        return False


def size(prefix: Path) -> int:
    try:
        return sum(entry.size for entry in _read(prefix)[1])
    except (OSError, msgspec.DecodeError):
        return 0


def _read(prefix: Path) -> tuple[str, list[_InstalledFile]]:
    return msgspec.json.decode((prefix / _NAME).read_bytes(), type=tuple[str, list[_InstalledFile]])


def _matches(path: str, entry: _InstalledFile) -> bool:
    """Only a file whose time has moved is read. Paths are strings here, as there are thousands on every start."""
    status = os.lstat(path)
    if (_kind(status), status.st_size) != (entry.mode, entry.size):
        return False
    return int(status.st_mtime) == entry.modified or _checksum(Path(path)) == entry.checksum


def _kind(status: os.stat_result) -> int:
    return stat.S_IFMT(status.st_mode) | status.st_mode & stat.S_IXUSR


def _checksum(path: Path) -> int:
    if path.is_symlink():
        return zlib.crc32(bytes(path.readlink()))
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
