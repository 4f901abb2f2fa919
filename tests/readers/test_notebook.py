import json

import pytest

from harness.errors import UsageError
from harness.readers.notebook import RunLine, place_in_cell, read_notebook


def notebook(*cells):
    """A cell that starts with "# " is prose."""
    kinds = [("markdown" if text.startswith("# ") else "code", text) for text in cells]
    listed = [{"cell_type": kind, "metadata": {}, "source": text.splitlines(keepends=True)} for kind, text in kinds]
    return json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": listed}, indent=1)


LESSON = notebook(
    "# Lesson\n!nvcc prose.cu",
    "%%writefile size.h\n#define N 4",
    "%%writefile other.h\n",
    '#@title Add\n%%writefile add.cu\n#include "size.h"\n',
    "%%writefile -a add.cu\nint main() {}",
    "print(1)\n!nvcc -O2 -arch={arch} \\\n  add.cu -o /content/add && ./add 8 2>&1 | tail\n!N=1 ./add\n!ncu ./add 9",
)


def test_a_program_has_its_cells_its_options_and_its_run_lines():
    [program] = read_notebook(LESSON)
    assert (program.name, program.cell, program.line, program.options) == ("add", 6, 2, [("-O2", "")])
    assert [piece.name for piece in program.files] == ["add.cu", "add.cu", "size.h"]
    assert program.runs == [RunLine(("8",)), RunLine((), (("N", "1"),))]
    assert [place_in_cell(program.files, "add.cu", line) for line in (1, 2)] == [(4, 3), (5, 2)]


def test_a_file_that_is_written_again_gives_another_program():
    build = "!nvcc a.cu\n!./a.out"
    programs = read_notebook(notebook("%%writefile a.cu\nold", build, build, "%%writefile a.cu\nnew", build))
    assert [(each.name, each.nth, each.files[0].text) for each in programs] == [("a", 1, "old\n"), ("a", 2, "new\n")]


def test_objects_are_built_with_the_program_that_links_them():
    script = "%%bash\ncd src\nnvcc -dc -DN=1 a.cu\nnvcc -dc b.cu -o b.o\nnvcc a.o b.o -o app\n./app 1"
    [program] = read_notebook(notebook("%%writefile src/a.cu\n", "%%writefile src/b.cu\n", script))
    assert (program.sources, program.links) == (["src/a.cu", "src/b.cu"], True)
    assert (program.options, program.runs) == ([("-rdc", "true"), ("-DN=1", "")], [RunLine(("1",))])


def test_plugin_cells_and_files_that_nothing_compiles_are_programs():
    cells = ['%%cuda -c "-O1 -G"\none', "%%cu\ntwo", "%%writefile idle.cu\n", "%%cuda_group_save -n m.cu -g pair\n"]
    programs = read_notebook(notebook(*cells, "%%cuda_group_run --group pair"))
    found = [(each.name, each.nth, each.links) for each in programs]
    assert found == [("cuda", 1, True), ("cuda", 2, True), ("idle", 1, False), ("pair", 1, True)]
    assert programs[0].options == [("-O1", ""), ("-G", "")]


@pytest.mark.parametrize(("text", "cause"), [("{}", "not a notebook"), ("<<<<<<< HEAD\n{", "merge-conflict")])
def test_a_damaged_notebook_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        read_notebook(text)
