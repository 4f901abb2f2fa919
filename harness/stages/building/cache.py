"""Finished builds on disk, and what must still be true of the project for one to stand.

An entry is one file behind a checksum, replaced in one step, so no lock is needed and a kill leaves nothing half done.
Watched paths are plain strings: a fully cached run does little else, and pathlib would double its cost.
"""

# ruff: noqa: PTH116, PTH123, PTH208
import hashlib
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from harness.files import write_atomically
from harness.model.records import Build, Inspect
from harness.readers.source import SOURCE_AND_HEADER_SUFFIXES, as_compiled

T = TypeVar("T")

_ABSENT = "absent"
_NOT_A_FILE = "not a file"
_CHECKSUM_BYTES = 4
_ABANDONED_AFTER_SECONDS = 3600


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


class FileHashes:
    """One look at the files: each is read at most once."""

    def __init__(self, root: Path) -> None:
        prefix = f"{root}/"

        def once(look: Callable[[str], T]) -> Callable[[str], T]:
            return cache(lambda name: look(name if name.startswith("/") else prefix + name))

        self._content = once(_hash)
        self._stamp = once(_size_and_time)
        self._listing = once(_names_in)
        self._is_file = once(os.path.isfile)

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

    def _found(self, folders: Iterable[str], names: Set[str]) -> list[str]:
        return [path for folder in folders for path in self._matches(folder, names, depth=8)]

    def _matches(self, folder: str, names: Set[str], depth: int) -> Iterator[str]:
        """The files below a folder whose every path component is among the names. `depth` ends loops of links."""
        for name in sorted(self._listing(folder) & names):
            path = f"{folder}/{name}"
            if not self._listing(path):
                if self._is_file(path):
                    yield path
            elif depth:
                yield from self._matches(path, names, depth - 1)


def last_change(path: Path) -> int:
    """Unlike the time of modification, this one cannot be set back."""
    try:
        return max(path.stat().st_ctime_ns, path.lstat().st_ctime_ns)
    except OSError:
        return 0


def _size_and_time(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return _ABSENT
    return f"{status.st_size} {status.st_mtime_ns}"


def _names_in(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except (OSError, ValueError):
        return frozenset()


def _hash(path: str) -> str:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return _NOT_A_FILE
        with open(path, "rb", buffering=0) as stream:
            if path[path.rfind(".") :].lower() in SOURCE_AND_HEADER_SUFFIXES:
                return hashlib.sha256(as_compiled(stream.read())).hexdigest()
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except (OSError, ValueError):
        return _ABSENT


class CacheEntry(msgspec.Struct, kw_only=True):
    """What a compilation made. Its records lack what each cell adds: inputs and most of the provenance."""

    build: Build
    # The project's files that went into it, named from the root.
    files: list[str]
    # None where the result cannot safely be used again.
    watch: Watch | None
    # The program comes first; any others are libraries and files that were built to lie beside it.
    binaries: dict[str, memoryview] = {}
    # Those of the others that may hold device code which the program uses.
    loaded: list[str] = []
    log: str = ""
    inspect: Inspect | None = None
    # `inspect` is a baseline's, which an earlier release may have spelled otherwise. It serves only that baseline.
    from_baseline: bool = False


class BuildCache:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes

    def load(self, key: str) -> CacheEntry | None:
        """None for an entry that is absent or damaged."""
        path = self._folder / key
        try:
            data = memoryview(path.read_bytes())
            body = data[_CHECKSUM_BYTES:]
            if data[:_CHECKSUM_BYTES] != _checksum(key, body):
                return None
            entry = msgspec.msgpack.decode(body, type=CacheEntry)
        except (OSError, msgspec.DecodeError):
            return None
        with suppress(OSError):
            os.utime(path)
        return entry

    def store(self, key: str, entry: CacheEntry) -> None:
        """A cache that is full or read-only, or a file name that is not UTF-8, only costs time."""
        with suppress(OSError, UnicodeError):
            body = msgspec.msgpack.encode(entry)
            write_atomically(self._folder / key, _checksum(key, body) + body)

    def trim(self) -> None:
        """Remove the least recently used entries that do not fit, and drafts that a killed process left."""
        room, entries = self._limit_bytes, []
        for name in _names_in(str(self._folder)):
            with suppress(OSError):
                entries.append(((status := os.stat(f"{self._folder}/{name}")).st_mtime, status.st_size, name))
        for used, size, name in sorted(entries, reverse=True):
            if name.startswith("."):
                unwanted = time.time() - used > _ABANDONED_AFTER_SECONDS
            else:
                room -= size
                unwanted = room < 0
            if unwanted:
                with suppress(OSError):
                    (self._folder / name).unlink()


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)
