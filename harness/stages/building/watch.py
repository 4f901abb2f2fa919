"""What must still be true of the disk for a cached build to stand.

Paths are plain strings here: a fully cached run does little else, and pathlib would double its cost.
"""

# ruff: noqa: PTH113, PTH116, PTH123, PTH208
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from msgspec import Struct

_ABSENT = "absent"
_NOT_A_FILE = "not a file"


class Watch(Struct, kw_only=True):
    """The project's paths are relative to its root, so that a watch holds in another checkout too."""

    contents: dict[str, str]
    # The machine's own headers and libraries, by size and time: some are far too big to hash on every run.
    stamps: dict[str, str]
    # A new file can shadow another only in a searched folder, and only under a name that was looked for.
    folders: list[str]
    names: frozenset[str]
    found: list[str]
    # Make and CMake may act on any file's presence, so for them a digest of the project's file names.
    tree: str | None = None


class Disk:
    """One look at the files: each is read at most once."""

    def __init__(self, root: Path) -> None:
        self._prefix = f"{root}/"
        self._contents: dict[str, str] = {}
        self._stamps: dict[str, str] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def watch(self, *, own: Iterable[str], foreign: Iterable[str], folders: Iterable[str], names: Set[str]) -> Watch:
        searched = sorted(folders)
        return Watch(
            contents={name: self._content(name) for name in sorted(own)},
            stamps={name: self._stamp(name) for name in sorted(foreign)},
            folders=searched,
            names=frozenset(names),
            found=self._found(searched, names),
        )

    def satisfies(self, watch: Watch) -> bool:
        return (
            all(self._content(name) == content for name, content in watch.contents.items())
            and all(self._stamp(name) == stamp for name, stamp in watch.stamps.items())
            and self._found(watch.folders, watch.names) == watch.found
        )

    def _content(self, name: str) -> str:
        if name not in self._contents:
            self._contents[name] = _hash(self._path(name))
        return self._contents[name]

    def _stamp(self, name: str) -> str:
        if name not in self._stamps:
            try:
                status = os.stat(self._path(name))
                self._stamps[name] = f"{status.st_size} {status.st_mtime_ns}"
            except OSError:
                self._stamps[name] = _ABSENT
        return self._stamps[name]

    def _found(self, folders: Iterable[str], names: Set[str]) -> list[str]:
        return [path for folder in folders for path in self._matches(folder, names, depth=8)]

    def _matches(self, folder: str, names: Set[str], depth: int) -> Iterator[str]:
        """The files below a folder whose every path component is among the names. `depth` ends loops of links."""
        for name in sorted(self._listing(folder) & names):
            path = f"{folder}/{name}"
            if not self._listing(path):
                if os.path.isfile(self._path(path)):
                    yield path
            elif depth:
                yield from self._matches(path, names, depth - 1)

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(self._path(folder)))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def _path(self, name: str) -> str:
        return name if name.startswith("/") else self._prefix + name


def last_change(path: Path) -> int:
    """Unlike the time of modification, this one cannot be set back."""
    try:
        return max(path.stat().st_ctime_ns, path.lstat().st_ctime_ns)
    except OSError:
        return 0


def _hash(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return _NOT_A_FILE
        with open(path, "rb", buffering=0) as stream:
            digest = hashlib.sha256()
            while block := stream.read(1 << 16):
                digest.update(block)
            return digest.hexdigest()
    except (OSError, ValueError):
        return _ABSENT
