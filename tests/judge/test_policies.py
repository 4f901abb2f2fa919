"""What a difference means with each kind of baseline, and when a moved time is put down to the host."""

import pytest
from msgspec.structs import replace

from harness.judge.cell import judge_cell
from harness.judge.judgement import Judgement
from harness.judge.observation import Observation
from harness.judge.trace import compare_traces
from harness.judge.verdict import decide
from harness.model.baseline import Baseline
from harness.model.records import Activity, Build, Evidence, GpuIdentity, Inspect, Kernel, Profile, Provenance, Trace
from harness.model.results import Finding
from harness.model.settings import Claim
from harness.model.verdicts import Stage, Verdict
from tests.judging import find_move
from tests.reports.cells import cell, run_of, timed


def seen_on(card, milliseconds, *, code="a", launches=(1, 1, 1), source="x"):
    made = Provenance(gpu=GpuIdentity(product="H100", arch="sm_90", multiprocessors=132, uuid_hash=card))
    kernel = Activity(kind="kernel", name="k()", numbers={"launches": list(launches), "duration": [50_000] * 3})
    return Evidence(
        build=Build(),
        inspect=Inspect(embedded=["sm_90"], kernels=[Kernel(name="k()", arch="sm_90", code=code)]),
        run=replace(timed(milliseconds), provenance=made, fingerprint=source),
        trace=Trace(runs=3, processes=1, activities=[kernel]),
    )


def judged(before, now, of=None, **more):
    baseline = before if isinstance(before, Baseline) else Baseline.of(before)
    return judge_cell(Observation(cell=of or cell(), baseline=baseline, observed=now, **more))


@pytest.mark.parametrize(
    ("now", "verdict"),
    [
        (seen_on("other", 15), "same"),
        (seen_on("other", 15, code="b"), "drift"),
        (seen_on("other", 15, launches=(1, 2, 1)), "drift"),
        (seen_on("other", 15, source="edited"), "changed"),
        (seen_on("own", 15), "drift"),
        (seen_on("own", 25), "changed"),
    ],
    ids=["only the host", "other code", "unchecked work", "an edit", "the same card", "more than twice"],
)
def test_a_printed_time_is_the_hosts_only_if_all_else_held(now, verdict):
    assert judged(seen_on("own", 10), now).stages[Stage.RUN].verdict == verdict


def scores(middle):
    return Evidence(run=run_of(*(f"accuracy {middle + n / 1000:.3f}" for n in range(5))))


def test_a_moved_number_that_is_no_time_counts_as_a_fact():
    assert judged(scores(0.9), scores(0.5)).stages[Stage.RUN].facts_differ
    assert not judged(seen_on("own", 10), seen_on("own", 25)).stages[Stage.RUN].facts_differ


def test_against_a_revision_a_printed_time_is_no_finding_but_another_number_is():
    assert judged(Baseline.of(scores(0.9), "main"), scores(0.3)).verdict == "changed"
    assert judged(Baseline(run=timed(10), revision="main"), Evidence(run=timed(25))).verdict == "same"


def test_a_baseline_predates_a_default_stage_but_not_one_that_the_case_asks_for():
    now = replace(seen_on("own", 10), profile=Profile())
    stages = judged(now.only(["build", "inspect", "run"]), now).stages
    assert (stages[Stage.TRACE].verdict, stages[Stage.PROFILE].verdict) == ("skipped", "new")


def test_on_another_variant_of_a_gpu_the_code_is_still_compared():
    stages = judged(
        replace(Baseline.of(seen_on("own", 10)), unfit="a PCIe card"), seen_on("other", 99, code="b")
    ).stages
    assert (stages[Stage.INSPECT].verdict, stages[Stage.RUN].verdict) == ("changed", "new")


def test_a_later_finding_never_makes_a_verdict_milder():
    milder = Judgement(Stage.RUN)
    milder.add(Verdict.DRIFT, "a little")
    assert decide(judged(scores(0.9), scores(0.3)), [milder]).verdict == "changed"


def test_an_obstacle_keeps_a_cell_from_passing():
    obstacle = Finding(stage=Stage.RUN, verdict=Verdict.INCOMPLETE, message="the base could not run")
    result = judged(scores(0.9), scores(0.9), obstacles=[obstacle])
    assert (result.verdict, result.reason) == ("incomplete", "the base could not run")


def test_a_claim_does_not_hold_on_the_word_of_a_run_that_failed():
    of = cell(values={"total": "sum"}, claims={"it adds up": Claim(check="total == 42")})
    [claim] = judged(Evidence(), Evidence(run=run_of("sum 42\nFAILED")), of).claims
    assert claim.holds is None


def test_results_that_vary_because_their_seeds_were_set_free_are_no_race():
    def unsteady(seeds):
        before = Evidence(run=replace(run_of(*["sum 42"] * 5), seeds=seeds))
        return judged(before, Evidence(run=run_of("sum 42", "sum 7", "sum 19"))).stages[Stage.RUN].unsteady

    assert (unsteady("pinned"), unsteady("free")) == (False, True)


def test_a_fact_that_any_run_still_gives_is_unchecked_and_not_changed():
    found = compare_traces(seen_on("own", 10, launches=(4, 4)).trace, seen_on("own", 10, launches=(5, 4)).trace)
    assert (found.changes, found.unchecked) == ([], ["k: launches vary from run to run"])


def test_a_move_is_confirmed_only_by_most_of_the_runs():
    moves = (find_move("t", [10, 10.1], [10] * steady + [99] * (9 - steady)) for steady in (3, 4))
    assert [move.confirmed for move in moves] == [True, False]
