import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import UsageError
from harness.pages.markers import find_regions
from harness.pages.page import Page
from tests.pages.sites import END, region

OPEN = "<!-- evidence: stamp -->"


def regions(text, name="page.md"):
    return find_regions(Page.decode(name, text.encode()))


@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]), st.binary())
def test_any_file_encodes_back_to_its_bytes(mark, data):
    assert Page.decode("page.md", mark + data).encode() == mark + data


def test_a_marker_gives_its_kind_options_and_lines():
    [found] = regions(f"# Title\n<!--evidence:  values\u00a0case='a b' names=x,y-->\nold\n{END}")
    assert (found.kind, found.options) == ("values", {"case": "a b", "names": "x,y"})
    assert (found.line, found.end_line) == (2, 4)


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{OPEN}\n```\n",
        f"~~~md\n{OPEN}\n~~~",
        f"````\n```\n{OPEN}\n````\n",
        f"1. a\n   - b\n     ```\n     {OPEN}\n     ```\n",
        f"!!! note\n\n    ```\n    {OPEN}\n    ```\n",
        f"write `{OPEN}` and ``{END}``\n",
        "<!-- evidence of nothing -->\n",
    ],
)
def test_a_marker_in_code_is_text(text):
    assert regions(text) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"a\n{OPEN}\nb\n", "page.md:2: this marker is not closed"),
        (f"{OPEN}\nprose\n{region('grid')}", "page.md:1: this marker is not closed"),
        (f"<!-- evidenc: stamp -->\n{END}\n", "page.md:2: this end marker closes nothing"),
        (f"see {OPEN}\n{END}\n", "page.md:1: a marker must be the whole of one line"),
        (f"{OPEN}{END}\n", "page.md:1: a marker must be the whole of one line"),
        (f"<!-- evidence: stamp\ncase=a -->\n{END}\n", "page.md:1: a marker must be the whole of one line"),
        (f"\n```\ncode\n\n{region('grid')}", "page.md:2: this code fence is not closed"),
        (f"\n    ```\n\n{region('grid')}\n```\n", "page.md:2: this code fence is not closed"),
        (region("grid").upper(), "page.md:1: a marker must be the whole of one line"),
        (f"```{{note}}\n{region('grid')}```\n", "page.md:1: this directive hides a marker"),
        (region("stamp sum"), "page.md:1: 'sum' is not KEY=VALUE"),
        (region("stamp case=a case=b"), "page.md:1: case= is given twice"),
        (region("stamp case='a"), "page.md:1: a quote is not closed"),
    ],
)
def test_a_faulty_marker_is_an_error_with_its_line(text, message):
    with pytest.raises(UsageError, match=message):
        regions(text)


def test_code_between_the_markers_of_a_source_is_never_taken_for_a_stamp():
    with pytest.raises(UsageError, match=r"a\.cu:1: this marker is not closed"):
        regions("// evidence: stamp\nint kept;\n// end evidence\n", "a.cu")
