import pytest
from msgspec.structs import replace

from harness.judge.reruns import samples_wanted
from harness.model.records import Profile, Run
from harness.model.results import ClaimResult
from harness.model.verdicts import Stage
from tests.reports.cells import with_verdicts

FULL = {Stage.RUN: 5, Stage.PROFILE: 3}


def wanted(run, profile="same", *, runs=1, doubt=False, claim=None, claims_only=False, recording=False, crashed=False):
    result = with_verdicts(run=run, profile=profile, claims_only=claims_only)
    result.observed.run, result.observed.profile = Run(), Profile()
    result.stages[Stage.RUN] = replace(result.stages[Stage.RUN], in_doubt=doubt)
    result.claims = [ClaimResult(sentence="fast", check="a", stage=claim, holds=False)] if claim else []
    return samples_wanted(result, {Stage.RUN: runs, Stage.PROFILE: 1}, FULL, recording=recording, run_failed=crashed)


def test_what_agrees_with_its_baseline_runs_once():
    assert wanted("same") == {}


@pytest.mark.parametrize(("verdict", "recording"), [("new", False), ("changed", False), ("same", True)])
def test_what_may_become_a_baseline_gets_all_of_its_samples(verdict, recording):
    assert wanted(verdict, recording=recording) == FULL


def test_what_cannot_be_stored_is_not_sampled_for_that():
    assert wanted("new", "new", claims_only=True, recording=True) == {}


def test_a_doubt_gets_three_runs_and_then_the_rest():
    assert [wanted("same", doubt=True, runs=runs) for runs in (1, 3, 5)] == [{Stage.RUN: 3}, {Stage.RUN: 5}, {}]


def test_a_drift_repeats_only_its_own_stage():
    assert (wanted("drift"), wanted("same", "drift")) == ({Stage.RUN: 5}, {Stage.PROFILE: 3})


def test_a_failure_is_repeated_only_where_a_measured_claim_is_all_that_broke():
    assert wanted("failed", claim=Stage.RUN) == FULL
    assert wanted("failed", claim=Stage.RUN, crashed=True) == {}
    assert wanted("failed", claim=Stage.INSPECT) == {}
    assert wanted("failed", recording=True) == {}


def test_a_waived_run_is_not_repeated():
    assert wanted("skipped", recording=True) == {Stage.PROFILE: 3}
