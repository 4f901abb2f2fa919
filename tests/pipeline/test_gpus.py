"""Which GPU runs a cell and what its baseline means there. The GPUs are doubles; the programs are real."""

import json
from dataclasses import replace

import pytest

from harness.cli.main import run_command
from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from tests.stages.profile.replay import Replay, recorded

H100 = Gpu(
    uuid="GPU-double-1",
    product="NVIDIA H100 80GB HBM3",
    arch="sm_90",
    multiprocessors=132,
    driver="580.65",
    driver_api="13.0",
    features=frozenset({"managed-memory"}),
)
PCIE = replace(H100, uuid="GPU-double-2", product="NVIDIA H100 PCIe", multiprocessors=114)
ADA = replace(H100, uuid="GPU-double-3", product="NVIDIA GeForce RTX 4090", arch="sm_89")
UPDATED = replace(H100, driver="595.84")
PROJECT = """
targets = ["t4", "h100"]
[case.demo]
command = ["sh", "-c", "cat $OUTPUT"]
pass_env = ["OUTPUT"]
values = { sum = "sum" }
claims = { "the sum is even" = "sum == 42 or sum == 44" }
"""


@pytest.fixture
def on(project, tmp_path, monkeypatch, capsys):
    project.write("harness.toml", PROJECT)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("OUTPUT", str(tmp_path / "output"))

    def run(gpus, *args, prints="sum 42\ntook 10.00 ms\n"):
        def find_gpus():
            if isinstance(gpus, Exception):
                raise gpus
            return gpus

        (tmp_path / "output").write_text(prints)
        monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", find_gpus)
        status = run_command([*args, "--json", "-"])
        run.document = json.loads(capsys.readouterr().out)
        return status, {cell["target"]: cell.get("verdict") for cell in run.document["cells"]}

    assert run([H100], "record") == (0, {"t4": "skipped", "h100": "new"})
    return run


def test_only_a_named_target_must_be_present(on):
    assert on([], "verify") == (0, {"t4": "skipped", "h100": "skipped"})
    assert on([H100], "verify", "--target", "t4") == (3, {"t4": "incomplete"})


def test_a_broken_driver_is_not_an_absent_gpu(on):
    assert on(Unavailable("error 803"), "verify") == (3, {"t4": "incomplete", "h100": "incomplete"})


def test_the_gpu_is_chosen_by_uuid_and_stored_as_a_hash(on, project):
    assert b"GPU-double" not in project.evidence()["demo/h100/none/run.json"]
    project.replace("harness.toml", "cat $OUTPUT", "test $CUDA_VISIBLE_DEVICES = GPU-double-1 && cat $OUTPUT")
    assert on([PCIE, H100, ADA], "verify", "--target", "h100") == (0, {"h100": "same"})


@pytest.mark.parametrize(("gpu", "target"), [(PCIE, "h100"), (ADA, "rtx4090")])
def test_claims_decide_on_a_stranger_and_nothing_is_stored(on, project, gpu, target):
    before = project.evidence()
    for command in ("verify", "accept", "record"):
        status, verdicts = on([gpu], command, prints="sum 44\ntook 99.00 ms\n")
        assert (status, verdicts[target], project.evidence()) == (0, "new", before)
    status, verdicts = on([gpu], "verify", prints="sum 43\n")
    assert (status, verdicts[target]) == (1, "failed")


def test_a_declared_variant_has_its_own_evidence(on, project):
    project.write("harness.toml", PROJECT + '[target.h100-pcie]\narch = "sm_90"\ngpu = "H100 PCIe"\n')
    assert on([PCIE], "record") == (0, {"t4": "skipped", "h100": "skipped", "h100-pcie": "new"})
    assert "demo/h100-pcie/none/run.json" in project.evidence()


@pytest.mark.parametrize(
    ("needs", "options"),
    [("cluster-launch", []), ("cc>=10.0", []), ("managed-memory", ["--deny", "managed-memory"])],
)
def test_needs_and_deny_skip(on, project, needs, options):
    project.write("harness.toml", PROJECT + f'needs = ["{needs}"]\n')
    assert on([H100], "verify", "--target", "h100", *options) == (0, {"h100": "skipped"})
    assert needs in on.document["cells"][0]["stages"]["run"]["reason"]


@pytest.mark.parametrize(
    ("gpu", "expected"),
    [(UPDATED, (1, {"h100": "changed"})), (replace(UPDATED, uuid="GPU-double-4"), (0, {"h100": "drift"}))],
)
def test_a_move_is_the_drivers_doing_only_on_the_same_card(on, gpu, expected):
    assert on([gpu], "verify", "--target", "h100", prints="sum 42\ntook 17.00 ms\n") == expected
    assert "driver 580.65 → 595.84" in on.document["cells"][0]["cause"]


def test_regenerate_after_a_driver_update(on, project):
    assert on([H100], "regenerate") == (0, {})
    assert on([UPDATED], "list", "--stale") == (0, {"h100": None})
    assert on([UPDATED], "regenerate", prints="sum 42\ntook 9.50 ms\n") == (0, {"h100": "same"})
    message = on.document["commit_message"]
    assert message.startswith("Regenerate evidence for 1 cell: driver 580.65 → 595.84")
    assert "10 ms → 9.5 ms" in message
    assert b"595.84" in project.evidence()["demo/h100/none/run.json"]
    assert on([UPDATED], "list", "--stale") == (0, {})


def test_a_changed_fact_waits_for_accept(on, project):
    before = project.evidence()
    assert on([UPDATED], "regenerate", prints="sum 44\ntook 10.00 ms\n") == (1, {"h100": "changed"})
    assert project.evidence() == before
    assert on([], "accept") == (0, {"h100": "new"})
    assert b"sum 44" in project.evidence()["demo/h100/none/transcript.txt"]


@pytest.mark.parametrize(("script", "verdict"), [("exit 1", "failed"), ("sleep 60", "skipped")])
def test_the_sanitizer_explains_a_failed_run_but_not_a_hang(on, project, tmp_path, monkeypatch, script, verdict):
    tool = Replay(tmp_path / "compute-sanitizer", recorded("sanitizer/memcheck_overrun.log"))
    monkeypatch.setenv("CUDA_EVIDENCE_SANITIZER", str(tool.path))
    project.replace("harness.toml", '"cat $OUTPUT"]', f'"{script}"]\nsanitize = ["memcheck"]\ntimeout = 1')
    assert on([H100], "verify", "--target", "h100") == (1, {"h100": "failed"})
    [cell] = on.document["cells"]
    assert cell["stages"]["sanitize"]["verdict"] == verdict
    assert any("out of bounds" in finding["message"] for finding in cell["findings"]) == (verdict == "failed")


def test_a_drifting_run_is_not_profiled_again(on, project, tmp_path, monkeypatch):
    ncu = Replay(tmp_path / "ncu", recorded("ncu/default_1.log"))
    monkeypatch.setenv("CUDA_EVIDENCE_NCU", str(ncu.path))
    project.replace("harness.toml", "pass_env", 'profile.metrics = ["gpu__time_duration.sum"]\npass_env')
    assert on([H100], "record", "--target", "h100") == (0, {"h100": "new"})
    calls = len(ncu.calls)
    assert on([H100], "verify", "--target", "h100", prints="sum 42\ntook 16.00 ms\n") == (0, {"h100": "drift"})
    assert sum("--log-file" in call for call in ncu.calls[calls:]) == 1
    assert on([H100], "accept") == (0, {"h100": "new"})
    assert on([H100], "verify", "--target", "h100", "--strict", prints="sum 42\ntook 16.00 ms\n")[0] == 0
