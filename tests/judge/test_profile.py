from itertools import combinations

import pytest

from harness.judge.counters import band_of
from harness.judge.profile import compare_profiles
from harness.model.metrics import DRAM_WRITTEN, DURATION, INSTRUCTIONS, L2_HITS, LOAD_CONFLICTS, LOAD_SECTORS
from harness.model.records import KernelProfile, Metric, Profile
from harness.stages.profile.stage import load_profile, merge_profiles
from tests.judging import changes_in
from tests.stages.profile.replay import RECORDED

RUNS = [load_profile(RECORDED / f"ncu/default_{number}.log") for number in range(1, 6)]
UNPADDED = load_profile(RECORDED / "ncu/unpadded.log")


def kernel(name="k(int)", grid="(64, 1, 1)", metric=INSTRUCTIONS, unit="", samples=(7,)):
    metrics = {metric: Metric(unit=unit, samples=list(samples))}
    return KernelProfile(name=name, grid=grid, block="(256, 1, 1)", metrics=metrics)


def runs(*each):
    return merge_profiles([Profile(kernels=kernels) for kernels in each])


def compare(metric, unit, old, new):
    return compare_profiles(*(runs([kernel(metric=metric, unit=unit, samples=samples)]) for samples in (old, new)))


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_unchanged_runs_are_quiet(size):
    for chosen in combinations(range(len(RUNS)), size):
        baseline = merge_profiles([RUNS[index] for index in chosen])
        for other in set(range(len(RUNS))) - set(chosen):
            comparison = compare_profiles(baseline, RUNS[other])
            assert (changes_in(comparison), comparison.moves) == ([], [])


@pytest.mark.parametrize("repeats", [1, 3])
def test_lost_padding_leads_with_the_bank_conflicts(repeats):
    comparison = compare_profiles(merge_profiles(RUNS[:3]), merge_profiles([UNPADDED] * repeats))
    first = comparison.moves[0]
    assert str(first).startswith("tiled<1>: shared-load bank conflicts 11,768 → 4,107,523 ")
    assert (first.factor > 2, first.confirmed) == (True, repeats == 3)
    assert all(str(move).startswith("tiled<1>: ") for move in comparison.moves)


def test_a_steady_counter_is_a_fact_to_the_digit():
    [change] = changes_in(compare(LOAD_SECTORS, "sector", [8_000_000] * 3, [8_000_001]))
    assert change == f"k: global-load sectors 8,000,000 → 8,000,001 [{LOAD_SECTORS}]"


def test_a_counter_that_varied_is_a_measurement():
    varied = [8_000_000, 8_000_100, 8_000_000]
    quiet, moved = compare(LOAD_SECTORS, "sector", varied, [8_000_500]), compare(LOAD_SECTORS, "sector", varied, [2e7])
    assert (changes_in(quiet), quiet.moves, changes_in(moved), len(moved.moves)) == ([], [], [], 1)


def test_a_counter_that_begins_to_vary_says_so():
    comparison = compare(LOAD_SECTORS, "sector", [1000] * 3, [1001, 1000, 1002])
    assert not changes_in(comparison)
    assert "varies now" in comparison.unchecked[0]


def test_one_sample_holds_a_counter_closely():
    assert not changes_in(compare(LOAD_SECTORS, "sector", [8_000_000], [8_000_100]))
    assert changes_in(compare(LOAD_SECTORS, "sector", [8_000_000], [8_100_000]))


@pytest.mark.parametrize(
    ("metric", "unit", "old", "noise", "real"),
    [
        (LOAD_CONFLICTS, "", 0, 40, 512),
        (DURATION, "ns", 2000, 4500, 9000),
        (DRAM_WRITTEN, "byte", 0, 900_000, 40_000_000),
        ("lts__t_sectors.sum", "sector", 300, 9000, 4_000_000),
        (L2_HITS, "%", 2, 12, 60),
    ],
)
def test_floors_part_noise_from_moves_even_where_samples_were_equal(metric, unit, old, noise, real):
    quiet = compare(metric, unit, [old] * 3, [noise])
    assert (changes_in(quiet), quiet.moves) == ([], [])
    assert len(compare(metric, unit, [old] * 3, [real]).moves) == 1


def test_clock_rates_are_not_the_kernels():
    assert not compare("gpc__cycles_elapsed.avg.per_second", "hz", [2e9] * 3, [5e8]).moves


@pytest.mark.parametrize(
    ("new", "changes"),
    [
        ([kernel(grid="(32, 1, 1)")], ["k: grid (64, 1, 1) → (32, 1, 1)"]),
        ([], ["k: in the baseline, and not profiled now"]),
        ([kernel(), kernel("k(float)")], ["k(float): profiled now, and not in the baseline"]),
        ([kernel(samples=())], [f"k: no longer has a value for {INSTRUCTIONS}"]),
        (
            [kernel("j(int)", samples=[9])],
            ["j(int) is profiled in place of k(int)", f"j: executed instructions 7 → 9 [{INSTRUCTIONS}]"],
        ),
    ],
)
def test_kernels_sizes_and_metrics_are_facts(new, changes):
    assert changes_in(compare_profiles(runs([kernel()]), runs(new))) == changes


def test_a_kernel_that_some_runs_lack_is_not_lost():
    both = [kernel(), kernel("j()")]
    always, sometimes = runs(both, both, both), runs([kernel()], both, [kernel()])
    assert changes_in(compare_profiles(always, sometimes)) == ["j: launched in only 1 of 3 runs"]
    lenient = compare_profiles(sometimes, runs([kernel()]))
    assert (changes_in(lenient), lenient.unchecked) == ([], ["j: launched in only 1 of 3 baseline runs"])


def test_a_grid_that_varies_is_not_lost():
    varying = runs([kernel()], [kernel(grid="(65, 1, 1)")])
    assert changes_in(compare_profiles(runs([kernel()]), varying)) == ["k: grid (64, 1, 1) → (64, 1, 1) or (65, 1, 1)"]
    assert compare_profiles(varying, runs([kernel()])).unchecked == ["k: its grid size varied in the baseline"]


def test_two_empty_profiles_are_not_the_same():
    assert changes_in(compare_profiles(Profile(), Profile()))


def test_merging_leaves_its_arguments_alone():
    merged = merge_profiles(RUNS[:2])
    assert [len(profile.kernels[0].metrics[DURATION].samples) for profile in (merged, RUNS[0])] == [2, 1]


def test_bands():
    assert band_of(LOAD_SECTORS, Metric(samples=[5, 5])) == (5, 5)
    assert band_of(DURATION, Metric(unit="ns", samples=[2000, 2000])) == (0, 5000)
