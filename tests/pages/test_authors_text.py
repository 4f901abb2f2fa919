"""Pages that an author wrote before there was any evidence."""

import shutil
from textwrap import indent

import pytest

from tests.pages.sites import END, Rendered, refresh, shown, store

PASTED = "slow 3.3 ms\nfast 1.2 ms\ntotal 1234567\n"
VERIFIED = "Verified 2026-03-04 on a Tesla T4, driver 595.84"


@pytest.mark.parametrize("built", [False, True])
def test_the_authors_text_stays_until_a_run_replaces_it(lesson, built):
    texts = {
        "README.md": f"<!-- evidence: transcript -->\n```\n{PASTED}```\n{END}\n"
        f"<!-- evidence: stamp -->\n{VERIFIED}\n{END}\n"
        f"\nIt is <!-- evidence: value of=slow/fast -->2.75{END}× faster.\n",
        "sum.cu": f"// evidence: stamp\n// {VERIFIED}\n// end evidence\nint main() {{}}\n",
    }
    for name, text in texts.items():
        lesson.write(name, text)
    if built:
        store(lesson, "sum")
    outcome = lesson.run("docs", "--check")
    assert (outcome.status, outcome.stdout.count("left as it is")) == (3, 4)
    assert {name: (lesson.root / name).read_text("utf-8") for name in texts} == texts
    store(lesson, "sum", runs=[["slow 2 ms", "fast 1 ms"]])
    assert refresh(lesson) == list(texts)


@pytest.mark.parametrize("kind", ["transcript", "transcript lines=1", "values", "stamp"])
def test_what_docs_wrote_does_not_outlive_its_evidence(lesson, kind):
    store(lesson, "sum", runs=[PASTED.splitlines()])
    shown(lesson, kind)
    shutil.rmtree(lesson.root / "evidence")
    assert refresh(lesson) == ["README.md"]
    assert "No run is recorded" in (lesson.root / "README.md").read_text("utf-8")
    statuses = [lesson.run("docs", "--check", *flags).status for flags in ([], ["--strict"])]
    assert statuses == [0, 0 if kind == "stamp" else 3]


def test_imported_evidence_says_so_in_every_kind(lesson):
    source = lesson.write("sum.cu", f"// evidence: stamp\n// {VERIFIED}\n// end evidence\nint main() {{}}\n")
    lesson.write("out.txt", PASTED)
    for _ in range(2):
        # The second time, the statement is read from the stamp that `docs` wrote.
        assert lesson.run("import", "sum", "out.txt", "--toolkit", "13.0").status == 0
        refresh(lesson)
        assert (
            "Imported, not observed. Verified by the author: 2026-03-04, Tesla T4, driver 595.84" in source.read_text()
        )
    for kind in ("transcript", "values", "claims", "grid", "stamp"):
        text = shown(lesson, kind).lower()
        assert ("imported" in text, "stale" in text) == (True, False)
    page = lesson.write("README.md", f"It is <!-- evidence: value of=slow/fast -->{END}.")
    lesson.replace("sum.cu", "main()", "main(int)")
    refresh(lesson)
    assert "2.75 (imported, stale)" in page.read_text()


def proposed(project, text):
    project.write("README.md", text)
    return [each["marker"] for each in project.run("docs", "--propose", "--json", "-").json["proposals"]]


def test_markers_are_proposed_for_the_blocks_that_read_like_a_transcript(lesson):
    store(lesson, "sum", runs=[["slow 3.0 ms", "fast 1.0 ms", "total 1234567"]])
    text = (
        f"```sh\nnvcc sum.cu\n```\n\n```\nsomething else\n```\n\n```console\n$ ./sum\n{PASTED}```\n\n"
        "> ```\n> ...\n> fast 1.2 ms\n> total 1234567\n> ```"
    )
    cell = "<!-- evidence: transcript case=sum target=t4 toolkit=13.0"
    assert proposed(lesson, text) == [f"{cell} -->", f"{cell} from=fast to=total -->"]
    page = lesson.root / "README.md"
    assert page.read_text() == text
    assert lesson.run("docs", "--propose", "--apply").status == 0
    assert Rendered(page.read_text()).text.split() == Rendered(text).text.split()
    refresh(lesson)
    words = Rendered(page.read_text()).text
    assert ("$ ./sum" in words, words.count("fast 1.0 ms"), "1.2 ms" in words) == (True, 2, False)
    assert proposed(lesson, page.read_text()) == []


def test_a_block_is_not_proposed_unless_all_of_it_matches_a_stored_run(lesson):
    assert proposed(lesson, f"**Expected output:**\n\n```\n{PASTED}```\n") == []
    store(lesson, "sum", runs=[PASTED.splitlines() * 2])
    for block in (f"{PASTED * 2}Achieved Occupancy % 48.10\n", f"{PASTED}==PROF== Connected\n{PASTED[12:]}"):
        assert proposed(lesson, f"Its output:\n\n```\n{block}```\n") == []
    assert len(proposed(lesson, '=== "Tab"\n\n' + indent(f"```\n{PASTED * 2}```\n", "    "))) == 1
