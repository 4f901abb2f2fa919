"""A recording that is stopped keeps every finished cell, and `--resume` runs only the rest."""

import json
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time

import pytest

from tests.engines import eventually
from tests.projects import Project, environment
from tests.repositories import commit, git

CASES = [f"day{number:02}" for number in range(20)]
# Each run leaves its name in a log outside the project. The case named in $HANG never ends.
SCRIPT = 'echo $1 >> "$LOG"; [ "$HANG" != $1 ] || sleep 600; sleep 0.03; echo $1 is $WORD\n'


class Course:
    def __init__(self, project, tmp_path, cases=CASES, samples=1):
        self.project, self.log, self.results = project, tmp_path / "log", tmp_path / "results.json"
        self.env = {"LOG": str(self.log), "WORD": "right"}
        project.write("lesson.sh", SCRIPT)
        defaults = f'[defaults]\ngpu = false\nsamples = {samples}\npass_env = ["LOG", "HANG", "WORD"]\n'
        project.write(
            "harness.toml", defaults + "".join(f'[case.{n}]\ncommand = ["sh", "lesson.sh", "{n}"]\n' for n in cases)
        )

    def started(self):
        return list(dict.fromkeys(self.log.read_text().split())) if self.log.exists() else []

    def stored(self):
        return sorted({name.partition("/")[0] for name in self.project.evidence()})

    def stop(self, *args, at, sign=signal.SIGKILL, after=0.0, hang=True):
        self.log.unlink(missing_ok=True)
        argv, env = [sys.executable, "-m", "harness", *args, "--jobs=1"], self.env | {"HANG": at if hang else ""}
        process = subprocess.Popen(argv, cwd=self.project.root, env=environment(env), stderr=subprocess.PIPE, text=True)
        assert eventually(lambda: at in self.started())
        time.sleep(after)
        process.send_signal(sign)
        return process.communicate()[1]

    def run(self, *args, status=0):
        """The cases that the command ran."""
        self.log.unlink(missing_ok=True)
        assert (outcome := self.project.run(*args, env=self.env)).status == status, outcome
        return sorted(self.started())

    def verdicts(self, *args):
        outcome = self.project.run(*args, "--results", self.results, "--json=-")
        return outcome.status, [cell["verdict"] for cell in outcome.json["cells"]]


@pytest.fixture
def short(project, tmp_path):
    return Course(project, tmp_path, CASES[:3])


@pytest.mark.parametrize(
    ("seed", "samples"),
    [(0, 1), (1, 1), (2, 1), *(pytest.param(n, 1 + 4 * (n % 2), marks=pytest.mark.full) for n in range(3, 11))],
)
def test_a_kill_at_a_seeded_moment_loses_at_most_the_running_cell(project, tmp_path, seed, samples):
    course, moments = Course(project, tmp_path, samples=samples), random.Random(seed)
    sign = moments.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
    at, after = moments.choice(CASES[1:12]), moments.uniform(0, 0.06 * samples)
    course.stop("record", "--results", course.results, at=at, sign=sign, after=after, hang=False)
    started, stored = course.started(), course.stored()
    assert stored in (started, started[:-1])
    assert len(stored) < len(CASES)
    assert course.run("record", "--resume") == CASES[len(stored) :]
    assert course.run("verify") == CASES
    assert course.run("record", "--resume") == []


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGINT])
def test_the_results_file_of_a_stopped_check_has_what_finished_and_is_never_green(short, sign):
    short.stop("verify", "--results", short.results, at="day02", sign=sign)
    if sign == signal.SIGINT:
        assert json.loads(short.results.read_text())["kind"] == "cuda-evidence results"
    assert short.verdicts("accept") == (3, ["new", "new", "incomplete"])
    assert short.stored() == CASES[:2]


def test_a_line_that_was_cut_costs_only_its_cell(short):
    short.stop("record", "--results", short.results, at="day02")
    short.results.write_bytes(short.results.read_bytes()[:-40])
    assert short.verdicts("report") == (3, ["new", "incomplete", "incomplete"])


def test_a_fresh_clone_goes_on_from_the_results_file_and_hands_back_every_cell(short):
    short.stop("record", "--results", short.results, at="day02")
    shutil.rmtree(short.project.root / "evidence")
    assert short.run("record", "--resume", "--results", short.results) == ["day02"]
    assert short.stored() == CASES[:3]
    shutil.rmtree(short.project.root / "evidence")
    assert short.verdicts("accept") == (0, ["new"] * 3)


