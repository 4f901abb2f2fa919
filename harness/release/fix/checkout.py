"""The user's files as they were when `fix` began, and a scratch copy of them in which edits are tried."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from harness.errors import Unavailable, UsageError
from harness.files import write_atomically
from harness.model.results import CellResult
from harness.pipeline.job import padding
from harness.readers.notebook import cell_name, code_cells, split_cell_name
from harness.readers.notebook_json import cell_texts, with_cell
from harness.release.fix.edits import Edit, Patched
from harness.release.fix.syntax import Source
from harness.stages.building.cache import last_change
from harness.stages.building.mirror import LARGEST_SOURCE, project_files
from harness.text import in_words, lazy_regex

_BEFORE_CODE = lazy_regex(r"\xef\xbb\xbf|(?:[ \t]*(?:#.*)?\n)*+[ \t]*%%.*\n")


class Checkout:
    """Text is held with one character for each byte, so that every encoding and line end comes back as it was."""

    def __init__(self, root: Path, scratch: Path) -> None:
        self.root = root
        self._scratch = scratch
        self._listing = list(project_files(root, scratch))
        self.names = sorted(name for name in self._listing if name and not name.endswith("/"))
        self._stamps = {name: last_change(root / name) for name in self.names}
        self.data: Callable[[str], bytes] = cache(lambda file: (root / file).read_bytes())
        self.source = cache(self._parse)
        self._cells = cache(self._read_cells)
        self._copy: Path | None = None
        self._written: Mapping[str, bytes] = {}

    def editable(self, unit: str) -> str | None:
        """The unit by its own name, where links lead to it; None where it is no file of the project."""
        file, cell = split_cell_name(unit)
        real = Path(os.path.relpath(os.path.realpath(self.root / file), self.root)).as_posix()
        if real not in self._stamps or not os.access(self.root / real, os.R_OK):
            return None
        return cell_name(real, cell) if cell else real

    def files_read(self, result: CellResult) -> list[str]:
        """The editable files of a cell's build. One that a notebook writes is named after the notebook and a colon."""
        read = result.observed.build.inputs.files if result.observed.build else ()
        names = (re.sub(r"(?<=\.ipynb):.*", "", name) for name in read)
        return list(filter(None, map(self.editable, [result.cell.case.file, *names])))

    def units(self, file: str) -> list[str]:
        return [cell_name(file, cell) for cell in self._cells(file)] if file.endswith(".ipynb") else [file]

    def text(self, unit: str) -> str:
        file, cell = split_cell_name(unit)
        return (self._cells(file).get(cell, "").encode() if cell else self.data(file)).decode("latin-1")

    def _read_cells(self, file: str) -> dict[int, str]:
        """The code cells. There are none where the file is not a notebook in UTF-8."""
        with suppress(UsageError, ValueError):
            code = code_cells(self.data(file).decode("utf-8-sig"))
            return {cell: text for cell, text in cell_texts(self.data(file)).items() if cell in code}
        return {}

    def _parse(self, unit: str) -> Source:
        before = _BEFORE_CODE.match(text := self.text(unit))
        return Source(text, before.end() if before else 0)

    def patched(self, edits: Iterable[Edit]) -> dict[str, Patched]:
        by_unit = defaultdict(list)
        for edit in edits:
            by_unit[edit.unit].append(edit)
        return {
            unit: Patched(
                self.text(unit), own, partial(self.source, unit), is_cuda=bool(re.search(r"\.cuh?$|:cell \d+$", unit))
            )
            for unit, own in by_unit.items()
        }

    def files_with(self, edits: Iterable[Edit]) -> dict[str, bytes]:
        """The contents of each file that the edits change."""
        files: dict[str, bytes] = {}
        for unit, patched in sorted(self.patched(edits).items()):
            (file, cell), data = split_cell_name(unit), patched.text.encode("latin-1")
            files[file] = with_cell(files.get(file, self.data(file)), cell, data.decode()) if cell else data
        return {file: data for file, data in files.items() if data != self.data(file)}

    def copy_with(self, edits: Sequence[Edit], needed: Iterable[str]) -> Path:
        """The root of the scratch copy. `needed` are the files that cases read, of which some may lie above it."""
        if self._copy is None:
            self._copy = self._make_copy(set(needed))
        files = self.files_with(edits)
        restored = {file: self.data(file) for file in self._written}
        for name, data in self._under_every_name(restored | files):
            write_atomically(self._copy / name, data)
        self._written = files
        return self._copy

    def _make_copy(self, needed: set[str]) -> Path:
        copy = Path(os.path.normpath(self._scratch.resolve() / "project" / padding(needed)))
        for name in dict.fromkeys([*self._listing, *needed]):
            original, path = self.root / name, Path(os.path.normpath(copy / name))
            if original.is_dir():
                path.mkdir(parents=True, exist_ok=True)
            elif os.access(original, os.R_OK) and (name in needed or original.stat().st_size <= LARGEST_SOURCE):
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(original, path)
        # Its Python packages may hold headers.
        for name in (".venv", "venv"):
            if (self.root / name).is_dir() and not (copy / name).exists():
                (copy / name).symlink_to(self.root / name)
        return copy

    def _under_every_name(self, files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
        """The copy has a file of its own for each link."""
        return ((name, files[real]) for name in self.names if (real := self.editable(name)) and real in files)

    def require_unchanged(self, names: Iterable[str]) -> None:
        changed = {
            name for name in names if name in self._stamps and self._stamps[name] != last_change(self.root / name)
        }
        if changed:
            raise Unavailable(
                f"{in_words(sorted(changed))} changed while the patch was being proven, so nothing was written",
                "run the command again",
            )

    def write(self, files: Mapping[str, bytes]) -> None:
        """All of the files, or none."""
        written = []
        try:
            for file, data in files.items():
                write_atomically(self.root / file, data)
                written.append(file)
        except BaseException:
            for file in written:
                write_atomically(self.root / file, self.data(file))
            raise
