"""Whatever a program, a compiler or a project file says stays text in every output."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.text import visible
from tests.projects import Project
from tests.reports.unruly import CLAIM, MARKUP, NAME, SHOWN, write_unruly

REPORTS = ("--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
CONTROL = re.compile("[\x00-\x08\x0b-\x1f]")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def read(project, name):
    text = (project.root / name).read_bytes().decode()
    assert not CONTROL.search(text)
    return text


def texts_of(project):
    html = Page(read(project, "r.html"))
    markdown = Page(MarkdownIt().enable("table").render(read(project, "r.md")))
    assert (html.tags.count("script"), html.tags.count("img")) == (1, 0)
    assert set(markdown.tags) <= {"h2", "h3", "p", "strong", "pre", "code", "table", "thead", "tbody", "tr", "th", "td"}
    junit = ElementTree.fromstring(read(project, "r.xml").encode())
    names = " ".join(test.get("name") for test in junit.iter("testcase"))
    return {"html": html.text, "markdown": markdown.text, "junit": "".join(junit.itertext()) + names}


@pytest.fixture(scope="module")
def unruly(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unruly"))
    write_unruly(project)
    return project


def test_a_programs_text_is_shown_as_it_is(unruly):
    outcome = unruly.run("verify", *REPORTS)
    assert outcome.status == 1
    assert not CONTROL.search(outcome.text)
    assert not re.search(r"^\s*::", outcome.text, re.MULTILINE)
    for output, text in (texts_of(unruly) | {"terminal": outcome.stdout}).items():
        assert [each for each in (*SHOWN, NAME, visible(CLAIM)) if each not in text] == [], output


@pytest.mark.parametrize("command", ["verify", "release"])
def test_githubs_runner_finds_no_command_but_ours(unruly, command):
    outcome = unruly.run(command, "--json", "-", env={"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(unruly.root)})
    assert len(outcome.json["cells"]) == 2
    lines = outcome.stderr.splitlines()
    ours = [line for line in lines if line.startswith("::error file=harness.toml,line=")]
    assert len(ours) == 2
    assert "%0A::error::boom%0A" in ours[0]
    assert [line for line in lines if line not in ours and (line.lstrip().startswith("::") or "##[" in line)] == []


@pytest.mark.compiler
def test_a_compilers_text_is_shown_as_it_is_and_annotated_at_its_line(project):
    project.write("harness.toml", 'toolkits = ["13.0"]\n[case.demo]\nsources = ["src/main.cu"]\ngpu = false\n')
    project.write("src/main.cu", f'\n// first\n#error "{" ".join(MARKUP)}"\n')
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.root.parent)}
    outcome = project.run("verify", "--runner", "host", *REPORTS, env=env)
    assert outcome.stdout.startswith("::error file=my project/src/main.cu,line=2,"), outcome
    for output, text in (texts_of(project) | {"terminal": outcome.stdout}).items():
        assert " ".join(MARKUP) in text, output
