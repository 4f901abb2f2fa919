"""Building a program whose sources are cells of a notebook."""

import dataclasses
import json
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.machine.runners.base import Sandbox
from harness.model.settings import Case
from harness.project.notebooks import program_of
from harness.readers.notebook import cell_name, place_in_cell, texts_of
from harness.readers.shell import SOURCE_SUFFIXES
from harness.stages.building.builder import Attempt, Compilation
from harness.stages.building.sources import SourcesBuilder

_CODE_SUFFIXES = (*SOURCE_SUFFIXES, ".h", ".cuh", ".hpp", ".hh", ".hxx", ".inl")


class NotebookBuilder(SourcesBuilder):
    """The cells are written to the scratch folder, and compiled from the notebook's own."""

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        assert case.notebook
        self._settings = case.notebook
        self._notebook = posixpath.normpath(posixpath.join(case.folder, case.notebook.file))
        self._folder = posixpath.dirname(self._notebook) or "."
        self._texts = texts_of(case.cell_files)

    def build(self, compilation: Compilation, sandbox: Sandbox, scratch: Path) -> Attempt:
        written = {name: self._write(name, scratch / "cells") for name in self._texts}
        attempt = super().build(self._in_notebooks_folder(compilation, written), sandbox, scratch)

        def is_no_cell(name: str) -> bool:
            return not Path(posixpath.normpath(compilation.root / name)).is_relative_to(scratch)

        if watch := attempt.watch:
            # The cells are part of the cache's key.
            watch.contents = {name: each for name, each in watch.contents.items() if is_no_cell(name)}
            watch.folders = list(filter(is_no_cell, watch.folders))
            watch.found = list(filter(is_no_cell, watch.found))
        attempt.files = set(filter(is_no_cell, attempt.files))
        attempt.side_files = [path for name, path in written.items() if not name.endswith(_CODE_SUFFIXES)]
        attempt.place_of = self._place_of
        attempt.placeholders[scratch / "cells"] = "<cells>"
        return attempt

    def required_files(self) -> Sequence[str]:
        folder = posixpath.dirname(self._settings.file)
        return [posixpath.join(folder, name) for name in self.case.sources if name not in self._texts]

    def source_folders(self) -> set[str]:
        return {self._folder}

    def written_files(self) -> dict[str, str]:
        return {f"{self._notebook}:{name}": text for name, text in self._texts.items()}

    def all_inputs(self, root: Path) -> set[Path] | None:
        return None

    def notebook_program(self) -> tuple[str, str, int]:
        return self._notebook, self._settings.program, self._settings.nth

    def own_commands(self, root: Path) -> list[tuple[str, int, int, list[str]]]:
        program = program_of(self._settings, root / self.case.folder)
        return [
            (self._notebook, program.cell, program.line, [word for pair in program.options for word in pair if word])
        ]

    def folders_to_mount(self, compilation: Compilation) -> Iterable[Path]:
        return super().folders_to_mount(self._in_notebooks_folder(compilation, {}))

    def _write(self, name: str, folder: Path) -> Path:
        # A cell may name any path, and none may lead out of the folder.
        path = folder.joinpath(*("_" if part == ".." else part for part in name.split("/")))
        path.parent.mkdir(parents=True, exist_ok=True)
        # `__FILE__` and the compiler's messages then give the name that they have in the notebook.
        naming = f"#line 1 {json.dumps(name, ensure_ascii=False)}\n" if name.endswith(_CODE_SUFFIXES) else ""
        path.write_text(naming + self._texts[name], encoding="utf-8")
        return path

    def _in_notebooks_folder(self, compilation: Compilation, written: dict[str, Path]) -> Compilation:
        case = self.case
        back = posixpath.relpath(case.folder, self._folder)
        headers = [str(path.parent) for name, path in written.items() if name not in case.sources]
        moved = replace(
            case,
            folder=self._folder,
            sources=tuple(str(written.get(name, name)) for name in case.sources),
            # First, since running the notebook leaves older copies of its files beside it.
            flags=(*(f"-I{folder}" for folder in dict.fromkeys(headers)), *case.flags),
            include_dirs=(".", *(posixpath.normpath(posixpath.join(back, name)) for name in case.include_dirs)),
        )
        return dataclasses.replace(compilation, case=moved)

    def _place_of(self, spelled: str, line: int) -> tuple[str, int] | None:
        place = place_in_cell(self.case.cell_files, spelled, line)
        return place and (cell_name(self._notebook, place[0]), place[1])
