"""Programs that misbehave, through the real command line."""

import json
import os

import pytest

from tests.robustness.writers import start

MIB = 1 << 20


def measured(project, command):
    """The exit status, the only cell, and the harness's peak memory in bytes."""
    process = start(project, command, "--json", "out.json")
    with process.stdout:
        printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert "Traceback" not in printed
    assert len(printed) < 20_000
    assert not set(printed) & set("\0\x07\x1b")
    [cell] = json.loads((project.root / "out.json").read_text())["cells"]
    print(f"{command}: {usage.ru_maxrss >> 10} MiB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")
    return process.returncode, cell, usage.ru_maxrss << 10


def declare(project, script, timeout=60):
    project.write("harness.toml", f'[case.wild]\ncommand = ["sh", "wild.sh"]\ngpu = false\ntimeout = {timeout}\n')
    project.write("wild.sh", script)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("trap '' TERM INT; while :; do :; done", "timeout"),
        ("kill -STOP $$", "timeout"),
        ("yes", "limits.output_mib"),
        ("yes >&2", "limits.output_mib"),
        ("head -c 100000000 /dev/zero", "limits.output_mib"),
        ("kill -SEGV $$", "SIGSEGV"),
        ("kill -KILL 0", "SIGKILL"),
    ],
)
def test_a_runaway_fails_in_little_memory(project, script, said):
    declare(project, script, timeout=0.5 if said == "timeout" else 60)
    status, cell, peak = measured(project, "record")
    assert (status, cell["verdict"]) == (1, "failed")
    assert said in cell["stages"]["run"]["reason"]
    assert peak < 200 * MIB
    assert not project.evidence()


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(r"sleep 600 & cat; printf '\377\376\0\033[2J\a\r\r\n\f\342\200\250end'", id="child-stdin-binary"),
        pytest.param("head -c 8000000 /dev/zero | tr '\\0' x", id="8-MB-line", marks=pytest.mark.full),
        pytest.param("yes x | head -c 8388608", id="8-MiB-of-short-lines", marks=pytest.mark.full),
        pytest.param(
            """awk -v seed=$$ 'BEGIN { srand(seed); while (n++ < 100000) print "step", n, "took", 1 + rand() / 50, "ms" }'""",  # noqa: E501
            id="100000-varying-lines",
            marks=pytest.mark.full,
        ),
    ],
)
def test_awkward_output_is_recorded_and_verified(project, script):
    declare(project, script)
    for command, verdict in (("record", "new"), ("verify", "same")):
        status, cell, peak = measured(project, command)
        assert (status, cell["verdict"]) == (0, verdict)
        assert peak < 2048 * MIB
