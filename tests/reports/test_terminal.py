import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from harness.model.results import Finding
from harness.model.verdicts import Stage, Verdict
from harness.reports.terminal import render
from tests.projects import environment
from tests.reports.cells import results, with_verdicts


@pytest.mark.parametrize(
    ("verdict", "command"),
    [("failed", "verify"), ("changed", "diff"), ("drift", "accept"), ("new", "record"), ("incomplete", "doctor")],
)
def test_each_problem_has_its_next_command(verdict, command):
    assert f"cuda-evidence {command}" in render(results(with_verdicts(run=verdict)))


def test_the_gravest_comes_last_before_the_summary():
    lines = render(results(with_verdicts("a", run="failed"), with_verdicts("b", run="drift"))).split("\n")
    assert [line.split()[0] for line in lines if line[:1].isupper()] == ["DRIFT", "FAILED"]
    assert lines[-1] == "2 cells: 1 failed, 1 drift"


def test_many_changes_do_not_crowd_out_the_failure():
    result = with_verdicts(inspect="changed", profile="failed")
    result.findings[:0] = [Finding(stage=Stage.INSPECT, verdict=Verdict.CHANGED, message=f"k{n}") for n in range(30)]
    text = render(results(result))
    assert "profile was failed" in text
    assert "20 more; --verbose" in text


def on_a_terminal(project, env):
    ours, theirs = pty.openpty()
    argv = [sys.executable, "-m", "harness", "verify"]
    env = environment({"TERM": "xterm", "NO_COLOR": "", **env})
    with subprocess.Popen(argv, cwd=project.root, env=env, stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        seen = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                seen += chunk
    os.close(ours)
    return seen.decode()


def test_colour_is_only_for_a_terminal_that_wants_it(project):
    project.write("harness.toml", '[case.demo]\ncommand = ["false"]\ngpu = false\n')
    assert "\x1b[1;31mFAILED" in on_a_terminal(project, {})
    plain = on_a_terminal(project, {"NO_COLOR": "1"})
    assert "FAILED  demo" in plain
    assert "31m" not in plain
    assert "\x1b" not in project.run("verify").text
