"""One cell in two revisions: the earlier one's runs are the baseline, and then the two take turns."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness.errors import HarnessError, NotApplicable, Unavailable
from harness.evidence.revisions import copy_checkout, repository_of
from harness.judge.against import may_be_much_slower, printed_timings, timings_against
from harness.judge.observation import Observation
from harness.judge.paired import LEAST_ROUNDS, ROUNDS_FOR_A_VERDICT
from harness.judge.run import is_timed
from harness.judge.verdict import missed_by
from harness.machine.launch import Launch
from harness.model.baseline import Baseline
from harness.model.cell import Target
from harness.model.results import CellResult, Finding
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.cell_check import CellCheck, holding_the_machine
from harness.pipeline.element_check import compare_elements
from harness.pipeline.job import MOVED, Job, Origin, Workspace
from harness.pipeline.machine import Machine
from harness.pipeline.new_tests import without_new_tests
from harness.pipeline.opened import opened_among
from harness.pipeline.own_code import misplaced_module, suspects
from harness.pipeline.slowdown import explain_slowdowns
from harness.pipeline.workload import asks_the_same
from harness.stages.run import run_once
from harness.stages.trace.stage import traced_run

# Enough to decide any kernel that can be decided, and a bound for programs that start at once.
_MOST_ROUNDS = 200


def check_pair(job: Job, workspace: Workspace, machine: Machine, targets: Sequence[Target]) -> CellResult:
    before, revision = job.before, job.baseline.revision
    assert before
    today = CellCheck(job, workspace, machine, targets)
    if fault := next((each for each in before.missed.values() if each.verdict is Verdict.INCOMPLETE), None):
        return _uncompared(today, Verdict.INCOMPLETE, fault.reason)
    if today.launch is None and today.judge().verdict is Verdict.INCOMPLETE:
        return today.finish()
    # With no baseline of its own it gets all of its samples. Its traces come from the turns.
    untraced = {Stage.TRACE: missed_by(NotApplicable("it is traced in turns"))}
    alone = replace(before, baseline=Baseline(), missed=untraced | before.missed)
    earlier = CellCheck(alone, replace(workspace, root=Path(before.root or workspace.root)), machine, targets)
    try:
        base = _run_own_code(earlier, None if workspace.is_bundle else before.origin)
    except Unavailable as error:
        return _uncompared(today, Verdict.INCOMPLETE, str(error))
    ran = base.stages.get(Stage.RUN)
    if base.verdict is Verdict.INCOMPLETE and not base.observed.run:
        return _uncompared(today, Verdict.INCOMPLETE, base.reason)
    if ran is None or ran.verdict is not Verdict.NEW:
        if base.verdict is not Verdict.FAILED and not base.observed.run:
            reason = ran.reason if ran else "it has run = false"
            return _uncompared(today, None, reason) if today.launch else today.finish()
        return _after_broken_base(today, base, job, workspace, machine, targets)
    today = CellCheck(replace(job, baseline=Baseline.of(base.observed, revision)), workspace, machine, targets)
    result = today.finish()
    if earlier.launch and today.launch:
        with holding_the_machine(today.launch):
            launch = _with_the_same_tests(today.seen, result, before.origin, (earlier.launch, today.launch))
            _compare_results(today.seen, base, (earlier.launch, launch))
            _time(today.seen, result, (earlier.launch, launch))
            if workspace.explains_slowdowns:
                return explain_slowdowns(today.seen, today.judge(), launch, earlier.launch)
    return today.judge()


def _run_own_code(earlier: CellCheck, origin: Origin | None) -> CellResult:
    """Raises Unavailable where it ran code that is not its own."""
    launch = earlier.launch
    if not (launch and origin and (reasons := suspects(origin, launch))):
        return earlier.finish()
    with opened_among(reasons) as opened:
        result = earlier.finish()
    # An editor may have opened the file, or the run itself may have built it again.
    if opened := opened & suspects(origin, launch).keys() if opened else opened:
        with holding_the_machine(launch), opened_among(opened) as again:
            launch.start()
        if again:
            raise Unavailable(reasons[min(again)])
    return result


def _after_broken_base(
    today: CellCheck, base: CellResult, job: Job, workspace: Workspace, machine: Machine, targets: Sequence[Target]
) -> CellResult:
    """Today's side may pass with nothing to compare only if the earlier one would have failed in any place."""
    failed, revision = base.verdict is Verdict.FAILED, job.baseline.revision
    stage, reason = base.headline(Verdict.FAILED) if failed else (Stage.RUN, base.stages[Stage.RUN].reason)
    words = f"{revision} {'is broken' if failed else 'checked nothing'}"
    today.seen.baseline = replace(today.seen.baseline, unfit=f"{words}, so only failures and claims count")
    result, verdict, doubt = today.finish(), None, job.doubt
    if result.verdict is Verdict.FAILED and failed:
        words = f"the failure was there before, at {revision}" if result.reason == reason else f"{revision} fails too"
    elif result.ran or failed:
        doubt = doubt or misplaced_module(base.observed.run, Path((job.before and job.before.root) or workspace.root))
        if not doubt and result.ran and not job.program and not workspace.is_bundle:
            moved = replace(workspace, root=copy_checkout(workspace.root, machine.scratch_folder(), untracked=False))
            origin = Origin(top=str(repository_of(workspace.root)))
            control = CellCheck(replace(job, origin=origin, obstacles=[]), moved, machine, targets).finish()
            doubt = None if control.ran and control.verdict is not Verdict.FAILED else MOVED
        if doubt:
            verdict, words = Verdict.INCOMPLETE, f"{revision} could not be checked, since {doubt}. It gave"
    today.seen.obstacles.append(Finding(stage=stage or Stage.RUN, verdict=verdict, message=f"{words}: {reason}"))
    return today.judge()


