"""The programs in a repository's notebooks, and what their cases need beyond what a notebook says."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from harness.adopt.obstacles import obstacle
from harness.adopt.recipe import read_arguments
from harness.adopt.tree import joined
from harness.adopt.unit import Preprocessor, TranslationUnit
from harness.project.notebooks import flags_of
from harness.readers.notebook import NotebookProgram, read_notebook, texts_of


class CellProgram(Struct, frozen=True):
    notebook: Path
    program: NotebookProgram
    units: list[TranslationUnit]

    @property
    def obstacle(self) -> str | None:
        if absent := [unit.source.name for unit in self.units if not unit.code[unit.source].strip()]:
            return f"compiles {absent[0]}, which is empty, or which no cell writes"
        return obstacle(self.units, "", with_packages=True)


def cell_programs(preprocessor: Preprocessor, notebook: Path) -> Iterator[CellProgram]:
    """Raises UsageError for a file that is no notebook."""
    for program in read_notebook(preprocessor.tree.text(notebook)):
        # The files stay until the command ends.
        cells, written = Path(tempfile.mkdtemp(dir=preprocessor.probe.work)), {}
        for name, text in texts_of(program.files).items():
            written[name] = path = cells.joinpath(*("_" if part == ".." else part for part in name.split("/")))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        recipe = read_arguments(list(flags_of(program)), notebook)
        folders = dict.fromkeys([*(path.parent for path in written.values()), notebook.parent, *recipe.include_dirs])
        recipe = replace(recipe, include_dirs=tuple(folders))
        sources = (written.get(name) or joined(notebook.parent, name) for name in program.sources)
        yield CellProgram(notebook, program, [preprocessor.read(source, recipe, "cuda") for source in sources])
