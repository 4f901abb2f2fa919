"""The manual's examples are run, its links lead somewhere, and it leaves out no command."""

import argparse
import doctest
import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import cache
from typing import get_args
from urllib.parse import unquote, urlsplit

import pytest
from jsonschema import Draft7Validator
from markdown_it import MarkdownIt

from harness.cli.main import COMMANDS, run_command
from harness.model.settings import RuleName
from harness.project.json_schema import project_schema
from harness.project.load import load_project
from tests.projects import REPOSITORY, Project, environment
from tests.readers.test_notebook import notebook
from tests.repositories import git

README = REPOSITORY / "README.md"
WALKTHROUGHS = [REPOSITORY / f"docs/walkthrough-{name}.md" for name in ("course", "pull-request", "cuda-13")]
MANUAL = [README, *sorted(REPOSITORY.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(REPOSITORY.glob("cuda/**/README.md"))]
MODULES = {name: importlib.import_module(f"harness.cli.{module}") for name, (module, _) in COMMANDS.items()}
NOXFILE = "import harness\n\nharness.register_sessions()\n"
# An example that matches is parsed and not run; each of these has tests of its own, on the real parts.
ONLY_PARSED = {
    "another machine": r"--on\b",
    "a container engine": r"--runner (?!host)| doctor",
    "the network, or the user's cache": r"toolkit (?!list)",
    "a compiler's output": r"--between|--kernel| fix",
    "a history with a project file": r"against| bisect ",
    "this repository": r"nox -s (check|full|bench)| grade ",
}


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(*languages, pages=MANUAL):
    """Each with its place."""
    return [
        (f"{page.relative_to(REPOSITORY)}:{token.map[0] + 1}", token.content)
        for page in pages
        for token in tokens(page)
        if token.type == "fence" and token.info in languages
    ]


def examples(*languages):
    return [pytest.param(text, id=place) for place, text in blocks(*languages)]


def command_lines(pages=PAGES):
    """From shell blocks and from --help, less comments, descriptions, variables and redirections."""
    written = [text.replace("\\\n", "") for _, text in blocks("sh", "sh gpu", "console", pages=pages)]
    lines = [line for text in written for line in text.splitlines()]
    lines += [re.split(" {2,}", line)[0] for module in MODULES.values() for line in module.EXAMPLES]
    found = (re.match(r"(?:\$ )?(?:[A-Z_]+=\S+ )*((?:cuda-evidence|nox) .*?)(?: +[#>|].*)?$", line) for line in lines)
    return sorted({shlex.join(shlex.split(match[1])) for match in found if match})


def parser_of(command):
    parser = argparse.ArgumentParser(prog=command, add_help=False, allow_abbrev=False)
    MODULES[command].configure(parser)
    parser.add_argument("--debug", action="store_true")
    return parser


@pytest.fixture(scope="module", autouse=True)
def no_engine(tmp_path_factory):
    """The examples name no runner, and must not reach an engine that the machine happens to have."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DOCKER_HOST", "CONTAINER_HOST"):
            patch.setenv(name, f"unix://{tmp_path_factory.getbasetemp()}/no-engine.sock")
        yield


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A project that needs no compiler or GPU, with every file that an example names."""
    project = Project(tmp_path_factory.mktemp("manual"))
    project.write(
        "harness.toml",
        """
        targets = ["t4", "h100"]
        defaults = { command = ["echo", "transpose, padded 0.19 ms"], gpu = false, samples = 1 }
        case.transpose.values.padded = "transpose, padded"
        case.matmul = {}
        """,
    )
    project.write("noxfile.py", NOXFILE)
    for name in ("a.txt", "b.txt", "old/1.txt", "new/1.txt"):
        project.write(name, "sum 42\n")
    for name in ("profile.csv", "before.csv", "after.csv"):
        shutil.copy(REPOSITORY / "tests/recorded/ncu/small_raw.csv", project.root / name)
    shutil.copy(REPOSITORY / "tests/recorded/ncu/small.ncu-rep", project.root / "run.ncu-rep")
    project.write("memcheck.log", "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n")
    for name in ("lessons/one.cu", "tools/a.cu"):
        project.write(name, "int main() { return 0; }\n")
    for step in ("record", "pack -o lessons.bundle", "verify --results results.json"):
        assert project.run(*step.split()).status == 0
    for name in ("t4.json", "h100.json"):
        shutil.copy(project.root / "results.json", project.root / name)
    git(project.root, "init")
    git(project.root, "add", "evidence")
    for _ in range(4):
        git(project.root, "commit", "--allow-empty", "-m", "Record")
    return project.root


@pytest.fixture
def checkout(recorded, tmp_path, monkeypatch):
    root = shutil.copytree(recorded, tmp_path / "checkout")
    monkeypatch.chdir(root)
    for name in ("GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY"):
        monkeypatch.delenv(name, raising=False)
    return root


@cache
def nox_sessions():
    listing = subprocess.run([sys.executable, "-m", "nox", "--list"], cwd=REPOSITORY, capture_output=True, text=True)
    return re.findall(r"^[*-] (\S+)", listing.stdout, re.MULTILINE)


@pytest.mark.parametrize("line", command_lines())
def test_a_command_line_parses(line):
    program, command, *words = shlex.split(line)
    if program == "nox":
        assert command == "-s"
        assert words[0] in nox_sessions()
        command, words = words[0].partition("-")[0], words[2:]
        if command not in COMMANDS:
            return
    elif command in ("--help", "--version") or "--help" in words:
        assert run_command([command, *words]) == 0
        return
    parser_of(command).parse_intermixed_args(words)


def runnable_lines():
    """The walk-throughs' commands need their own files, and have a test of their own."""
    lines = command_lines([page for page in PAGES if page not in WALKTHROUGHS])
    return [line for line in lines if not re.search("|".join(ONLY_PARSED.values()), line)]


@pytest.mark.parametrize("line", runnable_lines())
def test_a_command_line_runs(line, checkout):
    program, *words = shlex.split(line)
    words = [name for word in words for name in (list(map(str, checkout.glob(word))) if "/*" in word else [word])]
    if words[0] == "init":
        for name in ("harness.toml", "noxfile.py"):
            (checkout / name).unlink()
        if {"--update", "--check"} & set(words):
            assert run_command(["init"]) == 0
    if program == "nox":
        assert subprocess.run([sys.executable, "-m", "nox", *words], env=environment()).returncode == 0
    else:
        assert run_command(words) == 0


@pytest.fixture
def shell(project, tmp_path):
    """Runs a line in the project as a reader would type it, with this checkout's cuda-evidence."""
    programs = Project(tmp_path / "bin")
    for name, module in (("cuda-evidence", "harness"), ("nox", "nox")):
        programs.write(name, f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m {module} "$@"\n').chmod(0o755)
    identity = programs.write("gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
    env = environment({"PATH": f"{programs.root}:{os.environ['PATH']}", "GIT_CONFIG_GLOBAL": str(identity)})
    return lambda line: subprocess.run(
        ["sh", "-c", line], cwd=project.root, env=env, capture_output=True, encoding="utf-8"
    )


def replay(block, shell):
    """Checks the output shown for each command of a console block. Returns the exit statuses that it does not show."""
    statuses = []
    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        if line == "echo $?":
            assert statuses.pop() == int(shown)
            continue
        done = shell(line)
        matches = doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS)
        assert matches, f"`{line}` now prints:\n{done.stdout}\nand on standard error:\n{done.stderr}"
        statuses.append(done.returncode)
    return statuses


def test_the_readmes_failure_is_what_the_terminal_prints(project, shell):
    for folder in ("cuda", "evidence/transpose"):
        shutil.copytree(REPOSITORY / folder, project.root / folder)
    shutil.copy(REPOSITORY / "harness.toml", project.root)
    project.write("noxfile.py", NOXFILE)
    project.replace("cuda/transpose/transpose.cu", "[kTile + Padding]", "[kTile]")
    [(_, failure)] = blocks("console", pages=[README])
    assert replay(failure, shell) == [1]


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=lambda page: page.stem)
def test_a_walkthrough_goes_as_it_says(page, project, shell):
    """A file or a diff has the file's name after its language. Commands that need a GPU are only parsed."""
    for block in (token for token in tokens(page) if token.type == "fence"):
        lines = block.content.splitlines(keepends=True)
        match block.info.split():
            case ["cuda" | "toml" | "markdown", name]:
                project.write(name, block.content)
            case ["diff", name]:
                old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
                project.replace(name, old, new)
            case ["console"]:
                assert not any(replay(block.content, shell)), block.content
            case ["sh"]:
                done = shell(f"set -e\n{block.content}")
                assert done.returncode == 0, done.stdout + done.stderr
            case other:
                assert other == ["sh", "gpu"], f"nothing checks a block of {block.info!r}"


@pytest.mark.parametrize("text", examples("python"))
def test_a_python_example_runs(text, checkout):
    (checkout / "example.py").write_text(text, encoding="utf-8")
    assert subprocess.run([sys.executable, "example.py"], env=environment()).returncode == 0


@pytest.mark.parametrize(
    "line",
    [
        *("verify", "regenerate", "release", "report", "list", "list --stale", "diff", "prune", "docs", "toolkit list"),
        *("history transpose padded", "rename matmul gemm", "import matmul a.txt --force", "init --check"),
        *("compare --baseline a.txt --candidate b.txt", "read profile.csv", "read memcheck.log"),
    ],
)
def test_the_reference_has_each_key_that_a_command_writes(line, checkout):
    project = Project(checkout)
    project.replace("harness.toml", "targets =", 'exclude = ["lessons", "tools"]\ntargets =')
    document = project.run(*line.split(), "--json", "-").json
    cell = next(iter(document.get("cells", ())), {})
    sections = re.split(r"\n(?=\S)", project.run("reference", "json").stdout)
    own = [text for text in sections if line.split()[0] in re.findall(r"\w+", text.partition("\n")[0])]
    assert {*document, *cell} - {"format", *re.findall(r"\w+", "\n".join(own))} == set()


def completed(fragment):
    """A whole project file, of an example that may show only some keys of a case."""
    if tomllib.loads(fragment).keys().isdisjoint(project_schema()["properties"]):
        fragment = f"[case.example]\n{fragment}"
    cases = tomllib.loads(fragment).get("case", {}).values()
    runs_nothing = any(case.keys().isdisjoint(["sources", "build", "notebook", "command"]) for case in cases)
    return 'defaults.sources = ["example.cu"]\n' * runs_nothing + fragment


@pytest.mark.parametrize("text", examples("toml"))
def test_a_toml_example_loads_and_suits_the_schema(text, project):
    text = completed(text)
    document = tomllib.loads(text)
    patterns = [*document.get("include", ())]
    patterns += [name for case in document.get("case", {}).values() for name in case.get("sources", ())]
    for pattern in patterns:
        project.write(re.sub(r"\*+", "any", pattern), "")
    for cells in filter(None, (case.get("notebook") for case in document.get("case", {}).values())):
        project.write(cells["file"], notebook(f"%%writefile {cells['program']}.cu"))
    project.write("harness.toml", text)
    load_project(project.root)
    Draft7Validator(project_schema()).validate(document)


def test_the_examples_of_markers_work_together(checkout):
    for index, (_, text) in enumerate(blocks("markdown", pages=[REPOSITORY / "docs/pages.md"])):
        (checkout / f"page{index}.md").write_text(text, encoding="utf-8")
    snippet, stamp = (text for _, text in blocks("cuda", pages=[REPOSITORY / "docs/pages.md"]))
    (checkout / "transpose.cu").write_text(stamp + snippet, encoding="utf-8")
    Project(checkout).replace("harness.toml", "case.matmul = {}", "pages = ['*.md', '*.cu']")
    assert run_command(["docs"]) == 0
    assert "padded 0.19 ms" in (checkout / "page0.md").read_text("utf-8")
    assert "float tile[32][33]" in (checkout / "page1.md").read_text("utf-8")
    assert "// Verified on" in (checkout / "transpose.cu").read_text("utf-8")


def anchors(page):
    """As GitHub makes them of headings."""
    found = tokens(page)
    titles = (found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def link_targets(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    links = [urlsplit(link) for child in inline if (link := child.attrGet("href") or child.attrGet("src"))]
    return {link: page.parent / unquote(link.path) if link.path else page for link in links if not link.scheme}


@pytest.mark.parametrize(
    "page", sorted({*PAGES, *REPOSITORY.glob("*.md")}), ids=lambda page: str(page.relative_to(REPOSITORY))
)
def test_relative_links_lead_somewhere(page):
    broken = [
        link.geturl()
        for link, target in link_targets(page).items()
        if not target.exists() or (link.fragment and target.suffix == ".md" and link.fragment not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {README, *link_targets(README).values()} == set()


def test_the_pages_that_the_source_names_exist():
    sources = [path for suffix in ("py", "toml") for path in REPOSITORY.glob(f"harness/**/*.{suffix}")]
    named = {name for path in sources for name in re.findall(r"\bdocs/[\w-]+\.md", path.read_text("utf-8"))}
    assert named
    assert [name for name in named if not (REPOSITORY / name).exists()] == []


@cache
def words_in_code():
    every = [each for page in MANUAL for token in tokens(page) for each in (token, *(token.children or ()))]
    return {
        word for each in every if each.type in ("fence", "code_inline") for word in re.findall(r"[\w-]+", each.content)
    }


def test_every_command_is_mentioned():
    assert COMMANDS.keys() - words_in_code() == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_explains_itself(command):
    """The manual leaves flags to --help."""
    flags = [action for action in parser_of(command)._actions if action.option_strings]
    assert [action.dest for action in flags if not action.help] == ["debug"]


def test_every_rule_of_the_review_is_mentioned():
    assert set(get_args(RuleName)) - words_in_code() == set()
