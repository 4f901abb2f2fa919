"""The part of a project that Make or CMake may see."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.locations import EVIDENCE_FOLDER, STATE_FOLDER, cache_folder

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
