import shutil

import pytest

from harness.errors import UsageError
from tests.pages.sites import END, Rendered, refresh, region, shown, store
from tests.projects import REPOSITORY, cuda_evidence

UNRULY = ["<script>alert(1)</script>", "]]>", "```", "````sh", "a | b", "[red]", "::error::x", "=1+1", END]


@pytest.fixture
def script(project):
    project.write("harness.toml", '[case.say]\ncommand = ["sh", "say.sh"]\ngpu = false\nsamples = 1')
    project.write("say.sh", "echo hello\n")
    project.write("README.md", "# Say\n" + region("transcript") + region("stamp"))
    return project


def test_a_changed_source_fails_the_check_until_the_page_says_that_it_is_stale(script):
    assert script.run("record").status == 0
    before = (script.root / "README.md").read_bytes()
    checked = script.run("docs", "--check", "--json", "-")
    assert (checked.status, checked.json["pages"][0]["outdated"]) == (1, True)
    assert "README.md:2: the transcript region is outdated" in checked.stderr
    assert (script.root / "README.md").read_bytes() == before
    assert script.run("docs").status == 0
    assert script.run("docs", "--check", "--strict", env={"PATH": ""}).status == 0
    script.write("say.sh", "echo  hello\n")
    assert script.run("docs", "--check").status == 1
    assert script.run("docs", "--strict").status == 3
    assert "**Stale:** since this was recorded, say.sh changed" in (script.root / "README.md").read_text("utf-8")


def test_regenerate_refreshes_pages_and_a_faulty_one_hides_no_result(script):
    script.run("record")
    script.write("say.sh", "echo  hello\n")
    refresh(script)
    outcome = script.run("regenerate", "--json", "-")
    assert (outcome.status, outcome.json["pages"]) == (0, ["README.md"])
    assert "Stale" not in (script.root / "README.md").read_text("utf-8")
    script.write("say.sh", "echo   hello\n")
    script.write("other.md", region("stomp"))
    outcome = script.run("regenerate")
    assert outcome.status == 2
    assert "for the commit" in outcome.stdout
    assert "other.md:1" in outcome.stderr


def test_unruly_output_is_plain_text(script):
    printed = "\n".join([*UNRULY, "<!-- evidence: grid -->", "\x1b[31mred"]).encode() + b"\n\xff\n"
    (script.root / "printed").write_bytes(printed)
    script.write("say.sh", "cat printed\n")
    script.replace("harness.toml", "samples = 1", "samples = 1\ncompare.not_failures = '::error::'")
    assert script.run("record").status == 0
    rendered = Rendered(shown(script, "transcript"))
    assert rendered.tags == ["pre", "code", "p", "em", "code"]
    assert "\n".join([*UNRULY, "<!-- evidence: grid -->", r"\x1b[31mred", r"\xff"]) in rendered.text


