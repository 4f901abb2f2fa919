"""Programs that misbehave, through the real command line."""

import json
import os
import re

import pytest

from tests.robustness.writers import start

MIB = 1 << 20
# wait4's figure would include this process's own peak, which a child inherits.
REPORTING_MEMORY = """
import atexit, shutil
from harness.cli.main import main
atexit.register(shutil.copyfile, "/proc/self/status", "status")
main()
"""


def measured(project, command):
    """The exit status, the only cell, and the harness's peak memory in bytes."""
    before = os.times()
    process = start(project, command, "--json", "out.json", entry=("-c", REPORTING_MEMORY))
    printed = process.communicate()[0]
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    assert "Traceback" not in printed
    assert len(printed) < 20_000
    assert not set(printed) & set("\0\x07\x1b")
    [cell] = json.loads((project.root / "out.json").read_text())["cells"]
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", (project.root / "status").read_text())[1]) << 10
    print(f"{command}: {peak // MIB} MiB, {seconds:.1f} s of CPU")
    return process.returncode, cell, peak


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
        assert peak < (250 if "awk" in script else 500) * MIB


@pytest.mark.parametrize(
    ("key", "setting"),
    [
        ("output_mib", 'command = ["sh", "-c", "yes $(seq -s, 99) | head -c 1500000"]'),
        ("file_mib", 'command = ["truncate", "-s", "1500000", "big"]\noutputs = ["big"]'),
        ("cells", 'command = ["echo", "{n}"]\nsweep.n = [1, 2]'),
    ],
    ids=["output", "file", "cells"],
)
def test_a_limit_names_the_key_that_raises_it(project, call, key, setting):
    project.write("harness.toml", f"limits.{key} = 1\n[case.wild]\ngpu = false\nsamples = 1\n{setting}")
    assert f"raise limits.{key}" in call("record", status=2 if key == "cells" else 1)
    project.replace("harness.toml", f"{key} = 1", f"{key} = 2")
    call("record")
