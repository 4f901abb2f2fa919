"""Where no toolkit exists, the commands that need none still work. The platforms are pretended, on Linux."""

import shutil
import subprocess
import sys

import pytest

from tests.projects import REPOSITORY, Outcome, environment

# The standard library, filelock and platformdirs are loaded first, since they would believe the pretence.
PRETENCE = """
import asyncio, ctypes, os, platform, shutil, subprocess, sys, tempfile, filelock, platformdirs
system, machine = sys.argv.pop(1), sys.argv.pop(1)
sys.platform = {"Windows": "win32"}.get(system, system.lower())
platform.system, platform.machine = lambda: system, lambda: machine
if system == "Windows":
    sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "resource", "termios"]))
    del os.uname, os.getuid, os.geteuid, os.killpg, os.sched_getaffinity
from harness.cli.main import main
main()
"""


@pytest.fixture(
    params=[
        pytest.param(("Windows", "AMD64"), id="windows"),
        pytest.param(("Darwin", "arm64"), id="macos", marks=pytest.mark.full),
        pytest.param(("Linux", "riscv64"), id="risc-v", marks=pytest.mark.full),
    ]
)
def run(request, project):
    shutil.copytree(REPOSITORY / "tests/frozen/format-1/script", project.root, dirs_exist_ok=True)
    project.write("empty.cu", "int main() {}")
    project.replace("harness.toml", "[case.sum]", '[case.empty]\nsources = ["empty.cu"]\n[case.sum]')

    def run(*args):
        argv = [sys.executable, "-c", PRETENCE, *request.param, *args]
        return Outcome(subprocess.run(argv, cwd=project.root, env=environment(), capture_output=True, encoding="utf-8"))

    return run


def test_what_needs_no_toolkit_works(run, project):
    transcript = "evidence/sum/none/none/transcript.txt"
    assert run("compare", "--baseline", transcript, "--candidate", transcript, "--json", "-").json["verdict"] == "same"
    assert run("read", REPOSITORY / "tests/recorded/ncu/small_raw.csv", "--json", "-").json["kernels"]
    assert run("report", "--html", "report.html").status == 0
    assert "it adds up" in (project.root / "report.html").read_text(encoding="utf-8")
    assert run("accept", "--results", "results.json").status == 0


def test_the_rest_says_why_it_cannot(run):
    assert "WSL 2" in run("doctor").text
    for args in (["verify", "empty"], ["pack", "empty", "-o", "bundle"], ["toolkit", "install", "13.0"]):
        outcome = run(*args)
        assert outcome.status == 3
        assert "WSL 2" in outcome.text
