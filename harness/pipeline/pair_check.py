"""One cell in two revisions: the earlier one's runs are the baseline, and then the two take turns on the GPU."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.judge.against import timings_against
from harness.judge.observation import Observation
from harness.judge.paired import LEAST_ROUNDS, Round
from harness.judge.verdict import missed_by
from harness.machine.launch import Launch
from harness.model.baseline import Baseline
from harness.model.cell import Target
from harness.model.results import CellResult, Finding
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.cell_check import CellCheck, holding_the_machine
from harness.pipeline.element_check import compare_elements
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine
from harness.stages.trace.stage import TraceStage

# Enough to decide any kernel that can be decided, and a bound for programs that start at once.
_MOST_ROUNDS = 200


def check_pair(job: Job, workspace: Workspace, machine: Machine, targets: Sequence[Target]) -> CellResult:
    before = job.before
    assert before
    today = CellCheck(job, workspace, machine, targets)
    if fault := next((each for each in before.missed.values() if each.verdict is Verdict.INCOMPLETE), None):
        return _uncompared(today, Verdict.INCOMPLETE, fault.reason)
    if today.launch is None:
        return today.finish()
    # With no baseline of its own it gets all of its samples. Its traces come from the turns.
    untraced = {Stage.TRACE: missed_by(NotApplicable("it is traced in turns"))}
    alone = replace(before, baseline=Baseline(), missed=untraced | before.missed)
    earlier = CellCheck(alone, replace(workspace, root=Path(before.root or workspace.root)), machine, targets)
    base = earlier.finish()
    ran = base.stages.get(Stage.RUN)
    if ran is None or ran.verdict is not Verdict.NEW:
        verdict = Verdict.INCOMPLETE if base.verdict is Verdict.INCOMPLETE else None
        return _uncompared(today, verdict, base.reason if verdict or not ran else ran.reason)
    job = replace(job, baseline=Baseline.of(base.observed, job.baseline.revision))
    today = CellCheck(job, workspace, machine, targets)
    result = today.finish()
    if earlier.launch and today.launch:
        with holding_the_machine(today.launch):
            _compare_results(today.seen, base, (earlier.launch, today.launch))
            _time(today.seen, result, (earlier.launch, today.launch))
    return today.judge()


def _compare_results(seen: Observation, base: CellResult, launches: tuple[Launch, Launch]) -> None:
    if seen.observed.buffers and not base.observed.buffers:
        outcome = base.stages[Stage.BUFFERS]
        message = f"the results at {seen.baseline.revision} could not be read: {outcome.reason}"
        seen.obstacles.append(Finding(stage=Stage.BUFFERS, verdict=Verdict.INCOMPLETE, message=message))
    # The digests decide where the data cannot be had.
    with suppress(Unavailable):
        seen.elements = compare_elements(seen, launches)


def _time(seen: Observation, result: CellResult, launches: tuple[Launch, Launch]) -> None:
    if (traced := result.stages.get(Stage.TRACE)) is None or traced.verdict is not Verdict.SAME:
        return
    try:
        seen.rounds = _take_turns(seen, launches)
    except HarnessError as error:
        message = f"the two builds could not be timed: {error}"
        seen.obstacles.append(Finding(stage=Stage.TRACE, verdict=missed_by(error).verdict, message=message))


def _uncompared(today: CellCheck, verdict: Verdict | None, reason: str) -> CellResult:
    message = f"nothing was run to compare with at {today.seen.baseline.revision}: {reason}"
    today.seen.obstacles.append(Finding(stage=Stage.RUN, verdict=verdict, message=message))
    return today.finish()


def _take_turns(seen: Observation, launches: tuple[Launch, Launch]) -> list[Round]:
    """Until every kernel is decided or the time is spent. Who goes first alternates, so warming favours neither."""
    sides = [each.only([Stage.BUILD, Stage.RUN]) for each in (seen.baseline, seen.observed)]
    deadline, rounds = time.monotonic() + seen.cell.case.budget.seconds, list[Round]()
    while len(rounds) < LEAST_ROUNDS or (
        len(rounds) < _MOST_ROUNDS
        and time.monotonic() < deadline
        and any(timing.outcome == "undecided" for timing in timings_against(replace(seen, rounds=rounds)))
    ):
        traces = {
            side: TraceStage().observe(launches[side], sides[side]) for side in (len(rounds) % 2, 1 - len(rounds) % 2)
        }
        if gap := traces[0].gap or traces[1].gap:
            raise Unavailable(gap, "if that is expected, set trace = false")
        rounds.append((traces[0], traces[1]))
    return rounds