def test_resuming_runs_what_is_stale_or_short_of_samples_again(short):
    short.run("record", "--results", short.results)
    short.project.replace("harness.toml", '"day00"]', '"day00", "again"]')
    short.project.replace("harness.toml", '"day01"]', '"day01"]\nsamples = 2')
    assert short.run("record", "--resume", "--results", short.results) == CASES[:2]
    assert short.verdicts("accept")[0] == 0


def test_a_bundle_goes_on_from_its_results_file(short, tmp_path):
    bundle = tmp_path / "course.bundle"
    short.run("pack", "--output", bundle)
    record = ("record", "--bundle", bundle, "--results", short.results)
    short.stop(*record, at="day01")
    assert short.run(*record, "--resume") == CASES[1:3]
    assert short.verdicts("accept") == (0, ["new"] * 3)


def test_a_stopped_regenerate_keeps_what_held_and_leaves_what_changed_for_accept(short):
    short.run("record")
    short.project.replace("lesson.sh", "echo $1 is", "[ $1 = day01 ] && WORD=other; echo $1 is")
    said = short.stop("regenerate", at="day02", sign=signal.SIGINT)
    assert "stored 1 cell before stopping" in said
    assert [cell["case"] for cell in short.project.run("list", "--stale", "--json=-").json["cells"]] == CASES[1:3]
    short.run("accept", "day01")
    assert b"day01 is other" in short.project.evidence()["day01/none/none/transcript.txt"]


@pytest.mark.parametrize("command", ["verify", "regenerate"])
def test_resuming_does_not_accept_what_another_command_found_changed(short, command):
    short.run("record")
    before = short.project.evidence()
    short.project.replace("lesson.sh", "is $WORD", "is other")
    short.run(command, "--results", short.results, status=1)
    assert short.run("record", "--resume", "--results", short.results, status=2) == []
    assert short.project.evidence() == before


def test_a_file_that_is_not_results_is_not_overwritten_by_resuming(short):
    short.results.write_text("my notes")
    assert short.run("record", "--resume", "--results", short.results, status=2) == []
    assert short.results.read_text() == "my notes"


@pytest.mark.parametrize("outputs", ['outputs = ["numbers"]', ""])
def test_a_full_working_disk_is_incomplete_and_stores_nothing(project, small_disk, outputs):
    case = (
        f'[case.fill]\ncommand = ["sh", "-c", "seq 700000 > numbers; echo done"]\ngpu = false\nsamples = 1\n{outputs}'
    )
    home = project if outputs else Project(small_disk / "project")
    home.write("harness.toml", case)
    env = {"CUDA_EVIDENCE_CACHE": str(small_disk)} if outputs else None
    outcome = home.run("record" if outputs else "verify", env=env)
    assert outcome.status == 3, outcome
    assert "the disk that the program writes to is full" in outcome.text
    assert home.evidence() == {}


@pytest.mark.parametrize("remedy", ["printed", "record", "checkout and record"])
def test_the_remedies_for_a_merge_conflict_work(project, remedy):
    def record(old, new):
        project.replace("lines.txt", old, new)
        assert project.run("record").status == 0
        commit(project.root)

    project.write("harness.toml", '[case.t]\ncommand = ["cat", "lines.txt"]\ngpu = false\nsamples = 1\n')
    project.write("lines.txt", "".join(f"line {number}.\n" for number in range(30)))
    record("line 0.", "first")
    git(project.root, "checkout", "-b", "other")
    record("line 2.", "two")
    git(project.root, "checkout", "-")
    record("line 28.", "many")
    ours = project.evidence()
    with pytest.raises(subprocess.CalledProcessError):
        git(project.root, "merge", "other")
    refused = project.run("verify")
    assert refused.status == 2, refused
    if remedy == "printed":
        git(project.root, *shlex.split(refused.stderr.partition("run: git ")[2]))
        assert project.evidence() == ours
        assert project.run("verify").status == 1
    if remedy == "checkout and record":
        git(project.root, "checkout", "--ours", "evidence")
    assert project.run("record").status == 0
    assert project.run("verify", "--strict").status == 0
