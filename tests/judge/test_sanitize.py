"""Expected sanitizer errors, judged on logs that were recorded on an H100."""

import pytest

from harness.model.records import Sanitize, SanitizerReport
from harness.model.settings import Expectation
from harness.readers.sanitizer import read_sanitizer
from tests.judging import judged_stage
from tests.stages.profile.replay import recorded

RACE = Expectation(stage="sanitize", error="Race reported")
OVERRUN = Expectation(stage="sanitize", error="Invalid __global__ write")
ANY = Expectation(stage="sanitize")


def report(*logs):
    errors = [fault.as_error() for name in logs for fault in read_sanitizer(recorded(f"sanitizer/{name}.log")).faults]
    return SanitizerReport(clean=not errors, summary="", errors=errors)


def judged(*expectations, baseline=None, **reports):
    return judged_stage(
        "sanitize",
        Sanitize(reports=reports),
        baseline and Sanitize(reports=baseline, expected="x"),
        expect=expectations,
    )


def test_an_expected_race_does_not_hide_an_overrun():
    both = {"memcheck": report("memcheck_overrun"), "racecheck": report("racecheck_race")}
    judgement = judged(RACE, **both)
    assert (judgement.verdict, judgement.expected) == ("failed", None)
    assert all(finding.message.startswith("memcheck: ") for finding in judgement.findings)
    assert judged(RACE, OVERRUN, **both).verdict == judged(RACE, ANY, **both).verdict == "same"
    assert [judged(ANY, **each).verdict for each in (both, {"racecheck": both["racecheck"]})] == ["failed", "same"]


def test_what_other_tools_make_of_the_expected_error_passes():
    crashed = SanitizerReport(clean=False, summary="the program failed under the sanitizer (exit status 1)")
    overrun = report("memcheck_overrun")
    error = next(each for each in overrun.errors if each.kernel)
    same_line = report("initcheck_unset")
    for each in same_line.errors:
        each.file, each.line = error.file, error.line
    judgement = judged(OVERRUN, memcheck=overrun, racecheck=crashed, initcheck=same_line)
    assert (judgement.verdict, judgement.expected) == ("same", '"Invalid __global__ write"')


@pytest.mark.parametrize(
    "summary",
    ["the program did not end within 600 s under the sanitizer", "the program failed under the sanitizer (SIGKILL)"],
)
def test_a_hang_or_a_crash_is_not_the_error_that_was_expected(summary):
    judgement = judged(ANY, racecheck=SanitizerReport(clean=False, summary=summary))
    assert (judgement.verdict, judgement.expected) == ("failed", None)
    assert [finding.message for finding in judgement.findings] == [f"racecheck: {summary}"]


def test_the_expected_error_in_another_kernel_is_a_change():
    invalid = Expectation(stage="sanitize", error="Invalid __global__")
    baseline = {"memcheck": report("memcheck_overrun")}
    assert judged(invalid, baseline=baseline, **baseline).verdict == "same"
    judgement = judged(invalid, baseline=baseline, memcheck=report("memcheck_overrun", "memcheck_library"))
    assert [(finding.verdict, finding.message) for finding in judgement.findings] == [
        ("changed", "memcheck now finds errors in library, which had none in the baseline")
    ]


def test_another_error_of_the_same_tool_in_another_kernel_is_not_covered():
    both = report("memcheck_overrun", "memcheck_library")
    named = Expectation(stage="sanitize", error="in library")
    assert judged(named, memcheck=report("memcheck_library")).verdict == "same"
    assert judged(named, memcheck=both).verdict == "failed"
