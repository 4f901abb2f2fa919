"""What every runner promises."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness.machine.runners.base import Command, Completed, Mount, RunnerClosed, Sandbox
from harness.machine.runners.choose import open_runner
from harness.progress import Progress
from tests.engines import eventually
from tests.machine.runners.commands import Sleeper, shell

WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


def test_streams_and_status_are_kept_apart(runner):
    assert shell(runner, "printf out; printf err >&2; exit 3") == Completed(exit=3, stdout=b"out", stderr=b"err")


@pytest.mark.parametrize("name", ["SEGV", "ABRT", "KILL", "TERM", "FPE", "BUS"])
def test_a_signal_is_named(runner, name):
    assert shell(runner, f"ulimit -c 0; kill -{name} $$") == Completed(exit=None, signal=f"SIG{name}")


@pytest.mark.parametrize("status", [126, 137, 139, 255])
def test_a_high_status_is_not_a_signal(runner, status):
    assert shell(runner, f"exit {status}") == Completed(exit=status)


@given(arguments=st.lists(WORDS, max_size=4), value=WORDS)
@example(
    arguments=["", "--", "$(echo no)", "a\n\n", "\\c", "!x", "*", "%s", " \t", "\\0101", "\x01\x7f"], value="'\"\n"
)
def test_arguments_and_variables_arrive_unchanged(runner, arguments, value):
    argv = ("sh", "-c", 'printf "%s\\0" "$VALUE" "$@"', "sh", *arguments)
    done = runner.run(Command(argv=argv, cwd=Path("/"), env={"VALUE": value}), Sandbox())
    assert done.stdout.decode().split("\0") == [value, *arguments, ""]


def test_the_callers_environment_stays_outside(runner, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "secret")
    monkeypatch.setenv("APPTAINERENV_TOKEN", "secret")
    monkeypatch.setenv("https_proxy", "secret")
    fresh = open_runner(runner.name, Progress())
    done = shell(fresh, 'env; test -w "$HOME" && test -w "$TMPDIR"')
    fresh.close()
    assert done.exit == 0
    assert b"LC_ALL=C.UTF-8" in done.stdout
    assert b"secret" not in done.stdout


def test_one_command_leaves_nothing_to_the_next(runner):
    shell(runner, "true", env={"FIRST": "1"})
    assert shell(runner, 'echo "${FIRST-unset}"').stdout == b"unset\n"


def test_input_is_empty_unless_given(runner, tmp_path):
    (tmp_path / "input").write_bytes(bytes(range(256)))
    assert shell(runner, "cat") == Completed(exit=0)
    assert shell(runner, "cat", stdin=tmp_path / "input").stdout == bytes(range(256))


def test_it_works_in_an_awkward_folder(runner, tmp_path):
    folder = tmp_path / "a b,c:d é"
    folder.mkdir()
    assert shell(runner, "echo made > file", Sandbox(mounts=(Mount(folder, writable=True),)), folder).exit == 0
    assert (folder / "file").read_text() == "made\n"


@pytest.mark.parametrize("program", ["no-such-program", "/etc/passwd", "/etc"])
def test_what_cannot_start_is_127(runner, program):
    done = runner.run(Command(argv=(program,), cwd=Path("/")), Sandbox())
    assert done.exit == 127
    assert done.stderr.startswith(f"cannot start {program}".encode())


def test_a_timeout_ends_everything_and_keeps_the_output(runner):
    sleeper = Sleeper()
    done = shell(runner, f"trap '' TERM; echo so far; {sleeper} & timeout 300 {sleeper}; :", timeout=1)
    assert done == Completed(exit=None, timed_out=True, stdout=b"so far\n")
    assert eventually(sleeper.is_gone)
    assert shell(runner, "echo next").stdout == b"next\n"


def test_closing_the_output_does_not_escape_the_timeout(runner):
    assert shell(runner, "exec >&- 2>&-; sleep 300", timeout=0.2).timed_out


@pytest.mark.parametrize("wrapper", ["", "timeout 300"], ids=["in the group", "in a group of its own"])
def test_a_child_that_keeps_the_pipe_open_is_ended(runner, wrapper):
    sleeper = Sleeper()
    assert shell(runner, f"{wrapper} {sleeper} & sleep 0.3; echo done") == Completed(exit=0, stdout=b"done\n")
    assert eventually(sleeper.is_gone)


@pytest.mark.parametrize("script", ["yes", "yes >&2", "head -c 100000000 /dev/zero"])
def test_too_much_output_is_cut_off(runner, script):
    done = shell(runner, script, output_limit=1000)
    assert (done.exit, done.overflowed, done.timed_out) == (None, True, False)
    assert len(done.stdout + done.stderr) == 1000


@pytest.mark.parametrize(("size", "overflowed"), [(1_000_000, False), (1_000_001, True)])
def test_the_output_limit_is_exact(runner, size, overflowed):
    done = shell(runner, f"head -c {size} /dev/zero", output_limit=1_000_000)
    assert (done.overflowed, len(done.stdout)) == (overflowed, 1_000_000)


def test_threads_do_not_disturb_each_other(runner):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda number: shell(runner, f"sleep 9 & echo {number}"), range(60)))
    assert results == [Completed(exit=0, stdout=b"%d\n" % number) for number in range(60)]


def test_closing_stops_a_command_without_calling_it_a_crash(runner):
    fresh, sleeper = open_runner(runner.name, Progress()), Sleeper()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(shell, fresh, str(sleeper))
        assert eventually(sleeper.is_running)
        fresh.close()
        assert isinstance(running.exception(), RunnerClosed)
    assert eventually(sleeper.is_gone)
    with pytest.raises(RunnerClosed):
        shell(fresh, "true")


def test_nothing_outlives_a_killed_harness(runner):
    sleeper = Sleeper()
    program = (
        "import sys; from tests.machine.runners.commands import *;"
        "from harness.machine.runners.choose import open_runner;"
        "shell(open_runner(sys.argv[1], Progress()), sys.argv[2], timeout=300)"
    )
    argv = [sys.executable, "-c", program, runner.name, f"sleep 0.2; {sleeper} & wait"]
    with subprocess.Popen(argv, cwd=Path(__file__).parents[3], env=os.environ) as harness:
        started = eventually(sleeper.is_running)
        harness.kill()
    assert started
    assert eventually(sleeper.is_gone)
