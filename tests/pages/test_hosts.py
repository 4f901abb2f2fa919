"""Markers in MkDocs notes and tabs, MDX, Quarto and notebooks."""

import json
from textwrap import indent

import pytest

from harness.errors import UsageError
from tests.pages.sites import END, refresh, region, store

WRONG = f"<!-- evidence: transcript -->\n```\ntotal 1\n```\n{END}\n"
IN_MDX = WRONG.replace("<!--", "{/*").replace("-->", "*/}")


@pytest.fixture
def recorded(lesson):
    store(lesson, "sum", runs=[["slow 3 ms", "fast 1 ms", "total 55"]])
    return lesson


@pytest.mark.parametrize(
    ("name", "opening", "margin", "marked"),
    [
        ("note.md", '!!! note "Output"\n\n', "    ", WRONG),
        ("tab.md", '??? tip\n\n    === "T4"\n\n', "        ", WRONG),
        ("tabs.mdx", '<Tabs>\n  <TabItem value="t4">\n', "    ", IN_MDX),
        ("lesson.qmd", "::: {.callout-note}\n", "", WRONG),
    ],
)
def test_a_wrong_total_is_found_and_mended(recorded, name, opening, margin, marked):
    page = recorded.write(name, opening + indent(marked, margin))
    assert refresh(recorded) == [name]
    assert indent("```text\nslow 3 ms\nfast 1 ms\ntotal 55\n```\n", margin) in page.read_text()
    assert refresh(recorded) == []


def test_what_mdx_gets_has_no_open_tag_or_brace(recorded):
    recorded.replace("harness.toml", '"it pays"', '"it {pays}"')
    value = "It is {/* evidence: value of=total */}1{/* end evidence */}.\n"
    page = recorded.write("a.mdx", "{/* evidence: claims */}\n{/* end evidence */}\n" + value)
    refresh(recorded)
    assert r"it \{pays\}<br />" in page.read_text()
    assert value.replace("1", "55") in page.read_text()


@pytest.mark.parametrize("layout", [{"indent": 1}, {"indent": 2, "ensure_ascii": False}, {"separators": (",", ":")}])
def test_a_notebook_changes_only_in_its_regions(recorded, layout):
    store(recorded, "sum", target="h100", runs=[["total 66"]])

    def cells(*sources):
        kinds = ("markdown", "code", "markdown")
        listed = [{"cell_type": kind, "source": each} for kind, each in zip(kinds, sources, strict=True)]
        return json.dumps({"cells": listed, "metadata": {"title": "é"}}, **layout)

    command, code = region("command target=h100").splitlines(keepends=True), ["print('é')"]
    sentence = f"It is <!-- evidence: value of=total -->%d{END}."
    page = recorded.write("lesson.ipynb", cells(command, code, sentence % 1))
    assert refresh(recorded) == ["lesson.ipynb"]
    filled = json.loads(page.read_text("utf-8"))["cells"][0]["source"]
    assert ("```sh\n" in filled, page.read_text("utf-8")) == (True, cells(filled, code, sentence % 66))
    recorded.write("lesson.ipynb", cells("", region("grid"), ""))
    with pytest.raises(UsageError, match=r"lesson\.ipynb:cell 2:2: this region cannot be filled"):
        refresh(recorded)


@pytest.mark.parametrize("text", [WRONG, ".. evidence: transcript\n.. end evidence\n"])
def test_a_marker_in_a_file_of_another_kind_is_an_error(recorded, text):
    recorded.write("page.rst", text)
    with pytest.raises(UsageError, match=r"page\.rst:\d: this region cannot be filled"):
        refresh(recorded)
