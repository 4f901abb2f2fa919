"""Which GPU runs a cell and what its baseline means there. The GPUs are doubles; the programs are real."""

import ctypes.util
import json
from dataclasses import replace

import pytest

from harness.cli.main import run_command
from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.model.records import Conditions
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
OLD_DRIVER = replace(H100, driver="560.35", driver_api="12.6")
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


def test_some_gpu_must_be_present_and_so_must_a_named_target(on):
    assert on([], "verify") == (3, {"t4": "incomplete", "h100": "incomplete"})
    assert on([], "verify", "--build-only") == (0, {"t4": "skipped", "h100": "skipped"})
    assert on([H100], "verify") == (0, {"t4": "skipped", "h100": "same"})
    assert on([H100], "verify", "--target", "t4") == (3, {"t4": "incomplete"})


def test_a_broken_driver_is_not_an_absent_gpu(on):
    assert on(Unavailable("error 803"), "verify") == (3, {"t4": "incomplete", "h100": "incomplete"})


NO_DRIVER = "CUDA driver version is insufficient for CUDA runtime version"


@pytest.mark.parametrize(
    ("printed", "setting", "expected"),
    [
        (NO_DRIVER, "", (3, {"h100": "incomplete"})),
        ("cudaErrorSystemDriverMismatch", "", (3, {"h100": "incomplete"})),
        (NO_DRIVER, 'expect = [{ stage = "run", exit = 2 }]', (3, {"h100": "incomplete"})),
        ("no CUDA-capable device is detected", "waived = 2", (3, {"h100": "incomplete"})),
        (NO_DRIVER, 'expect = [{ stage = "run", error = "is insufficient" }]', (0, {"h100": "new"})),
        ("CUDA error: an illegal memory access was encountered", "", (1, {"h100": "failed"})),
        ("cudaMalloc: out of memory", "", (1, {"h100": "failed"})),
    ],
)
def test_a_machines_error_is_incomplete_unless_it_is_expected_by_name(on, project, printed, setting, expected):
    project.replace("harness.toml", 'cat $OUTPUT"]', f'cat $OUTPUT; exit 2"]\n{setting}')
    before = project.evidence()
    assert on([H100], "record", "--target", "h100", prints=f"sum 42\n{printed}\n") == expected
    assert (project.evidence() == before) == (expected[0] != 0)


def test_memory_that_other_processes_hold_is_the_machines_fault(on, project, monkeypatch):
    monkeypatch.setattr("harness.stages.run.read_conditions", lambda _: Conditions(other_processes=1))
    project.replace("harness.toml", "cat $OUTPUT", "cat $OUTPUT; exit 1")
    assert on([H100], "verify", "--target", "h100", prints="cudaMalloc: out of memory\n") == (3, {"h100": "incomplete"})


def test_a_gpu_that_is_lost_between_runs_stores_nothing(on, project):
    before = project.evidence()
    project.replace(
        "harness.toml", "cat $OUTPUT", "cat $OUTPUT; echo cudaErrorNoDevice >$OUTPUT.2; mv $OUTPUT.2 $OUTPUT"
    )
    project.replace("harness.toml", "cat $OUTPUT;", "grep sum $OUTPUT || { cat $OUTPUT; exit 1; };")
    assert (on([H100], "record", "--target", "h100"), project.evidence()) == ((3, {"h100": "incomplete"}), before)


def test_an_error_that_the_baseline_prints_too_excuses_no_failure(on, project):
    prints = f"sum 42\ncode 35 means: {NO_DRIVER}\n"
    project.replace("harness.toml", "pass_env", 'compare.not_failures = ["means"]\npass_env')
    assert on([H100], "record", "--target", "h100", prints=prints) == (0, {"h100": "new"})
    project.replace("harness.toml", "cat $OUTPUT", "cat $OUTPUT; exit 1")
    assert on([H100], "verify", "--target", "h100", prints=prints) == (1, {"h100": "failed"})


@pytest.mark.parametrize(
    ("body", "gpu", "reason"),
    [
        ("int code = cudaFree(0); puts(cudaGetErrorString(cudaError(code))); return code;", H100, "error 35"),
        ('k<<<1, 1>>>(); puts("sum 0");', OLD_DRIVER, "needs driver 580"),
        ("return cudaFree(0) ? 2 : 0;", OLD_DRIVER, "needs driver 580"),
    ],
    ids=["it reports the error", "it checks nothing", "it waives itself"],
)
def test_a_real_program_that_finds_no_driver_is_not_blamed(on, project, body, gpu, reason):
    if ctypes.util.find_library("cuda"):
        pytest.skip("needs a machine without the NVIDIA driver")
    project.write("a.cu", f"#include <cstdio>\n__global__ void k() {{}}\nint main() {{ {body} }}\n")
    project.write(
        "harness.toml", 'targets = ["h100"]\ntoolkits = ["13.0"]\n[case.real]\nsources = ["a.cu"]\nwaived = 2\n'
    )
    assert on([gpu], "record", "--runner", "host") == (3, {"h100": "incomplete"})
    assert reason in on.document["cells"][0]["stages"]["run"]["reason"]
    assert "real/h100/cuda-13.0/run.json" not in project.evidence()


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
