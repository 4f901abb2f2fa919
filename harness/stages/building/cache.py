"""Finished builds on disk.

An entry is one file behind a checksum, replaced in one step, so no lock is needed and a kill leaves nothing half done.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from harness.files import write_atomically
from harness.model.records import Build, Inspect
from harness.stages.building.watch import Watch

_CHECKSUM_BYTES = 4
_ABANDONED_AFTER_SECONDS = 3600


class CacheEntry(msgspec.Struct, kw_only=True):
    """What a compilation made. Its records lack what each cell adds: inputs and most of the provenance."""

    build: Build
    # The project's files that went into it, named from the root.
    files: list[str]
    # None where the result cannot safely be used again.
    watch: Watch | None
    # The program comes first; any others are libraries and files that were built to lie beside it.
    binaries: dict[str, memoryview] = {}
    log: str = ""
    inspect: Inspect | None = None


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
        room = self._limit_bytes
        for used, size, path in sorted(self._entries(), reverse=True):
            if path.name.startswith("."):
                unwanted = time.time() - used > _ABANDONED_AFTER_SECONDS
            else:
                room -= size
                unwanted = room < 0
            if unwanted:
                with suppress(OSError):
                    path.unlink()

    def _entries(self) -> list[tuple[float, int, Path]]:
        entries = []
        for path in self._folder.glob("*"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime, status.st_size, path))
        return entries


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)
