"""Judging the turns that two builds took on one GPU."""

from collections.abc import Sequence
from functools import reduce

from harness.judge.judgement import Judgement
from harness.judge.kernel_pairs import pair_kernels
from harness.judge.observation import Observation
from harness.judge.paired import timings_of
from harness.judge.trace import compare_traces
from harness.model.numbers import Difference, Severity
from harness.model.records import Inspect, Kernel, Trace
from harness.model.results import Timing
from harness.model.tracing import DURATION, merge_traces
from harness.model.verdicts import Verdict
from harness.readers.trace_names import labels_of

_VERDICTS = {"slower": Verdict.CHANGED, "undecided": Verdict.DRIFT, "faster": None}


def timings_against(seen: Observation) -> list[Timing]:
    before, now = seen.baseline.inspect, seen.observed.inspect
    pairs = pair_kernels(before, now)[0] if before and now else []
    differing = {new.name for old, new in pairs if old.code != new.code}
    # A command's kernels are not inspected, so those that the traces show are paired in the same way.
    traced = (Inspect(kernels=[Kernel(name=each.name, arch="") for each in side.kernels()]) for side in seen.rounds[0])
    predecessors = {new.name: old.name for old, new in (*pair_kernels(*traced)[0], *pairs)}
    same_code = {new.name for _, new in pairs} - differing
    return timings_of(seen.rounds, predecessors, same_code, seen.cell.case.budget.slowdown)


def judge_turns(seen: Observation, timings: Sequence[Timing], judgement: Judgement) -> Trace:
    """Gives the other build's traces as one. Undecided is `drift`: it passes unless strict, but is not the same."""
    labels = labels_of(kernel for side in seen.rounds[0] for kernel in side.kernels())
    advice = f", against a threshold of {seen.cell.case.budget.slowdown:.1%}; budget.seconds gives it more time"
    for timing in (timing for timing in timings if timing.outcome != "same"):
        difference = Difference(
            what=f"{timing.outcome}: {labels['kernel', timing.kernel]}: {timing}",
            detail=advice if timing.outcome == "undecided" else "",
            severity=Severity.TIME,
            kernel=timing.kernel,
            quantity=DURATION,
            old=timing.old,
            new=timing.new,
            unit="ns",
            factor=max(timing.ratio, timing.old / timing.new),
            timed=True,
        )
        judgement.add_difference(_VERDICTS[timing.outcome], difference)
    before, now = (reduce(merge_traces, (traces[side] for traces in seen.rounds)) for side in (0, 1))
    for change in compare_traces(before, now).changes:
        judgement.add_difference(None, change)
    untimed = {kernel.name for kernel in seen.rounds[0][1].kernels()} - {timing.kernel for timing in timings}
    judgement.unchecked += [
        f"{labels['kernel', name]} has no time in both builds to compare" for name in sorted(untimed)
    ]
    return before
