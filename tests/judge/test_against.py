import math
import random

import pytest

from harness.judge.against import judge_turns, timings_against
from harness.judge.claims import check_claims
from harness.judge.device_code import compare_device_code
from harness.judge.judgement import Judgement
from harness.judge.observation import Observation
from harness.judge.paired import ALL_KERNELS, FUSED, UNPARTNERED, _t_quantile, timings_of
from harness.judge.trace import compare_traces
from harness.model.baseline import Baseline
from harness.model.cell import Cell
from harness.model.records import Activity, Evidence, FailedCall, Inspect, Kernel, Trace
from harness.model.settings import Budget, Case, CaseSettings, Claim, Expectation, KernelBudget
from harness.model.verdicts import Stage
from tests.judging import changes_in, judged_stage

USUAL = {"registers": 30, "shared": 0, "stack": 0, "spill_stores": 0}


def built(*names, embedded=("sm_90",), **resources):
    kernels = [Kernel(name=name, arch="sm_90", code=name, resources=USUAL | resources) for name in names or ["k()"]]
    return Inspect(embedded=list(embedded), kernels=kernels)


@pytest.mark.parametrize(
    ("before", "now", "budget", "verdict"),
    [
        ({}, {"spill_stores": 4}, {}, "changed"),
        ({"spill_stores": 1696}, {}, {}, "same"),
        ({}, {"spill_stores": 4, "stack": 8}, {"spill_bytes": 8}, "same"),
        ({}, {"stack": 8}, {}, "changed"),
        ({}, {"registers": 32}, {}, "same"),
        ({}, {"registers": 33}, {}, "changed"),
        ({}, {"registers": 32}, {"registers": 1}, "changed"),
        ({"registers": 128}, {"registers": 128, "shared": 48 << 10}, {}, "same"),
        ({}, {"shared": 48 << 10}, {}, "changed"),
        ({"embedded": ["sm_90", "compute_90"]}, {}, {}, "changed"),
        ({}, {"embedded": ["sm_90", "compute_90"]}, {}, "same"),
    ],
)
def test_only_worse_code_fails_and_every_difference_is_told(before, now, budget, verdict):
    judgement = judged_stage("inspect", built(**now), built(**before), revision="main", budget=Budget(**budget))
    assert (judgement.verdict, bool(judgement.findings)) == (verdict, True)


@pytest.mark.parametrize("name", ["k(int)", "k<2>()", "renamed()"])
def test_a_new_signature_or_name_does_not_hide_spills(name):
    judgement = judged_stage("inspect", built(name, "other()", stack=8), built("k()", "other()"), revision="main")
    assert {each.difference.kernel for each in judgement.findings if each.verdict} == {name, "other()"}


def test_an_added_kernel_shows_its_resources():
    changes = changes_in(compare_device_code(built("k()"), built("k()", "more()"), same_inputs=False))
    assert changes == ["more: kernel added (registers 30)"]


def test_a_star_is_every_kernel():
    def check(inspect):
        [result] = check_claims(
            {"c": Claim(check='resource("*", "stack") == 0')}, CaseSettings(), Evidence(inspect=inspect), None
        )
        return result.holds, result.numbers

    mixed = built("a()", "b()", "c()")
    assert check(mixed) == (True, "all 3 kernels")
    mixed.kernels[1].resources["stack"] = 8
    assert check(mixed) == (False, "b(): stack = 8")
    assert check(Inspect())[0] is False


def trace(**kernels):
    numbers = {name: {"duration": [round(time)], "launches": [launches]} for name, (time, launches) in kernels.items()}
    activities = [Activity(kind="kernel", name=name, numbers=each) for name, each in numbers.items()]
    return Trace(runs=1, processes=1, activities=activities)


def outcome(ratio, noise=0.002, rounds=6, time=100_000, launches=10, seed=0):
    chance = random.Random(seed)
    pairs = [
        (trace(k=(time, 10)), trace(k=(time * ratio * math.exp(chance.gauss(0, noise)), launches)))
        for _ in range(rounds)
    ]
    return timings_of(pairs, {}, {"k"}, 0.02)[0].outcome


def test_each_outcome():
    assert [outcome(ratio) for ratio in (1.03, 0.97, 1.0, 1.01, 1.02)] == [
        "slower",
        "faster",
        "same",
        "same",
        "undecided",
    ]
    assert (outcome(1.0, noise=0.05), outcome(2.0, rounds=2), outcome(1.03, time=1000)) == (
        "undecided",
        "undecided",
        "same",
    )


