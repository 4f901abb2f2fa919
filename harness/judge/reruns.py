"""The rerun policy: run once, and repeat only what is in doubt or is to become a baseline."""

from collections.abc import Mapping

from harness.judge.bands import CONFIRMING_RUNS
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, Stage, Verdict

_NOT_REPEATED = (Verdict.SKIPPED, Verdict.INCOMPLETE)


def samples_wanted(
    result: CellResult, taken: Mapping[Stage, int], full: Mapping[Stage, int], *, recording: bool, run_failed: bool
) -> dict[Stage, int]:
    """How many samples each stage should have by now, where that is more than were `taken`.

    `full` has the size of a baseline for each stage that can be repeated. `run_failed` leaves claims out of account.
    """
    broken_claim = any(claim.holds is False and claim.stage in RUN_STAGES for claim in result.claims)
    if result.verdict is Verdict.FAILED and (run_failed or not broken_claim):
        return {}
    verdicts = {outcome.verdict for outcome in result.stages.values()}
    # Against an imported transcript, only today's runs can show what varies.
    unrecorded = not result.baseline.unfit and (recording or Verdict.NEW in verdicts or result.imported)
    goals = {}
    for stage, baseline_size in full.items():
        if result.observed.get(stage) is None or (outcome := result.stages[stage]).verdict in _NOT_REPEATED:
            continue
        # One stage's drift leaves the other baselines valid, and profiling is slow.
        may_be_accepted = Verdict.CHANGED in verdicts or outcome.verdict is Verdict.DRIFT
        # A new race may spoil only some runs, so the new code runs as often as the other revision did.
        is_paired = result.baseline.revision and result.baseline.get(stage)
        is_awaited = stage is Stage.RUN and any(each.sometimes for each in result.cell.case.expect)
        goal = baseline_size if broken_claim or may_be_accepted or unrecorded or is_paired or is_awaited else 1
        if broken_claim or outcome.in_doubt:
            goal = max(goal, baseline_size if taken[stage] >= CONFIRMING_RUNS else CONFIRMING_RUNS)
        if goal > taken[stage]:
            goals[stage] = goal
    return goals
