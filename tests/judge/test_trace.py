import pytest
from msgspec.structs import replace

from harness.errors import UsageError
from harness.judge.expressions import Lookup
from harness.judge.lookups import Lookups
from harness.model.records import Evidence, Inspect, Kernel
from harness.model.settings import CaseSettings, Expectation, TraceSettings
from tests.judging import judged_stage
from tests.traces import traced

BASELINE = ("ok", "ok-2", "ok-3")


def judged(*names, baseline=BASELINE, inspect=None, expect=(), band=None):
    expectations = [Expectation(stage="trace", error=error) for error in expect]
    before = replace(traced(*baseline), fingerprint="before an edit") if baseline else None
    settings = {"expect": expectations, "trace": TraceSettings(band=band)}
    return judged_stage("trace", traced(*names), before, beside={"inspect": inspect}, **settings)


def traced_number(trace, subject, quantity):
    return Lookups(CaseSettings(), Evidence(trace=trace), None).value(Lookup("trace", subject, quantity))


def said(judgement):
    return judgement.verdict, [finding.message for finding in judgement.findings]


def test_another_run_is_the_same():
    judgement = judged("ok-4")
    assert (said(judgement), judgement.in_doubt, judgement.unchecked) == (("same", []), False, [])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("no-fill", "fill: launches 1 → 0"),
        ("graph", "fill: launches 1 → 4"),
        ("narrow", "fill: grid 64, block 256 → grid 64, block 128"),
        ("pageable", "copies host to device: bytes of pinned memory 1,048,576 → 0"),
        ("bad-query", "cudaSetDevice failing with cudaErrorInvalidDevice (101): calls 0 → 1"),
    ],
)
def test_a_fact_that_differs_is_named_once(name, change):
    assert said(judged(name)) == ("changed", [change])


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bad-launch", "cudaLaunchKernel of fill failed with cudaErrorInvalidValue (1): a block may have 1,024"),
        ("bad-copy", "cudaMemcpy failed with cudaErrorInvalidValue (1): a pointer, size or direction"),
        ("bad-address", "cudaDeviceSynchronize failed with cudaErrorIllegalAddress (700): an earlier kernel"),
    ],
)
def test_failed_work_fails_with_no_baseline(name, words):
    verdict, [message] = said(judged(name, baseline=()))
    assert (verdict, message.startswith(words)) == ("failed", True)


@pytest.mark.parametrize("name", ["torch", "bad-query"])
def test_a_librarys_probing_and_a_question_are_no_failures(name):
    assert judged(name, baseline=()).verdict == "same"


def test_an_expectation_excuses_only_what_it_names():
    assert judged("bad-launch", baseline=(), expect=["cudaLaunchKernel"]).expected
    assert judged("ok", baseline=(), expect=["cudaLaunchKernel"]).verdict == "failed"
    both = judged("bad-launch", "bad-copy", baseline=(), expect=["cudaLaunchKernel"])
    assert (both.verdict, both.expected, len(both.findings)) == ("failed", None, 1)


def test_15_percent_more_work_is_confirmed_in_three_runs_and_named():
    assert said(judged("slower")) == ("same", [])
    verdict, [message] = said(judged(*["slower"] * 3))
    assert (verdict, message.startswith("spin<0>: GPU time 225.1 µs → 258")) == ("changed", True)
    assert judged(*["slower"] * 3, band=0.2).verdict == "same"


def test_what_varies_is_unchecked_but_must_not_vanish():
    varying = judged("ok", baseline=("ok", "graph"))
    assert (varying.verdict, "fill: launches vary from run to run" in varying.unchecked) == ("same", True)
    assert judged("no-fill", baseline=("ok", "graph")).verdict == "changed"


def test_a_trace_with_a_gap_is_incomplete_though_its_facts_differ():
    assert judged("quick-exit").verdict == "incomplete"


def test_only_the_programs_own_idle_kernels_are_listed():
    names = ["fill(float *)", "fill#2(float *)", "unused(float *)", "cub::detail::EmptyKernel<void>()"]
    inspect = Inspect(kernels=[Kernel(name=name, arch="sm_90") for name in names])
    assert judged("ok", inspect=inspect).unchecked == ["kernel unused was never launched"]


def test_numbers_for_claims():
    trace = traced(*BASELINE)
    assert traced_number(trace, "spin<0>", "launches") == 5
    assert traced_number(trace, "device to device", "bytes") == 0
    for subject, quantity, words in (
        ("spin", "launches", "2 kernels"),
        ("fil", "x", "fill"),
        ("fill", "time", "has no"),
    ):
        with pytest.raises(UsageError, match=words):
            traced_number(trace, subject, quantity)
