"""Cases that a test can catch in the middle of their run."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.engines import eventually
from tests.projects import Outcome, environment

QUICK = '[case.quick]\ncommand = ["echo", "sum 42"]\ngpu = false\nsamples = 1\n'


def case(name, script, settings="gpu = false"):
    return f"[case.{name}]\ncommand = {json.dumps(['sh', '-c', script])}\nsamples = 1\ntimeout = 600\n{settings}\n"


def verdicts(outcome):
    return {cell["case"]: cell["verdict"] for cell in outcome.json["cells"]}


def reason(outcome, name):
    [cell] = (cell for cell in outcome.json["cells"] if cell["case"] == name)
    return cell["stages"]["run"]["reason"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Trap:
    """`first` ends, and then `held` hangs the first time that it runs."""

    def __init__(self, folder):
        self._pids, self._count = folder / "pids", folder / "count"
        # The pause takes it past the second for which a baseline's last run waits.
        self.cases = case("first", f"sleep 1.1; echo >> {self._count}")
        # This one lets the answer for `first` get home.
        hang = f"sleep 2; echo $$ $PPID > {self._pids}; exec sleep 600"
        self.cases += case("held", f"test -e {self._pids} || {{ {hang}; }}; cat")

    def wait(self):
        assert eventually(lambda: self._pids.exists() and self._pids.read_text().endswith("\n"), seconds=240)
        self.program, self.far_end = map(int, self._pids.read_text().split())

    @property
    def runs_of_first(self):
        return len(self._count.read_text())

    def has_ended(self):
        return eventually(lambda: not is_running(self.program) and not is_running(self.far_end))


@contextmanager
def started(project, *args, env):
    """A command under way, in a process group of its own as at a terminal."""
    with subprocess.Popen(
        [sys.executable, "-m", "harness", *args],
        cwd=project.root,
        env=environment(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def outcome_of(process):
    stdout, stderr = process.communicate(timeout=400)
    return Outcome(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr))
