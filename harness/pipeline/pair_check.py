"""One cell in two revisions: the earlier one's runs are the baseline, and then the two take turns on the GPU."""

import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError, Unavailable
from harness.judge.against import timings_against, with_findings, with_timings
from harness.judge.judgement import Judgement
from harness.judge.paired import LEAST_ROUNDS, Round
from harness.machine.launch import Launch
from harness.model.cell import Target
from harness.model.results import CellResult, StageResult
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.cell_check import CellCheck, holding_the_machine
from harness.pipeline.job import Job, Workspace, missed_by
from harness.pipeline.machine import Machine
from harness.stages.trace.stage import TraceStage

# Enough to decide any kernel that can be decided, and a bound for programs that start at once.
_MOST_ROUNDS = 200


def check_pair(job: Job, site: Workspace, machine: Machine, targets: Sequence[Target]) -> CellResult:
    before = job.before
    assert before
    today = CellCheck(job, site, machine, targets)
    if fault := next((each for each in before.missed.values() if each.verdict is Verdict.INCOMPLETE), None):
        return _uncompared(today.finish(), Verdict.INCOMPLETE, fault.reason)
    if today.launch is None:
        return today.finish()
    # With no baseline of its own it gets all of its samples. Its traces come from the turns.
    untraced = {Stage.TRACE: StageResult(verdict=Verdict.SKIPPED)}
    alone = replace(before, against=None, missed=untraced | before.missed)
    earlier = CellCheck(alone, replace(site, root=Path(before.root or site.root)), machine, targets)
    baseline = earlier.finish()
    ran = baseline.stages.get(Stage.RUN)
    if ran is None or ran.verdict is not Verdict.NEW:
        verdict = Verdict.INCOMPLETE if baseline.verdict is Verdict.INCOMPLETE else None
        return _uncompared(today.finish(), verdict, baseline.reason if verdict or not ran else ran.reason)
    today = CellCheck(replace(job, baseline=baseline.observed), site, machine, targets)
    result = today.finish()
    traced = result.stages.get(Stage.TRACE)
    if not (earlier.launch and today.launch and traced and traced.verdict is Verdict.SAME):
        return result
    try:
        with holding_the_machine(today.launch):
            return with_timings(result, _take_turns(result, (earlier.launch, today.launch)))
    except HarnessError as error:
        judgement = Judgement(Stage.TRACE)
        judgement.add(missed_by(error).verdict, f"the two builds could not be timed: {error}")
        return with_findings(result, judgement)


def _uncompared(result: CellResult, verdict: Verdict | None, reason: str) -> CellResult:
    message = f"nothing was run to compare with at {result.against}: {reason}"
    judgement = Judgement(Stage.RUN if Stage.RUN in result.stages else Stage.BUILD)
    judgement.add(verdict, message)
    if verdict:
        return with_findings(result, judgement)
    return replace(result, findings=[*result.findings, *judgement.findings], unchecked=[*result.unchecked, message])


def _take_turns(result: CellResult, launches: tuple[Launch, Launch]) -> list[Round]:
    """Until every kernel is decided or the time is spent. Who goes first alternates, so warming favours neither."""
    sides = [each.only([Stage.BUILD, Stage.RUN]) for each in (result.baseline, result.observed)]
    deadline, rounds = time.monotonic() + result.cell.case.budget.seconds, list[Round]()
    while len(rounds) < LEAST_ROUNDS or (
        len(rounds) < _MOST_ROUNDS
        and time.monotonic() < deadline
        and any(timing.outcome == "undecided" for timing in timings_against(result, rounds))
    ):
        traces = {
            side: TraceStage().observe(launches[side], sides[side]) for side in (len(rounds) % 2, 1 - len(rounds) % 2)
        }
        if gap := traces[0].gap or traces[1].gap:
            raise Unavailable(gap, "if that is expected, set trace = false")
        rounds.append((traces[0], traces[1]))
    return rounds
