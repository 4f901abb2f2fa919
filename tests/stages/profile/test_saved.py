import sys

import pytest

from harness.errors import UsageError
from harness.stages.profile import ncu_report_file
from harness.stages.profile.stage import load_profile
from tests.stages.profile.replay import RECORDED, recorded

REPORT = RECORDED / "ncu/small.ncu-rep"


def test_a_report_agrees_with_its_raw_page():
    report, page = load_profile(REPORT), load_profile(RECORDED / "ncu/small_raw.csv")
    assert len(page.kernels) == 2
    for binary, printed in zip(report.kernels, page.kernels, strict=True):
        assert (binary.name, binary.grid, binary.block) == (printed.name, printed.grid, printed.block)
        assert {name: binary.metrics[name] for name in printed.metrics} == printed.metrics
    advice = [text for kernel in report.kernels for text in kernel.advice]
    assert advice
    assert not any("@" in text for text in advice)


@pytest.mark.parametrize("length", [0, 4, 2000])
def test_a_cut_report_is_refused(tmp_path, length):
    path = tmp_path / "cut.ncu-rep"
    path.write_bytes(REPORT.read_bytes()[:length])
    with pytest.raises(UsageError, match=r"cut\.ncu-rep: the report"):
        load_profile(path)


def test_a_report_with_nothing_to_read_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ncu_report", None)
    monkeypatch.delenv("CUDA_EVIDENCE_NCU", raising=False)
    monkeypatch.setattr(ncu_report_file, "machine_programs", lambda name: [])
    with pytest.raises(UsageError, match="pip install ncu-report"):
        load_profile(REPORT)


def test_a_transcript_is_no_profile():
    assert load_profile(RECORDED / "ncu/tiles.cu") is None


def test_the_profile_of_a_failed_run_is_not_compared():
    with pytest.raises(UsageError, match=r"a run that failed.*error code \(3\)"):
        load_profile(RECORDED / "ncu/fails.log")


def test_a_page_of_nothing_but_na(tmp_path):
    lines = [line for line in recorded("ncu/unknown_metric.log").split("\n") if "n/a" in line or '"ID"' in line]
    (tmp_path / "page.csv").write_text("\n".join(lines))
    with pytest.raises(UsageError, match=r"n/a.*no_such__metric"):
        load_profile(tmp_path / "page.csv")


def test_labels_give_derived_values_too():
    kernel = load_profile(RECORDED / "ncu/with_program_output.txt").kernels[0]
    assert kernel.metrics["theoretical_occupancy"].samples == [1]
