import pytest

from harness.errors import UsageError
from harness.pages.snippets import read_snippets
from tests.pages.sites import shown


def test_snippets_nest_and_overlap_and_lose_their_markers_and_indentation():
    text = """\
    // snippet: outer
    a
      // snippet: inner
      b
      // end snippet
    # snippet: late
    c
    // end snippet: outer
    d
    #end snippet
    """
    assert read_snippets(text, "a.cu") == {"outer": ["a", "  b", "c"], "inner": ["b"], "late": ["c", "d"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n// snippet: a\n// snippet: b\n// end snippet\n", "a.cu:2: the snippet 'a' is not closed"),
        ("// snippet: a\n// end snippet: b\n", "a.cu:2: this closes no open snippet"),
        ("// end snippet\n", "a.cu:1: this closes no open snippet"),
        ("// snippet: a\n// end snippet\n// snippet: a\n", "a.cu:3: there is a snippet 'a' already"),
    ],
)
def test_a_faulty_snippet_is_an_error_with_its_line(text, message):
    with pytest.raises(UsageError, match=message):
        read_snippets(text, "a.cu")


def test_the_file_is_named_from_the_page_or_is_the_only_source(lesson):
    expected = "```cuda\nint main() { return 0; }\n```"
    assert shown(lesson, "snippet name=main") == expected
    assert shown(lesson, "snippet file=../sum.cu name=main", "docs/sum.md") == expected


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("snippet name=mian", "README.md:1: sum.cu has no snippet 'mian'; perhaps you meant 'main'"),
        ("snippet file=gone.cu name=main", "there is no file gone.cu"),
        ("snippet file=../beside.cu name=main", "is outside the project"),
        ("snippet file=sum.cu", "needs name="),
    ],
)
def test_a_snippet_that_cannot_be_shown_is_an_error(lesson, marker, message):
    lesson.write("../beside.cu", "// snippet: main\nprivate\n// end snippet\n")
    with pytest.raises(UsageError, match=message):
        shown(lesson, marker)
