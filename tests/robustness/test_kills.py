"""Kills at seeded moments. Most wait for the first write, since a moment chosen blindly seldom meets one."""

import random
import shutil
import signal
import time
from itertools import takewhile

import pytest

from harness.machine.packages import manifest
from tests.robustness.installers import VERSION, assert_installs, lock_tiny_toolkit
from tests.robustness.writers import CELLS, COMMANDS, NEW, Writer, start

KILLS = pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.full)])


def attempts(kills, inside):
    """At least `kills`, and more until one has landed inside the writing, which a busy machine may delay."""
    return takewhile(lambda number: number < kills or not any(inside), range(kills + 30))


def wait_for(condition, process):
    while process.poll() is None and not condition():
        time.sleep(0.0002)


def kill(process, number, moments, milestones):
    """Whether it was in time. Every fifth comes at any moment; the others within 1 ms of a step of the writing."""
    if number % 5 == 4:
        time.sleep(moments.uniform(0.1, 0.5))
    else:
        wait_for(moments.choice(milestones), process)
        time.sleep(moments.uniform(0, 0.001))
    process.send_signal(signal.SIGINT if number % 2 else signal.SIGKILL)
    process.communicate()
    return process.returncode != 0


def replacement_of(path):
    before = path.stat().st_ino
    return lambda: path.stat().st_ino != before


@KILLS
@pytest.mark.parametrize("command", COMMANDS)
def test_each_cell_and_page_is_wholly_old_or_wholly_new(project, tmp_path, command, kills):
    writer = Writer(project, command, tmp_path / "spare")
    moments, stopped, inside = random.Random(command), 0, []
    for number in attempts(kills, inside):
        writer.rewind()
        written = "pages/{}.md" if command == "docs" else "evidence/say@n={}/none/none"
        milestones = [replacement_of(project.root / written.format(each)) for each in range(CELLS // 6)]
        stopped += kill(start(project, command, env=NEW), number, moments, milestones)
        words = set(writer.words())
        assert words <= {"old", "new"}
        inside.append(len(words) == 2 or bool(writer.drafts()))
        writer.finish()
    print(f"{command}: {stopped} of {len(inside)} kills stopped it, {sum(inside)} inside the writing")
    assert any(inside), "no kill landed inside the writing, so nothing was tested"


@KILLS
def test_a_toolkit_install_is_finished_by_the_next(project, mirror, cache, kills):
    lock_tiny_toolkit(project, mirror)
    prefix = assert_installs(project)
    milestones = [
        lambda: mirror.requests,
        lambda: any(path.is_dir() for path in prefix.parent.glob("*")),
        prefix.exists,
    ]
    moments, stopped, inside = random.Random("install"), 0, []
    for number in attempts(kills, inside):
        shutil.rmtree(cache)
        mirror.requests.clear()
        stopped += kill(start(project, "toolkit", "install", VERSION), number, moments, milestones)
        begun = prefix.parent.exists()
        inside.append(begun and not manifest.is_sealed(prefix))
        assert_installs(project)
    print(f"install: {stopped} of {len(inside)} kills stopped it, {sum(inside)} inside the writing")
    assert any(inside), "no kill landed inside the writing, so nothing was tested"
