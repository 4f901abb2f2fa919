"""The part of a project that Make or CMake may see, and a scratch copy of it for them to write in."""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.files import EVIDENCE_FOLDER, STATE_FOLDER, cache_folder
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES
from harness.stages.building.cache import last_change
from harness.text import lazy_regex

BUILD_SCRIPT = lazy_regex(r"(?:^|/)(?:(?:GNU)?[Mm]akefile[^/]*|[Mm]ake\.[^/]*|CMakeLists\.txt)$|\.(?:mk|mak|cmake)$")
# Make includes files of any name, and .inc is a common one.
ONLY_FOR_COMPILERS = SOURCE_AND_HEADER_SUFFIXES - {".inc"}
_COMPILED = lazy_regex(r"\.(?:o|obj|a|so[.\d]*|ptx|cubin|fatbin)$")
# Anything larger that is not compiled code is taken to be data.
LARGEST_SOURCE = 64 << 20
_LONG_AGO = 86400 * 10**9


class Mirror:
    def __init__(self, root: Path, place: Path) -> None:
        self.place = place
        self._root = root
        # For each file: when the original last changed, and the time given to the copy.
        self._copied: dict[str, tuple[int, int]] = {}

    def fill(self, names: Iterable[str], redirect: Callable[[bytes], bytes]) -> None:
        """`names` has each folder before its files. `redirect` rewrites build scripts."""
        for name in names:
            if not name or name.endswith("/"):
                (self.place / name).mkdir()
                continue
            with suppress(FileNotFoundError, PermissionError):
                self._copy(name, redirect)

    def _copy(self, name: str, redirect: Callable[[bytes], bytes]) -> None:
        original, copy = self._root / name, self.place / name
        changed, status = last_change(original), original.stat()
        if status.st_size > LARGEST_SOURCE and not _COMPILED.search(name):
            return
        if BUILD_SCRIPT.search(name):
            copy.write_bytes(redirect(original.read_bytes()))
        else:
            shutil.copyfile(original, copy)
        copy.chmod(status.st_mode & 0o777 | 0o600)
        # Make must rebuild what it would in the checkout, and every object file, which another toolkit may have built.
        modified = _LONG_AGO if _COMPILED.search(name) else min(max(status.st_mtime_ns, 2 * _LONG_AGO), time.time_ns())
        os.utime(copy, ns=(0, modified))
        self._copied[name] = changed, copy.stat().st_mtime_ns

    @property
    def names(self) -> set[str]:
        return set(self._copied)

    def name_of(self, path: Path) -> str | None:
        """The project's name for a path in the copy; None for a file that the build itself wrote."""
        name = os.path.normpath(path).removeprefix(f"{self.place}/")
        with suppress(OSError):
            if name in self._copied and (self.place / name).stat().st_mtime_ns == self._copied[name][1]:
                return name
        return None

    def opened(self, surely: set[str]) -> set[str]:
        """The files that the build read, by their access times. If those miss a file in `surely`, all files."""
        names = self.read_among(self._copied)
        return names if surely and surely <= names else self.names

    def read_among(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if not _unread(self.place / name)}

    def mark_unread(self, names: Iterable[str]) -> None:
        for name in names:
            os.utime(self.place / name, ns=(0, self._copied[name][1]))

    def is_outdated(self, names: Iterable[str]) -> bool:
        return any(last_change(self._root / name) != self._copied[name][0] for name in names)


def _unread(path: Path) -> bool:
    try:
        status = path.stat()
    except OSError:
        return False
    return status.st_atime_ns == 0 and status.st_size > 0


_NEVER_SOURCES = {".git", ".hg", ".svn", ".nox", ".tox", "__pycache__", "node_modules", STATE_FOLDER}
# Marks of a Python or conda environment, of somebody's CMake build, and of a tool's cache.
_FOREIGN_MARKS = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"}


def project_files(root: Path, work: Path) -> Iterator[str]:
    """Files and folders (these end in a slash), named from the root. Links are followed."""
    ours = (root / EVIDENCE_FOLDER, cache_folder(), work)
    return _below(root, "", frozenset(map(os.path.realpath, ours)))


def digest_of_names(names: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(sorted(names)))).hexdigest()


def _below(root: Path, folder: str, barred: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(root / folder)
    if real in barred:
        return
    try:
        entries = {entry.name: entry for entry in os.scandir(real)}
    except OSError:
        return
    if folder and entries.keys() & _FOREIGN_MARKS and "CMakeLists.txt" not in entries:
        return
    yield folder
    for name in entries.keys() - _NEVER_SOURCES:
        if entries[name].is_dir():
            yield from _below(root, f"{folder}{name}/", barred | {real})
        elif entries[name].is_file():
            yield folder + name
