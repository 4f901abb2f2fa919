"""A project in which `record`, `accept` and `docs` each have many files to replace."""

import os
import shutil
import subprocess
import sys

from harness.evidence.store import EvidenceStore
from tests.projects import environment

CELLS = 24
COMMANDS = ("record", "accept", "docs")
NEW = {"WORD": "new"}
CASES = f"""
[case.say]
command = ["sh", "-c", "yes $WORD | head -n 300", "{{n}}"]
sweep.n = {list(range(CELLS))}
pass_env = ["WORD"]
samples = 1
gpu = false
"""
PAGE = "<!-- evidence: transcript case=say@n={} -->\n<!-- end evidence -->\n"


def start(project, *args, env=None, entry=("-m", "harness")):
    return subprocess.Popen(
        [sys.executable, *entry, *args],
        cwd=project.root,
        env=environment(env),
        encoding="utf-8",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def succeed(project, *args, env=None):
    outcome = project.run(*args, env=env)
    assert outcome.status == 0, outcome
    return outcome


class Writer:
    """Everything says "old", and `command` is about to make it say "new"."""

    def __init__(self, project, command, spare):
        self.project, self.command, self._spare = project, command, spare
        project.write("harness.toml", CASES)
        for number in range(CELLS):
            project.write(f"pages/{number}.md", PAGE.format(number))
        succeed(project, "record", env={"WORD": "old"})
        succeed(project, "docs")
        if command != "record":
            project.run("record" if command == "docs" else "verify", env=NEW)
        shutil.copytree(project.root, spare)

    def rewind(self):
        for name in ("evidence", "pages", ".cuda-evidence"):
            shutil.rmtree(self.project.root / name)
            shutil.copytree(self._spare / name, self.project.root / name)

    def words(self):
        """What each cell or page says. Reading a cell checks that its files agree with each other."""
        if self.command == "docs":
            pages = [(self.project.root / f"pages/{number}.md").read_text() for number in range(CELLS)]
            assert all(page.endswith("<!-- end evidence -->\n") for page in pages)
            return [" ".join({"old", "new"}.intersection(page.split())) for page in pages]
        store = EvidenceStore(self.project.root)
        cells = [f"say@n={number}/none/none" for number in range(CELLS)]
        assert all(sorted(os.listdir(store.folder / key)) == ["run.json", "transcript.txt"] for key in cells)  # noqa: PTH208
        return [" ".join(set(store.read(key).run.samples[0].stdout)) for key in cells]

    def drafts(self):
        return list(self.project.root.rglob("*draft*"))

    def finish(self):
        succeed(self.project, self.command, env=NEW)
        assert self.words() == ["new"] * CELLS
        assert not self.drafts()