def _with_the_same_tests(
    seen: Observation, result: CellResult, origin: Origin | None, launches: tuple[Launch, Launch]
) -> Launch:
    """Today's launch for the runs that are compared. It is the whole suite's where a part cannot be run."""
    base, today = launches
    with suppress(HarnessError):
        today = without_new_tests(seen, base, today) if _is_traced(result) else today
    seen.asks_the_same = asks_the_same(seen, origin, (base.root, today.root), adds_tests=today is not launches[1])
    return today


def _compare_results(seen: Observation, base: CellResult, launches: tuple[Launch, Launch]) -> None:
    if seen.observed.buffers and not base.observed.buffers and (outcome := base.stages.get(Stage.BUFFERS)):
        message = f"the results at {seen.baseline.revision} could not be read: {outcome.reason}"
        seen.obstacles.append(Finding(stage=Stage.BUFFERS, verdict=Verdict.INCOMPLETE, message=message))
    # The digests decide where the data cannot be had.
    with suppress(Unavailable):
        seen.elements = compare_elements(seen, launches)


def _is_traced(result: CellResult) -> bool:
    return Stage.TRACE in result.stages and result.stages[Stage.TRACE].verdict is Verdict.SAME


def _time(seen: Observation, result: CellResult, launches: tuple[Launch, Launch]) -> None:
    traced, run = _is_traced(result) and launches[0].cell.case.traced, seen.baseline.run
    printed = bool(run and result.ran and result.verdict is not Verdict.FAILED and is_timed(seen.cell.case, run))
    try:
        _take_turns(seen, launches, traced=traced, printed=printed)
    except HarnessError as error:
        seen.rounds, seen.printed = [], []
        message = f"the two builds could not be timed: {error}"
        stage = Stage.TRACE if traced else Stage.RUN
        seen.obstacles.append(Finding(stage=stage, verdict=missed_by(error).verdict, message=message))


def _uncompared(today: CellCheck, verdict: Verdict | None, reason: str) -> CellResult:
    message = f"nothing was run to compare with at {today.seen.baseline.revision}: {reason}"
    today.seen.obstacles.append(Finding(stage=Stage.RUN, verdict=verdict, message=message))
    return today.finish()


def _take_turns(seen: Observation, launches: tuple[Launch, Launch], *, traced: bool, printed: bool) -> None:
    """Until every time is decided or the budget is spent. Who goes first alternates, so warming favours neither."""
    sides = [each.only([Stage.BUILD, Stage.RUN]) for each in (seen.baseline, seen.observed)]
    deadline = time.monotonic() + seen.cell.case.budget.seconds
    for done in range(_MOST_ROUNDS):
        if done >= LEAST_ROUNDS:
            undecided = [each for each in timings_against(seen) if each.outcome == "undecided"] if traced else []
            traced = bool(undecided)
            printed = printed and any(each.is_suspect for each in printed_timings(seen))
            has_verdict = not any(may_be_much_slower(seen.cell.case, each) for each in undecided)
            is_spent = time.monotonic() >= deadline and (has_verdict or done >= ROUNDS_FOR_A_VERDICT)
            if is_spent or not (traced or printed):
                return
        order = (done % 2, 1 - done % 2)
        if traced:
            traces = {side: traced_run(launches[side], sides[side]) for side in order}
            if gap := traces[0].gap or traces[1].gap:
                raise Unavailable(gap, "if that is expected, set trace = false")
            seen.rounds = [*seen.rounds, (traces[0], traces[1])]
        if printed:
            # The tracer slows the host, so printed times come from runs without it.
            samples = {side: run_once(launches[side]) for side in order}
            if any((run := sides[side].run) and samples[side].exit != run.samples[0].exit for side in order):
                raise Unavailable("a run ended in another way than the first", "look for a race in the program")
            seen.printed = [*seen.printed, (samples[0], samples[1])]
