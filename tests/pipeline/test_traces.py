"""The trace stage through the commands. The GPU is a double, and the program hands in a recorded trace."""

import json
import shutil
from dataclasses import replace

import pytest

from harness.cli.main import run_command
from tests.pipeline.test_gpus import H100
from tests.repositories import commit
from tests.stages.profile.replay import Replay
from tests.stages.test_profile import REFUSED
from tests.traces import TRACES

OTHER = replace(H100, uuid="GPU-double-9")
PROJECT = """
targets = ["h100"]
[case.demo]
command = ["sh", "run.sh"]
pass_env = ["LOG", "TOOK", "STARTS"]
samples = 3
buffers = false
claims = { "the upload is pinned" = 'trace("host to device", "pinned_bytes") > 0' }
"""
SCRIPT = """
echo >> "$STARTS"
echo "took $TOOK ms"
if [ -n "$CUDA_EVIDENCE_TRACE" ]; then test -f "$CUDA_INJECTION64_PATH" && cp "$LOG" "$CUDA_EVIDENCE_TRACE"; fi
"""


@pytest.fixture
def check(project, tmp_path, monkeypatch, capsys):
    project.write("harness.toml", PROJECT)
    project.write("run.sh", SCRIPT)
    monkeypatch.chdir(project.root)

    def run(*args, gpu=H100, log="ok", took="10.00"):
        starts = tmp_path / "starts"
        starts.write_text("")
        monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", lambda: [gpu])
        for name, value in (("LOG", TRACES / f"{log}.log"), ("TOOK", took), ("STARTS", starts)):
            monkeypatch.setenv(name, str(value))
        status = run_command([*map(str, args), "--json", "-"])
        printed = capsys.readouterr()
        [run.cell], run.text, run.starts = json.loads(printed.out)["cells"], printed.err, len(starts.read_text())
        return status, run.cell.get("verdict")

    assert run("record") == (0, "new")
    return run


def test_an_unchanged_verify_pays_one_more_run(check):
    assert (check("verify", log="ok-2"), check.starts, check.cell["claims"][0]["holds"]) == ((0, "same"), 2, True)
    assert (check("verify", "--until", "run"), check.starts) == ((0, "same"), 1)


def test_a_claim_on_the_trace_is_checked_beside_an_expected_failure(check, project):
    project.write("harness.toml", PROJECT + 'expect = [{ error = "unlocked" }]')
    project.write("run.sh", SCRIPT + "echo unlocked counter: FAILED")
    assert (check("record")[0], check.cell["claims"][0]["holds"]) == (0, True)
    project.replace("harness.toml", "> 0", "< 0")
    assert check("verify") == (1, "failed")


def test_a_failed_launch_fails_and_is_never_stored(check, project):
    before = project.evidence()
    assert [check(command, log="bad-launch") for command in ("verify", "record")] == [(1, "failed")] * 2
    assert project.evidence() == before


def test_a_deleted_launch_shows_in_diff_and_the_report_and_can_be_accepted(check, project):
    assert check("verify", "--html", "report.html", log="no-fill") == (1, "changed")
    assert "fill: launches</th>" in (project.root / "report.html").read_text(encoding="utf-8")
    assert "fill: launches 1 → 0" in project.run("diff").text
    assert [check("accept"), check("verify", log="no-fill")] == [(0, "new"), (0, "same")]


def test_a_partial_trace_is_incomplete_and_is_not_repeated(check):
    assert (check("verify", log="quick-exit"), check.starts) == ((3, "incomplete"), 2)
    assert check.cell["claims"][0]["holds"] is None


def test_on_another_machine_a_moved_time_is_the_hosts_if_the_kernels_held(check):
    assert (check("verify", "--strict", gpu=OTHER, took="25.00"), check.starts) == ((0, "same"), 2)
    assert "the difference is the host's" in check.cell["findings"][0]["message"]


def test_a_moved_time_counts_on_the_same_machine_after_an_edit_or_with_no_trace(check, project):
    assert check("verify", took="16.00") == (0, "drift")
    assert check("verify", "--until", "run", gpu=OTHER, took="16.00") == (0, "drift")
    project.write("run.sh", SCRIPT + "true\n")
    assert check("verify", gpu=OTHER, took="16.00") == (1, "changed")


def test_time_that_one_kernel_lost_is_named(check):
    assert check("verify", gpu=OTHER, log="slower", took="16.00") == (0, "drift")
    assert "the time was lost in one kernel: spin<0>" in check.text


def test_a_baseline_with_no_trace_stays_valid_until_it_is_recorded(check, project):
    (project.root / "evidence/demo/h100/none/trace.json").unlink()
    for log in ("ok", "quick-exit"):
        assert check("verify", "--strict", log=log) == (0, "same")
        assert check.cell["stages"]["trace"]["verdict"] == "skipped"
    assert check("verify", log="bad-launch") == (1, "failed")
    assert (check("verify")[0], "add one with: cuda-evidence record" in check.text) == (0, True)
    assert (check("record"), check.cell["stored"]) == ((0, "new"), ["trace"])


def test_trace_false_drops_the_stage(check, project):
    project.replace("harness.toml", "claims = ", "trace = false\n# ")
    assert (check("verify", log="bad-launch"), list(check.cell["stages"])) == ((0, "same"), ["run"])


def test_a_bundle_carries_the_tracer(check, project, tmp_path):
    assert project.run("pack", "-o", tmp_path / "bundle").status == 0
    shutil.rmtree(project.root / "evidence")
    assert check("verify", "--bundle", tmp_path / "bundle", log="no-fill") == (1, "changed")


def test_pages_and_the_table_show_traces(check, project):
    page = project.write("README.md", "<!-- evidence: trace -->\n<!-- end evidence -->\n")
    assert project.run("docs").status == 0
    assert "| `spin<0>` | grid 1, block 128 | 5 | 225.1 µs |" in page.read_text(encoding="utf-8")
    assert 'trace,trace,duration,"spin<0>(float *, int)",,0,225104' in project.run("export").stdout


@pytest.mark.parametrize(
    ("before", "now", "expected", "outcome"),
    [
        ("ok", "slower", (1, "changed"), "slower"),
        ("slower", "ok", (0, "same"), "faster"),
        ("ok", "ok-2", (0, "same"), "same"),
    ],
)
def test_two_revisions_take_turns(check, project, monkeypatch, before, now, expected, outcome):
    ncu = Replay(project.root.parent / "ncu", REFUSED)
    monkeypatch.setenv("CUDA_EVIDENCE_NCU", str(ncu.path))
    project.write("run.sh", SCRIPT.replace("$LOG", str(TRACES / f"{before}.log")))
    commit(project.root)
    project.write("run.sh", SCRIPT)
    assert check("verify", "--against", "HEAD", log=now) == expected
    # Only a slower kernel is profiled, and closed counters leave its verdict as it is.
    assert bool(ncu.calls) == ("may not read the GPU's counters" in check.text) == (outcome == "slower")
    timings = {each["kernel"]: each for each in check.cell["timings"]}
    assert (timings["spin<0>(float *, int)"]["outcome"], timings["spin<0>(float *, int)"]["rounds"]) == (outcome, 3)
    assert check("verify", "--against", "HEAD", log="bad-launch") == (1, "failed")
    assert check("verify", "--against", "HEAD", log="quick-exit") == (3, "incomplete")
