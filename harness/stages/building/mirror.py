"""A scratch copy of the project, so that Make and CMake never write into the real one."""

import os
from collections.abc import Iterator
from pathlib import Path

from harness.locations import EVIDENCE_FOLDER, STATE_FOLDER

_NEVER_SOURCES = {".git", ".hg", ".svn", ".nox", ".tox", "__pycache__", "node_modules", STATE_FOLDER}
# Marks of a Python or conda environment, of somebody's CMake build, and of a tool's cache.
_FOREIGN_MARKS = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"}


def project_files(root: Path) -> Iterator[str]:
    """The files and folders (these end in a slash) that a build could want, named from the root."""
    return _below(str(root), "", frozenset())


def _below(root: str, folder: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(f"{root}/{folder}")
    try:
        entries = {entry.name: entry for entry in os.scandir(real)}
    except OSError:
        return
    if real in above or (folder and entries.keys() & _FOREIGN_MARKS and "CMakeLists.txt" not in entries):
        return
    yield folder
    for name, entry in entries.items():
        if name in _NEVER_SOURCES or folder + name == EVIDENCE_FOLDER:
            continue
        if entry.is_dir():
            yield from _below(root, f"{folder}{name}/", above | {real})
        elif entry.is_file():
            yield folder + name