def test_work_that_is_split_into_other_launches_is_not_slower():
    assert (outcome(2.0, launches=5), outcome(1.0, launches=20), outcome(2.5, launches=5)) == ("same", "same", "slower")


@pytest.mark.parametrize("ratio", [1.03, 10])
def test_a_benchmark_that_runs_for_a_fixed_time_is_judged_by_its_mean(ratio):
    varying = [(trace(k=(1e5, n)), trace(k=(1e5 * ratio, round(n / ratio)))) for n in (2000, 1999, 2001)]
    steady = [(trace(k=(1e5, 2000)), trace(k=(1e5 * ratio, round(2000 / ratio))))] * 3
    for side in steady[0]:
        side.activities[0].shapes = {"grid 1, block 32": side.activities[0].numbers["launches"]}
    assert [timings_of(pairs, {}, (), 0.02)[0].outcome for pairs in (varying, steady)] == ["slower", "slower"]


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ({"fused": (1.5e5, 1)}, [(UNPARTNERED, "faster")]),
        ({"fused": (2.5e5, 1)}, [(UNPARTNERED, "slower")]),
        ({"a": (1e5, 1), "b": (1e5, 1), "added": (1e4, 1)}, [("a", "same"), ("b", "same"), (ALL_KERNELS, "slower")]),
        ({"a": (1e5, 1), "b": (5e4, 1), "split": (5e4, 1)}, [("a", "same"), ("b", "faster"), (ALL_KERNELS, "same")]),
        ({"a": (1e5, 1)}, [("a", "same")]),
        ({"a": (1.5e5, 1)}, [(FUSED, "faster")]),
        ({"a": (2.5e5, 1)}, [(FUSED, "slower")]),
    ],
)
def test_kernels_with_no_partner_are_compared_in_total(now, expected):
    timings = timings_of([(trace(a=(1e5, 1), b=(1e5, 1)), trace(**now))] * 3, {}, (), 0.02)
    assert [(each.kernel, each.outcome) for each in timings] == expected


def test_a_removed_kernel_excuses_neither_unchanged_code_nor_fewer_launches():
    for launches, same_code in ((10, {"a"}), (8, ())):
        pairs = [(trace(a=(1e5, 10), b=(1e5, 10)), trace(a=(1.5e5, launches)))] * 3
        assert [(each.kernel, each.outcome) for each in timings_of(pairs, {}, same_code, 0.02)] == [("a", "slower")]


