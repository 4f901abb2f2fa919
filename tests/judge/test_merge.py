import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.judge.merge import merge
from harness.model.records import Build, Inputs, Run
from harness.model.results import ClaimResult, exit_status
from harness.model.verdicts import Stage, Verdict
from tests.reports.cells import results, with_verdicts
from tests.reports.recorded import timed_against

verdicts = st.sampled_from(Verdict)
machines = st.builds(
    results,
    st.builds(with_verdicts, build=verdicts, run=verdicts, claims_only=st.booleans()),
    command=st.sampled_from(["verify", "record"]),
)


def merged(*sources):
    return merge({f"{number}.json": each for number, each in enumerate(sources)})


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        ("same", "skipped"),
        ("same", "incomplete"),
        ("incomplete", "skipped"),
        ("failed", "same"),
        ("changed", "new"),
        ("drift", "same"),
        ("new", "same"),
    ],
)
def test_which_verdict_stands(winner, loser, order):
    [result] = merged(*[results(with_verdicts(run=each)) for each in (winner, loser)][::order]).cells
    assert result.verdict == winner


@given(st.lists(machines, min_size=1, max_size=3))
def test_no_failure_is_hidden_or_invented_in_any_order(sources):
    statuses = {exit_status(each, strict=False) for each in sources}
    status = exit_status(merged(*sources), strict=False)
    assert (status == 1) == (1 in statuses)
    assert status == 0 or status in statuses
    assert status == exit_status(merged(*reversed(sources)), strict=False)


def test_another_variant_does_not_make_up_for_the_gpu_that_was_not_checked():
    whole = merged(results(with_verdicts(run="new", claims_only=True)), results(with_verdicts(run="incomplete")))
    assert exit_status(whole, strict=False) == 3


def test_recording_on_one_machine_does_not_excuse_a_missing_baseline_on_another():
    whole = merged(results(with_verdicts("a", run="new"), command="record"), results(with_verdicts("b", run="new")))
    assert exit_status(whole, strict=False) == 3


def test_each_machines_failure_is_told():
    [result] = merged(results(with_verdicts(run="changed")), results(with_verdicts(run="failed"))).cells
    assert [each.message for each in result.findings] == ["run was failed", "in 0.json: run was changed"]


def test_a_claim_that_one_machine_checked_is_not_unchecked():
    builder, runner = with_verdicts(build="same", run="skipped"), with_verdicts(build="same", run="same")
    builder.observed.build, runner.observed.run = Build(), Run()
    builder.claims = [ClaimResult(sentence="fast", check="a", stage=Stage.RUN, holds=None)]
    builder.unchecked = ['claim "fast": it needs the run stage']
    runner.claims = [ClaimResult(sentence="fast", check="a", stage=Stage.RUN, holds=True)]
    [result] = merged(results(builder), results(runner)).cells
    assert ([claim.holds for claim in result.claims], result.unchecked) == ([True], [])
    assert list(result.observed.records()) == ["build", "run"]


def test_results_of_two_commits_do_not_add_up_to_a_pass():
    builder, runner = with_verdicts(build="same", run="skipped"), with_verdicts(build="same", run="same")
    builder.observed.build = Build(inputs=Inputs(files={"main.cu": "new"}))
    runner.observed.build = Build(inputs=Inputs(files={"main.cu": "old"}))
    [result] = merged(results(builder), results(runner)).cells
    assert result.verdict == "incomplete"
    assert "different versions of main.cu" in result.findings[-1].message


def test_a_revision_its_timings_and_the_uncompiled_sources_survive():
    builder, runner = results(with_verdicts(build="same", trace="skipped")), results(timed_against("slower"))
    builder.cells[0].cell, builder.uncompiled = runner.cells[0].cell, ["idle.cu"]
    whole = merged(builder, runner)
    assert (whole.cells[0].baseline.revision, whole.uncompiled) == ("main", ["idle.cu"])
    assert whole.cells[0].timings == runner.cells[0].timings != []
