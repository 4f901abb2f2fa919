from hypothesis import given
from hypothesis import strategies as st

from harness.pages.markers import Page, find_regions
from harness.pages.markup import code, fenced, plain, table
from tests.pages.sites import END, Rendered

PIECES = [*"`|\\*_[]()<>&~!#$ a1", "```", "~~~", "<script>", "&lt;", "http://a.b", END, "<!-- evidence: grid -->"]
TEXT = st.lists(st.sampled_from(PIECES), min_size=1, max_size=8).map("".join).filter(str.strip)


@given(TEXT, st.sampled_from([plain, code]))
def test_any_text_in_a_table_is_one_cell_of_that_text(text, spell):
    markdown = "\n".join(table(["a", "b"], [[spell(text), "last"]]))
    rendered = Rendered(markdown)
    assert set(rendered.tags) <= {"table", "thead", "tbody", "tr", "th", "td", "code"}
    assert rendered.text.strip().split("\n")[-2:] == [text.strip(), "last"]
    assert find_regions(Page.decode("page.md", markdown.encode())) == []


@given(st.lists(TEXT, min_size=1, max_size=5))
def test_any_lines_in_a_fence_are_one_block_of_those_lines(lines):
    rendered = Rendered("\n".join(fenced(lines)))
    assert (rendered.tags, rendered.text) == (["pre", "code"], "\n".join(lines) + "\n\n")
