"""The example workflow: linted, and its `run` steps executed as a runner would. Its `uses` steps are not."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from harness.machine.packages import conda
from harness.machine.packages.install import install
from harness.progress import Progress
from tests.projects import REPOSITORY
from tests.repositories import commit

WORKFLOW = REPOSITORY / "examples" / "github-actions.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
PROGRAM = "__global__ void k() {}\nint main() { k<<<1, 1>>>(); return %s(); }\n"


class Runner:
    def __init__(self, project, temp, **variables):
        self.project, self.paths = project, temp / "path"
        self.paths.write_text(f"{Path(sys.executable).parent}\n")
        files = {"RUNNER_TEMP": temp, "GITHUB_PATH": self.paths, "GITHUB_OUTPUT": temp / "output"}
        self.env = {**os.environ, **{name: str(value) for name, value in (files | variables).items()}}
        # A job that installs its own copy must use that one.
        self.env["PYTHONPATH"] = "" if "CUDA_EVIDENCE_SOURCE" in variables else str(REPOSITORY)

    def run(self, job, name):
        [step] = [step for step in JOBS[job]["steps"] if step.get("name") == name]
        shell = ["bash", "-eo", "pipefail"] if step.get("shell") == "bash" else ["bash", "-e"]
        path = ":".join([*reversed(self.paths.read_text().splitlines()), self.env["PATH"]])
        env = self.env | {"PATH": path}
        return subprocess.run(
            [*shell, "-c", step["run"]], cwd=self.project.root, env=env, capture_output=True, text=True
        )


def adopt(project, call):
    project.write("a.cu", PROGRAM % call)
    assert project.run("init").status == 0
    project.replace("harness.toml", '"t4", "h100"', '"t4"')


def test_a_break_turns_the_build_job_red(project, tmp_path):
    adopt(project, "cudaThreadSynchronize")
    assert Runner(project, tmp_path).run("build", "Build with every toolkit").returncode == 1
    assert "Broke in 13.0" in (project.root / "release.txt").read_text()


def test_the_gate_fails_on_a_new_warning_and_the_evidence_is_checked(project, tmp_path):
    adopt(project, "cudaDeviceSynchronize")
    project.replace("harness.toml", '"12.6", ', "")
    runner = Runner(project, tmp_path, GITHUB_STEP_SUMMARY=tmp_path / "summary")
    assert project.run("record", "--build-only", "--runner=host").status == 0
    assert runner.run("build", "Check the evidence and the pages").returncode == 0
    commit(project.root)
    project.replace("a.cu", "k() {}", "k() { int idle; }")
    commit(project.root)
    assert runner.run("build", "Fail on what the pull request made worse").returncode == 1
    assert "new warning" in (tmp_path / "summary").read_text(encoding="utf-8")
    assert runner.run("build", "Check the evidence and the pages").returncode == 1
    runner.env["APPROVED"] = "yes"
    assert runner.run("build", "Fail on what the pull request made worse").returncode == 0
    assert "approved: new warning" in (tmp_path / "summary").read_text(encoding="utf-8")


def test_a_stale_lesson_turns_the_job_red_and_a_wrong_one_the_gpu_job(project, tmp_path):
    project.write("harness.toml", 'case.a = { command = ["cat", "sum.txt"], gpu = false, samples = 1 }')
    project.write("sum.txt", "sum 42\n")
    assert project.run("record").status == 0
    project.write("sum.txt", "sum 41\n")
    runner = Runner(project, tmp_path, TARGET="t4")
    assert runner.run("build", "Check the evidence and the pages").returncode == 3
    assert runner.run("gpu", "Run on the GPU").returncode == 1


def test_the_job_that_forks_run_reads_no_repository_variable():
    assert "vars." not in json.dumps([JOBS["build"], yaml.safe_load(WORKFLOW.read_text())["env"]])


def test_an_unset_source_stops_the_job_before_pip_guesses(project, tmp_path):
    (tmp_path / "python").write_text("#!/bin/sh\n")
    (tmp_path / "python").chmod(0o755)
    runner = Runner(project, tmp_path, CUDA_EVIDENCE_SOURCE="")
    runner.paths.write_text(f"{tmp_path}\n")
    step = runner.run("build", "Install cuda-evidence")
    assert step.returncode != 0
    assert "set it at the top of this workflow" in step.stderr


@pytest.mark.full
def test_both_jobs_from_a_fresh_install(project, tmp_path):
    adopt(project, "cudaDeviceSynchronize")
    runner = Runner(project, tmp_path, CUDA_EVIDENCE_SOURCE=REPOSITORY, TARGET="t4", CUDA_VISIBLE_DEVICES="")
    for name in ("Install cuda-evidence", "Build with every toolkit"):
        step = runner.run("build", name)
        assert step.returncode == 0, step.stdout + step.stderr
    assert json.loads((project.root / "release.json").read_text())["grid"] == {"a": {"12.6": "built", "13.0": "built"}}
    assert (tmp_path / "output").read_text().startswith("digest=")
    # The GPU is hidden, and a job that was to use one must not pass without it.
    assert runner.run("gpu", "Run on the GPU").returncode == 3


@pytest.mark.full
def test_actionlint_accepts_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_EVIDENCE_CACHE", str(tmp_path))
    tools = install("actionlint", conda.solve(["actionlint", "shellcheck"]), Progress(), title="actionlint") / "bin"
    argv = [tools / "actionlint", f"-shellcheck={tools / 'shellcheck'}", WORKFLOW]
    linted = subprocess.run(argv, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