def test_a_slower_fusion_shows_in_a_benchmark_that_runs_for_a_fixed_time():
    pairs = [(trace(a=(1e5, n), b=(1e5, n)), trace(fused=(4e5, n // 2))) for n in (1000, 1002, 998)]
    assert [(each.outcome, each.ratio) for each in timings_of(pairs, {}, (), 0.02)] == [("slower", 2)]


@pytest.mark.parametrize(("spread", "verdict"), [(0.003, "drift"), (0.05, "incomplete")])
def test_an_undecided_kernel_that_may_be_a_tenth_slower_is_incomplete(spread, verdict):
    rounds = [(trace(k=(1e5, 1)), trace(k=(1.02e5 * (1 + step * spread), 1))) for step in (-1, 0, 1, 0)]
    seen, judgement = Observation(cell=Cell(Case(name="k"), None, None), rounds=rounds), Judgement(Stage.TRACE)
    judge_turns(seen, timings_against(seen), judgement)
    assert judgement.verdict == verdict


@pytest.mark.parametrize(
    ("launches", "fingerprint", "changed"), [(1990, "", False), (1000, "", True), (1999, "edited", True)]
)
def test_launches_that_follow_the_clock_are_no_fact(launches, fingerprint, changed):
    now = trace(k=(1.005e5, launches))
    now.fingerprint = fingerprint
    assert bool(compare_traces(trace(k=(1e5, 2000)), now).changes) is changed


def test_noise_alone_is_seldom_called_slower():
    assert sum(outcome(1.0, noise=0.05, rounds=3, seed=seed) == "slower" for seed in range(300)) <= 1


def test_a_noisy_control_keeps_a_steady_kernel_undecided():
    pairs = [(trace(k=(1e5, 1), c=(1e5, 1)), trace(k=(1.03e5, 1), c=(time, 1))) for time in (0.9e5, 1.1e5, 1e5)]
    assert [timings_of(pairs, {}, controls, 0.02)[0].outcome for controls in ((), {"c"})] == ["slower", "undecided"]


def test_students_t_matches_the_tables():
    found = [_t_quantile(risk, freedom) for risk, freedom in ((0.05, 1), (0.05, 2), (0.01, 5), (0.001, 30))]
    assert found == pytest.approx([12.706, 4.303, 4.032, 3.646], abs=0.001)


@pytest.mark.parametrize(
    ("kernel", "ratios", "expected"),
    [
        ("own", (0.99, 1.0, 1.02), "same"),
        ("own", (0.88, 1.02, 1.15), "undecided"),
        ("framework", (1.02, 1.03, 1.04), "same"),
        ("framework", (1.08, 1.09, 1.11), "undecided"),
        ("framework", (0.92, 1.04, 1.15), "undecided"),
    ],
)
def test_a_commands_unchanged_kernel_passes_only_if_it_cannot_be_a_tenth_slower(kernel, ratios, expected):
    seen = Observation(
        cell=Cell(Case(name="k", command=("python",)), None, None),
        baseline=Baseline(inspect=built("own"), revision="main"),
        observed=Evidence(inspect=built("own")),
        rounds=[(trace(**{kernel: (1e5, 1)}), trace(**{kernel: (1e5 * ratio, 1)})) for ratio in ratios],
    )
    assert [each.outcome for each in timings_against(seen)] == [expected]


def python_verdict(own, framework=((1e5, 1e5),) * 8, *, edited="", launches=(1, 1), **budget):
    """Of a test suite with 19 more kernels of a framework. Times are in nanoseconds, a pair for each round."""
    now = built("own", "own#2")
    for kernel in now.kernels:
        kernel.code += "edited" * (kernel.name == edited)
    steady = {f"framework{number}": (1e5, 1) for number in range(19)}
    rounds = [
        tuple(trace(own=(mine[side], 1), framework=(theirs[side], launches[side]), **steady) for side in (0, 1))
        for mine, theirs in zip(own, framework, strict=False)
    ]
    # The user's own kernel is autotuned, and so has no grid.
    for kernel in (kernel for pair in rounds for side in pair for kernel in side.activities[1:]):
        kernel.shapes = {"grid 1, block 32": kernel.numbers["launches"]}
    cell, judgement = (
        Cell(Case(name="k", command=("python",), budget=Budget(**budget)), None, None),
        Judgement(Stage.TRACE),
    )
    before = Baseline(inspect=built("own", "own#2"), revision="main")
    seen = Observation(cell=cell, baseline=before, observed=Evidence(inspect=now), rounds=rounds)
    judge_turns(seen, timings_against(seen), judgement)
    return judgement.verdict


@pytest.mark.parametrize(
    ("framework", "verdict"),
    [
        pytest.param([(1264, 1184), (1120, 1344), (1296, 1152)], "same", id="a short kernel jitters"),
        pytest.param([(3e5, 3e5), (3.01e5, 9e5), (3e5, 3.01e5)], "incomplete", id="a third of the rounds are slow"),
        pytest.param([(3e5, 3e5), (3.01e5, 9e5), *[(3e5, 3.01e5)] * 2], "same", id="one round of four is disturbed"),
        pytest.param([(1e4, 10800), (10050, 10750), (9950, 10820)], "incomplete", id="every round is a little slower"),
        pytest.param([(1264, 1900), (1120, 1800), (1296, 1850)], "incomplete", id="an argument gives it more work"),
        pytest.param([(3e5, 3e5), (3.01e5, 9e5), (3e5, 4e5)], "incomplete", id="most rounds are slower"),
    ],
)
def test_a_few_rounds_of_python_pass_an_unchanged_kernel_that_only_noise_moved(framework, verdict):
    assert python_verdict([(1e5, 1e5)] * 4, framework) == verdict


@pytest.mark.parametrize(("launches", "verdict"), [((1, 1), "same"), ((10**6, 10**6), "incomplete")])
def test_jitter_excuses_a_single_launch_but_not_a_precise_mean(launches, verdict):
    assert python_verdict([(1e5, 1e5)] * 3, [(2000, 2800), (2000, 2000), (2010, 2800)], launches=launches) == verdict


@pytest.mark.parametrize(
    ("budget", "verdict"),
    [
        ({}, "same"),
        ({"slowdown": 0.01}, "incomplete"),
        ({"kernels": {"framework": KernelBudget(slowdown=0.03)}}, "incomplete"),
    ],
)
def test_a_tight_budget_holds_for_a_frameworks_kernel(budget, verdict):
    assert python_verdict([(1e5, 1e5)] * 3, [(1e6, 1.04e6), (1e6, 1.043e6), (1e6, 1.037e6)], **budget) == verdict


@pytest.mark.parametrize(("edited", "verdict"), [("", "same"), ("own#2", "incomplete")])
def test_an_autotuned_kernel_is_edited_if_any_variant_is(edited, verdict):
    assert python_verdict([(3000, 3800), (3300, 3200), (3000, 3900)], edited=edited) == verdict


@pytest.mark.parametrize(
    ("own", "verdict"),
    [
        pytest.param([(1e5, 1.2e5), (1e5, 1.21e5), (1e5, 1.205e5)], "changed", id="the framework widens nothing"),
        pytest.param([(1376, 1344), (1344, 1376), (1344, 1344)], "drift", id="within a microsecond"),
        pytest.param([(4000, 4320), (4000, 4300), (4000, 4340)], "incomplete", id="more rounds may prove it"),
        pytest.param([(1344, 1568), (1376, 1504), (1344, 1504), (1344, 1536)], "incomplete", id="but a tenth slower"),
    ],
)
def test_an_edited_kernel_of_a_python_suite(own, verdict):
    assert python_verdict(own, edited="own") == verdict


def test_one_lucky_round_of_the_base_does_not_keep_a_short_kernel_undecided():
    assert python_verdict([(1e5, 1e5)] * 8, [(2464, 3700), *[(3344, 3300), (3344, 3750)] * 3, (3600, 3700)]) == "same"


def test_a_disturbed_round_does_not_hide_a_slowdown():
    rounds = [(4600 + 8 * step, 6200 - 8 * step) for step in range(7)]
    assert python_verdict([*rounds, (7900, 6180)], edited="own") == "changed"


def test_a_kernel_with_two_speeds_is_not_called_slower_for_drawing_the_slow_one_often():
    assert python_verdict([(4100, 6200)] * 6 + [(6200, 4100)] * 2, edited="own") == "incomplete"


@pytest.mark.parametrize(("codes", "verdict"), [((9,), "same"), ((9, 700), "failed"), ((700,), "changed")])
def test_an_expected_failed_call_that_is_not_named_is_one_error_and_the_same_as_before(codes, verdict):
    before, now = (
        Trace(runs=1, processes=1, failed_calls=[FailedCall(name="cudaLaunchKernel", code=n, counts=[1]) for n in each])
        for each in ((9,), codes)
    )
    assert judged_stage("trace", now, before, revision="main", expect=(Expectation(stage="trace"),)).verdict == verdict


@pytest.mark.parametrize(
    ("now", "asks_the_same", "verdict"),
    [
        pytest.param({"a": (1e5, 20), "b": (1e5, 10)}, True, "changed", id="the library launches it twice"),
        pytest.param({"a": (1e5, 20), "b": (1e5, 10)}, False, "drift", id="the test may ask for more"),
        pytest.param({"a": (5.2e4, 20), "b": (1e5, 10)}, True, "same", id="the work is split"),
        pytest.param({"a": (1e5, 15), "b": (1e5, 5)}, True, "same", id="the work moved between kernels"),
        pytest.param({"a": (1e5, 20)}, True, "same", id="it took over from a removed kernel"),
        pytest.param({"a": (0.97e5, 11), "b": (1e5, 10)}, True, "same", id="a benchmark rounds up"),
    ],
)
def test_more_launches_are_a_slowdown_unless_the_program_may_ask_for_them(now, asks_the_same, verdict):
    rounds = [(trace(a=(1e5, 10), b=(1e5, 10)), trace(**now))] * 3
    seen = Observation(cell=Cell(Case(name="k"), None, None), rounds=rounds, asks_the_same=asks_the_same)
    judge_turns(seen, timings_against(seen), judgement := Judgement(Stage.TRACE))
    assert judgement.verdict == verdict
