"""The buffers stage through the commands. The GPU and its driver are doubles; the digest library is real."""

import json
import sys
from dataclasses import replace

import pytest

from harness.cli.main import run_command
from tests.buffers import PRELUDE
from tests.pipeline.test_gpus import H100
from tests.repositories import commit

T4 = replace(H100, uuid="GPU-double-4", product="Tesla T4", arch="sm_75", multiprocessors=40)
PROJECT = f"""
targets = ["h100", "t4"]
[case.demo]
command = [{sys.executable!r}, "-S", "demo.py"]
pass_env = ["DOUBLES", "STARTS", "MISCOMPILED"]
samples = 3
trace = false
"""
PROGRAM = """
open(os.environ["STARTS"], "a").write(".")
source, smooth, result = (Buffer("f", 2000) for _ in range(3))
for index in range(2000):
    source.items[index] = index * 0.37
launch(BLUR, source, smooth, output=(x / 3 + float(os.environ["MISCOMPILED"]) for x in source.items))
launch(SHIFT, smooth, result, output=(x + 1 for x in smooth.items))
result.to_host()
print("filtered")
"""


@pytest.fixture
def check(project, doubles, tmp_path, monkeypatch, capsys):
    project.write("harness.toml", PROJECT)
    project.write("demo.py", PRELUDE + PROGRAM)
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("DOUBLES", str(doubles.folder))
    monkeypatch.setenv("STARTS", str(starts := tmp_path / "starts"))

    def run(*args, gpu=H100, miscompiled=0):
        starts.write_text("")
        monkeypatch.setenv("MISCOMPILED", str(miscompiled))
        monkeypatch.setattr("harness.machine.gpu.probe.find_gpus", lambda: [gpu])
        status = run_command([*map(str, args), "--json", "-"])
        printed = capsys.readouterr()
        run.json, run.text, run.starts = json.loads(printed.out), printed.err, len(starts.read_text())
        cell = next((cell for cell in run.json["cells"] if cell.get("ran")), run.json["cells"][0])
        run.said = [each["message"] for each in cell.get("findings", ()) if each["stage"] == "buffers"]
        run.cell = cell
        return status, cell.get("verdict")

    assert run("record") == (0, "new")
    commit(project.root)
    return run


def test_an_unchanged_verify_pays_one_more_run_and_record_leaves_git_clean(check, project):
    before = project.evidence()
    assert (check("verify"), check.starts, check.said) == ((0, "same"), 2, [])
    assert (check("record"), project.evidence()) == ((0, "same"), before)


def test_a_wrong_result_is_changed_in_every_report_until_it_is_accepted(check, tmp_path):
    assert check("verify", "--html", tmp_path / "report.html", miscompiled=1) == (1, "changed")
    found = check.said[:2]
    assert found[0].startswith("wrong results: 2,000 floats copied to the host differ, by about")
    assert found[1] == "first wrong: blur, launch 1, argument 2; its input was the same"
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert found[1] in page and "Results of the kernels" in page
    check("diff")
    assert check.cell["differences"]["buffers"] == found
    assert (check("accept")[0], check("verify", miscompiled=1)) == (0, (0, "same"))


def test_against_a_revision_the_wrong_elements_are_counted(check, project):
    project.replace("demo.py", "x / 3", "x / 4")
    assert check("verify", "--against", "HEAD") == (1, "changed")
    assert check.said == [
        "wrong results: 1,999 of 2,000 floats copied to the host differ, first at [1]: 1.12 → 1.09; "
        "the largest error is 61.6",
        "first wrong: blur, launch 1, argument 2; its input was the same",
    ]


@pytest.mark.parametrize("against", [(), ("--against", "HEAD")])
def test_rounding_is_a_remark_that_passes(check, project, against):
    project.replace("demo.py", "x / 3", "x / 3.0000004")
    assert check("verify", *against) == (0, "same")
    assert "buffers: rounding: 2,000 floats copied to the host differ" in check.text


