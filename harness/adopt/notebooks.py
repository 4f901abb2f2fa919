"""The programs in a repository's notebooks, and what their cases need beyond what a notebook says."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from harness.adopt.obstacles import obstacle
from harness.adopt.recipe import read_arguments
from harness.adopt.tree import Tree, joined
from harness.adopt.unit import TranslationUnit, read_unit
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


def cell_programs(tree: Tree, notebook: Path) -> Iterator[CellProgram]:
    """Raises UsageError for a file that is no notebook."""
    for program in read_notebook(tree.text(notebook)):
        texts = {joined(notebook.parent, name): text for name, text in texts_of(program.files).items()}
        folders = dict.fromkeys(posixpath.dirname(piece.name) or "." for piece in program.files)
        recipe = read_arguments([*flags_of(program), *(f"-I{folder}" for folder in folders)], notebook)
        with tree.holding(texts):
            units = [read_unit(tree, joined(notebook.parent, name), recipe, "cuda") for name in program.sources]
        yield CellProgram(notebook, program, units)