@pytest.mark.parametrize("around", ["<details>\n{}\n</details>", "- item\n\n  {}", "> {}"])
def test_a_region_may_stand_in_html_a_list_or_a_quote(lesson, around):
    store(lesson, "sum", runs=[UNRULY])
    prefix = around.partition("{}")[0].rpartition("\n")[2]
    page = lesson.write("README.md", around.format(f"<!-- evidence: transcript -->\n{prefix}{END}"))
    assert refresh(lesson) == ["README.md"]
    assert refresh(lesson) == []
    rendered = Rendered(page.read_text("utf-8"))
    assert "script" not in rendered.tags
    assert "\n".join(UNRULY) in rendered.text


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("mark", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le")])
def test_text_outside_the_markers_keeps_its_bytes(lesson, mark, encoding, ending):
    head = f"{mark}<!-- evidence: snippet name=main -->{ending}".encode(encoding)
    tail = f"{END}  \r\n\tnaïve\x0c \n".encode(encoding) + b"\xe9\x00no end"
    page = lesson.root / "README.md"
    page.write_bytes(head + f"old{ending}".encode(encoding) + tail)
    page.chmod(0o640)
    refresh(lesson)
    body = ending.join(["", "```cuda", "int main() { return 0; }", "```", "", ""])
    assert page.read_bytes() == head + body.encode(encoding) + tail
    assert page.stat().st_mode & 0o777 == 0o640


def test_no_page_is_written_while_any_has_a_fault(lesson):
    sound = lesson.write("a.md", region("grid"))
    lesson.write("b.md", "# B\n" + region("gird"))
    lesson.write("c.md", "<!-- evidence: grid -->")
    outcome = lesson.run("docs")
    assert outcome.status == 2
    assert "b.md:2" in outcome.stderr
    assert "c.md:1" in outcome.stderr
    assert sound.read_text() == region("grid")


def test_pages_are_the_projects_own_markdown_unless_globs_name_them(lesson):
    for folder in ("docs", ".hidden", "node_modules/x", "env/lib", "inner"):
        lesson.write(f"{folder}/page.md", region("grid"))
    lesson.write("env/pyvenv.cfg", "")
    lesson.write("inner/harness.toml", "")
    assert refresh(lesson) == ["docs/page.md"]
    lesson.write("other.md", region("grid"))
    lesson.replace("harness.toml", "toolkits =", 'pages = ".hidden/*.md"\ntoolkits =')
    assert refresh(lesson) == [".hidden/page.md"]


@pytest.mark.parametrize(
    "header", ["// evidence: stamp\n// end evidence", "/*\n * evidence: stamp\n * end evidence\n */"]
)
def test_a_header_stamp_keeps_the_evidence_fresh_and_its_height(lesson, header):
    source = lesson.write("sum.cu", f"{header}\nint main() {{}}\n")
    refresh(lesson)
    unrecorded = source.read_text()
    assert "No run is recorded" in unrecorded
    store(lesson, "sum", runs=[["done"]], driver="580 */ \n \\")
    assert refresh(lesson) == ["sum.cu"]
    assert refresh(lesson) == []
    stamped = source.read_text()
    assert "Verified on 2026-03-04: Tesla T4 (compute capability 7.5)" in stamped
    assert "Transcript: evidence/sum/t4/cuda-13.0/transcript.txt" in stamped
    assert "Stale" not in shown(lesson, "grid")
    lesson.replace("sum.cu", "main()", "main(int)")
    refresh(lesson)
    assert "STALE" in source.read_text()
    assert source.read_text().count("\n") == stamped.count("\n") == unrecorded.count("\n")


def test_the_stamp_of_a_script_keeps_its_evidence_fresh(script):
    source = script.write("say.sh", "# evidence: stamp\n# end evidence\necho hello\n")
    script.run("record")
    assert refresh(script) == ["README.md", "say.sh"]
    assert "# Verified on" in source.read_text()
    assert script.run("docs", "--check", "--strict").status == 0


def test_a_page_that_its_own_case_reads_is_refused(lesson):
    lesson.write("README.md", region("transcript"))
    lesson.replace("harness.toml", "profile.metrics", 'data = "README.md"\nprofile.metrics')
    store(lesson, "sum", runs=[["done"]])
    with pytest.raises(UsageError, match="reads this page"):
        refresh(lesson)


def test_the_lessons_pages_are_current_until_a_lesson_changes(tmp_path):
    for name in ("cuda", "evidence"):
        shutil.copytree(REPOSITORY / name, tmp_path / name)
    shutil.copy(REPOSITORY / "harness.toml", tmp_path)
    current = cuda_evidence("docs", "--check", "--strict", "--json", "-", cwd=tmp_path)
    assert current.status == 0, current
    assert len(current.json["pages"]) == len(list(tmp_path.glob("cuda/*/case.toml")))
    with (tmp_path / "cuda/transpose/transpose.cu").open("a") as source:
        source.write("int added;\n")
    assert cuda_evidence("docs", "--check", cwd=tmp_path).status == 1