def test_uninitialised_memory_is_a_remark_and_is_worse_when_it_is_new(check, project):
    project.replace("demo.py", "x + 1 for x in smooth.items", "x + 1 + y for x, y in zip(smooth.items, result.items)")
    said = "the results of shift depend on uninitialised device memory"
    assert (check("verify", "--against", "HEAD"), check.said) == ((1, "changed"), [f"worse: {said}"])
    assert (check("record")[0], check.said) == (0, [said])
    assert (check("verify"), check.starts, check.said) == ((0, "same"), 2, [said])
    commit(project.root)
    assert (check("verify", "--against", "HEAD", "--force"), check.said) == ((0, "same"), [said])


@pytest.mark.parametrize("survives", ["LEFTOVER", "LEFTOVER, 0"])
def test_a_fill_never_fails_a_program(check, project, survives):
    project.replace("demo.py", 'print("filtered")', f'assert Buffer("B", 1).items[0] in [{survives}]')
    assert (check("record"), check("verify")) == ((0, "new"), (0, "same"))
    assert check.said == ["the program's results depend on uninitialised device memory"]


@pytest.mark.parametrize(
    ("miscompiled", "said"), [(0, "the results match those recorded for h100"), (1, "against h100: wrong results")]
)
def test_a_first_run_on_a_target_is_compared_with_another_targets(check, project, miscompiled, said):
    before = project.evidence()
    assert check("verify", "--target", "t4", gpu=T4, miscompiled=miscompiled) == (3, "new")
    assert (f"buffers: {said}" in check.text, project.evidence()) == (True, before)


def test_another_targets_results_are_not_used_after_an_edit(check, project):
    project.replace("demo.py", "x / 3", "x / 4")
    check("verify", "--target", "t4", gpu=T4)
    assert check.said == ["no baseline is recorded"]


def test_regenerate_says_that_a_new_driver_changed_no_result_and_stores_none_that_it_did(check, project):
    before, updated = project.evidence(), replace(H100, driver="600.1")
    assert (check("regenerate", gpu=updated, miscompiled=1), project.evidence()) == ((1, "changed"), before)
    assert check("regenerate", gpu=updated)[0] == 0
    assert "No checked result of a kernel changed in 1 cell." in check.json["commit_message"]


def test_evidence_from_before_this_stage_stays_valid(check, project):
    (project.root / "evidence/demo/h100/none/buffers.json").unlink()
    assert check("verify", "--strict", miscompiled=1) == (0, "same")
    assert "the baseline has no buffers, so no kernel's result was checked; add them with" in check.text
    assert (check("record")[0], check.cell["stored"]) == (0, ["buffers"])


def test_digests_that_cannot_be_had_are_incomplete(check, project):
    project.replace("demo.py", 'print("filtered")', 'print("filtered", flush=True); __import__("posix")._exit(0)')
    assert check("verify") == (3, "incomplete")
    assert "set buffers = false" in check.said[0]
    commit(project.root)
    project.replace("demo.py", '; __import__("posix")._exit(0)', "")
    assert check("verify", "--against", "HEAD") == (3, "incomplete")


@pytest.mark.parametrize("ending", ["sys.exit(1)", "os.abort()"])
def test_a_program_that_fails_its_own_check_has_its_first_wrong_kernel_named(check, project, ending):
    project.replace("demo.py", "x / 3", "x / 4")
    project.replace("demo.py", 'print("filtered")', ending)
    assert check("verify") == (1, "failed")
    assert check.said[1].startswith("first wrong: blur")


def test_a_bundle_carries_the_library_and_the_baseline(check, project, tmp_path):
    check("pack", "--target", "h100", "-o", tmp_path / "demo.bundle")
    assert check("verify", "--bundle", tmp_path / "demo.bundle", miscompiled=1) == (1, "changed")


def test_it_can_be_turned_off(check, project):
    project.write("harness.toml", PROJECT + "buffers = false")
    assert (check("verify", miscompiled=1), check.starts, list(check.cell["stages"])) == ((0, "same"), 1, ["run"])
