"""Most tests run the command in a fork that has every module loaded. Here each command also starts as a user's does."""

import shutil

import pytest

from harness.cli.main import COMMANDS
from tests.projects import REPOSITORY, Project, cuda_evidence
from tests.repositories import commit

CASE = '[case.sum]\ncommand = ["cat", "sum.txt"]\ngpu = false\nsamples = 1\nvalues.sum = "sum"\n'
# A line for each command, its exit status, and some of what it prints.
STARTS = {
    "verify": ("", 1, "CHANGED  sum"),
    "record": ("", 0, "NEW  sum"),
    "regenerate": ("", 1, "not stored: more than times and rates differ"),
    "diff": ("", 0, "sum.txt changed"),
    "accept": ("", 0, "NEW  sum"),
    "bisect": ("sum --good HEAD~1", 0, "Print 43"),
    "grade": ("sum sum.txt --runner host", 0, "sum.txt       -         yes"),
    "list": ("", 0, "1 cell"),
    "doctor": ("", 0, "no Docker engine"),
    "prune": ("", 0, "all evidence belongs to a case"),
    "rename": ("sum total", 0, "renamed sum to total"),
    "pack": ("-o sum.bundle", 0, "wrote sum.bundle"),
    "compare": ("--baseline sum.txt --candidate sum.txt", 0, "SAME"),
    "read": ("profile.csv", 0, "launch__grid_size"),
    "init": ("--update", 0, "no case to add"),
    "import": ("sum sum.txt --force", 0, "IMPORTED  sum"),
    "release": ("", 1, "CHANGED"),
    "fix": ("", 3, "no case is compiled"),
    "report": ("--html report.html", 0, "1 recorded"),
    "docs": ("", 0, "refreshed README.md"),
    "history": ("sum sum", 0, "sum of sum"),
    "export": ("", 0, "sum,,,run,value,sum,,,0,42.0"),
    "schema": ("", 0, '"title": "harness.toml"'),
    "reference": ("keys", 0, "case.NAME.sources"),
    "toolkit": ("list", 0, "13.0.88"),
    # With a real request, tests/pipeline/remote starts it.
    "serve": ("--folder .", 2, "cannot read request"),
}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The baseline has 42. The last commit prints 43, and a verify has seen that."""
    project = Project(tmp_path_factory.mktemp("changed"))
    project.write("harness.toml", CASE)
    project.write("sum.txt", "sum 42\n")
    project.write("README.md", "<!-- evidence: transcript -->\n<!-- end evidence -->\n")
    shutil.copy(REPOSITORY / "tests/recorded/ncu/small_raw.csv", project.root / "profile.csv")
    assert project.run("record").status == 0
    commit(project.root)
    project.write("sum.txt", "sum 43\n")
    commit(project.root, "Print 43")
    assert project.run("verify").status == 1
    return project.root


def test_every_command_has_a_start():
    assert STARTS.keys() == COMMANDS.keys()


@pytest.mark.parametrize("command", STARTS)
def test_a_command_does_its_work_in_a_new_python(changed, tmp_path, command):
    words, status, printed = STARTS[command]
    env = dict.fromkeys(["DOCKER_HOST", "CONTAINER_HOST"], f"unix://{tmp_path}/no-engine.sock")
    root = shutil.copytree(changed, tmp_path / "project")
    outcome = cuda_evidence(command, *words.split(), cwd=root, env=env, new_python=True)
    assert (outcome.status, printed in outcome.text) == (status, True), outcome


@pytest.mark.parametrize("command", COMMANDS)
def test_a_new_python_refuses_an_unknown_flag_as_a_fork_does(tmp_path, command):
    new, fork = (cuda_evidence(command, "--unknown", cwd=tmp_path, new_python=choice) for choice in (True, False))
    assert (new.status, new.stdout, new.stderr) == (fork.status, fork.stdout, fork.stderr)
    assert new.status == 2


def test_a_fork_leaves_nothing_to_the_next(project):
    project.write(
        "harness.toml", '[case.a]\ncommand = ["sh", "-c", "echo word $WORD"]\npass_env = ["WORD"]\ngpu = false'
    )
    # Twice, to reach both servers.
    for _ in range(2):
        assert "debug: " in project.run("record", "--debug", env={"WORD": "first"}).stderr
    assert b"word first" in project.evidence()["a/none/none/transcript.txt"]
    for _ in range(2):
        assert "debug: " not in project.run("record").stderr
        assert b"first" not in project.evidence()["a/none/none/transcript.txt"]


def test_a_setting_that_python_reads_as_it_starts_gets_a_new_python():
    assert "import time:" in cuda_evidence("--version", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
