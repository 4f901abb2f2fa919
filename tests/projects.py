"""Miniature projects, driven through the real command line."""

import json
import os
import subprocess
import sys
import textwrap
from itertools import cycle
from pathlib import Path

from tests.forks import ForkServer

REPOSITORY = Path(__file__).resolve().parent.parent


class Outcome:
    def __init__(self, completed):
        self.status = completed.returncode
        self.stdout = completed.stdout
        self.stderr = completed.stderr
        self.text = completed.stdout + completed.stderr
        assert "Traceback" not in self.stderr, self.stderr

    def __repr__(self):
        return f"exit {self.status}\n{self.text}"

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def cell(self):
        [cell] = self.json["cells"]
        return cell


def environment(extra=None):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GITHUB_")}
    return {**inherited, "PYTHONPATH": str(REPOSITORY), **(extra or {})}


# Forks share their server's hash seed. Two servers take turns, so that output in a set's order still differs.
_SERVERS = cycle([ForkServer(environment()), ForkServer(environment())])


def cuda_evidence(*args, cwd=None, env=None, new_python=False):
    """Runs in a fork, which skips waits for the clock. `new_python` starts `python -m harness`, on the real clock."""
    args, env, server = list(map(str, args)), environment(env), next(_SERVERS)
    if server.suits(env) and not new_python:
        return Outcome(server.run(args, cwd, env))
    argv = [sys.executable, "-m", "harness", *args]
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    return Outcome(done)


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def replace(self, name, old, new):
        path = self.root / name
        text = path.read_text(encoding="utf-8")
        assert old in text
        path.write_text(text.replace(old, new), encoding="utf-8")

    def run(self, *args, env=None, new_python=False):
        return cuda_evidence(*args, cwd=self.root, env=env, new_python=new_python)

    def evidence(self):
        folder = self.root / "evidence"
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
