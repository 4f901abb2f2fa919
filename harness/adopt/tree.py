"""The files of a repository that may belong to a program."""

import codecs
import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness.readers.shell import SOURCE_SUFFIXES
from harness.text import decode_file

_GENERATED_FOLDERS = {"CMakeFiles", "__pycache__", "node_modules", "site-packages"}
_MARKS_OF_GENERATED_FOLDERS = {"CMakeCache.txt", "conda-meta", "pyvenv.cfg"}
_VENDORED_FOLDERS = {"3rdparty", "deps", "extern", "external", "third-party", "third_party", "thirdparty", "vendor"}


class Tree:
    """`sources` may be programs or parts of them; `left_out` says why other files and folders may not."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sources: list[Path] = []
        self.left_out: dict[Path, str] = {}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._texts: dict[Path, str] = {}
        for folder, subfolders, names in os.walk(root, onerror=self._note_unreadable):
            subfolders[:] = self._folders_to_enter(Path(folder), subfolders)
            for name in sorted(names):
                self._add(Path(folder, name))

    def name(self, path: Path) -> str:
        """A path as harness.toml spells it."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def text(self, path: Path) -> str:
        """Empty for what is absent or cannot be read."""
        if path not in self._texts:
            try:
                text = decode_file(path.read_bytes()) if path.is_file() else ""
                # A command that was pasted from a web page may hold no-break spaces.
                self._texts[path] = text.replace("\r", "\n").replace("\xa0", " ")
            except OSError:
                self._texts[path] = ""
        return self._texts[path]

    def ending_in(self, tail: str) -> list[Path]:
        """The files whose paths end with a relative path."""
        parts = Path(tail).parts
        return [path for path in self._by_name.get(Path(tail).name, []) if path.parts[-len(parts) :] == parts]

    def with_suffix(self, suffix: str) -> list[Path]:
        named = (paths for name, paths in self._by_name.items() if name.endswith(suffix) and name[0] != ".")
        return sorted(path for paths in named for path in paths)

    def folders_above(self, path: Path) -> list[Path]:
        """From the file's own folder up to the root."""
        return [folder for folder in path.parents if folder.is_relative_to(self.root)]

    def vendored_folder(self, path: Path) -> Path | None:
        """The outermost folder of third-party code that holds the file."""
        inner = self.folders_above(path)[:-1]
        return next((folder for folder in reversed(inner) if folder.name.lower() in _VENDORED_FOLDERS), None)

    def _folders_to_enter(self, folder: Path, subfolders: list[str]) -> list[str]:
        entering = []
        for name in sorted(subfolders):
            path = folder / name
            if name.startswith(".") or name in _GENERATED_FOLDERS or _is_generated(path):
                continue
            if not path.is_symlink():
                entering.append(name)
            elif not path.resolve().is_relative_to(self.root):
                self.left_out[path] = "a link to a folder outside the repository"
        return entering

    def _add(self, path: Path) -> None:
        self._by_name[path.name].append(path)
        if path.suffix not in SOURCE_SUFFIXES or path.name.startswith("."):
            return
        if reason := self._fault(path):
            self.left_out[path] = reason
        else:
            self.sources.append(path)

    def _fault(self, path: Path) -> str | None:
        if not path.is_file():
            return "a broken link" if path.is_symlink() else "not a plain file"
        if not self.name(path).isprintable():
            return "its name is not printable text"
        if not os.access(path, os.R_OK):
            return "cannot be read"
        with path.open("rb") as stream:
            if stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                return "is saved as UTF-16, which nvcc cannot read on Linux; save it as UTF-8"
        if path.is_symlink():
            real = path.resolve()
            if not real.is_relative_to(self.root):
                return "a link to a file outside the repository"
            if real.suffix in SOURCE_SUFFIXES:
                return f"a link to {self.name(real)}"
        return None

    def _note_unreadable(self, error: OSError) -> None:
        self.left_out[Path(error.filename)] = "cannot be read"


def _is_generated(folder: Path) -> bool:
    """A build tree or an environment, whatever it is called."""
    return any(os.path.lexists(folder / mark) for mark in _MARKS_OF_GENERATED_FOLDERS)


@functools.lru_cache(maxsize=16384)
def joined(folder: Path, relative: str) -> Path:
    return Path(os.path.normpath(folder / relative.replace("\\", "/")))


def is_file(path: Path) -> bool:
    """Names come from the repository's text, so they may be too long or hold anything."""
    return os.path.isfile(path)  # noqa: PTH113


def nearest(paths: Iterable[Path], origin: Path, merit: Mapping[Path, int] | None = None) -> Path:
    """The path that shares most folders with `origin`; among equals, that of most merit, then the least deep."""

    def distance(path: Path) -> tuple[int, int, int, str]:
        shared = len(Path(os.path.commonpath([path.parent, origin.parent])).parts)
        return -shared, -(merit or {}).get(path, 0), len(path.parts), str(path)

    return min(paths, key=distance)
