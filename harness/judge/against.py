"""Judging the turns that two builds took on one GPU."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from harness.judge import run
from harness.judge.judgement import Judgement
from harness.judge.kernel_pairs import pair_kernels
from harness.judge.observation import Observation
from harness.judge.paired import ALL_KERNELS, UNPARTNERED, timing_of, timings_of
from harness.judge.trace import compare_traces
from harness.model.numbers import CHANGE_FACTOR, Difference, Severity
from harness.model.quantities import microseconds
from harness.model.records import Evidence, Inspect, Kernel, Run, Trace
from harness.model.results import Timing
from harness.model.tracing import DURATION, merge_traces, same_within
from harness.model.verdicts import Verdict
from harness.readers.trace_names import labels_of
from harness.readers.units import Dimension, unit_named
from harness.text import count

_VERDICTS = {"slower": Verdict.CHANGED, "undecided": Verdict.DRIFT, "faster": None}
# No kernel passes while it may be this much slower. A printed time holds the host's noise too, so it may move this far.
_PLAIN_SLOWDOWN = 0.10


class PrintedTiming(NamedTuple):
    """A printed time or rate. The timing's ratio is above 1 where it is slower."""

    timing: Timing
    unit: str
    threshold: float

    @property
    def is_suspect(self) -> bool:
        return self.timing.outcome == "undecided" and self.timing.ratio > 1 + self.threshold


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
    """Gives the other build's traces as one. Undecided is `drift`, or `incomplete` if it may be much slower."""
    labels = labels_of(kernel for side in seen.rounds[0] for kernel in side.kernels())
    advice = f", against a threshold of {seen.cell.case.budget.slowdown:.1%}; budget.seconds gives it more time"
    for timing in (timing for timing in timings if timing.outcome != "same"):
        difference = Difference(
            what=f"{timing.outcome}: {labels.get(('kernel', timing.kernel), timing.kernel)}: {timing}",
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
        most = math.exp(same_within(timing.old, max(_PLAIN_SLOWDOWN, seen.cell.case.budget.slowdown)))
        is_open = timing.outcome == "undecided" and timing.high >= most
        judgement.add_difference(Verdict.INCOMPLETE if is_open else _VERDICTS[timing.outcome], difference)
    before, now = (reduce(merge_traces, (traces[side] for traces in seen.rounds)) for side in (0, 1))
    for change in compare_traces(before, now).changes:
        judgement.add_difference(None, change)
    untimed = {kernel.name for kernel in seen.rounds[0][1].kernels()} - {timing.kernel for timing in timings}
    if any(timing.kernel in (UNPARTNERED, ALL_KERNELS) for timing in timings):
        untimed = {kernel.name for kernel in seen.rounds[0][1].kernels() if DURATION not in kernel.numbers}
    judgement.unchecked += [
        f"{labels['kernel', name]} has no time in both builds to compare" for name in sorted(untimed)
    ]
    return before


def printed_timings(seen: Observation) -> list[PrintedTiming]:
    case = seen.cell.case
    threshold = case.compare.band or max(_PLAIN_SLOWDOWN, case.budget.slowdown)
    banded = replace(case, compare=replace(case.compare, band=threshold))
    runs = (Evidence(run=Run(samples=[pair[side] for pair in seen.printed])) for side in (0, 1))
    before, now = ({number.name: number for number in run.numbers(side, banded)} for side in runs)
    found = []
    for old, new in ((before[name], now[name]) for name in now if name in before):
        unit, times = unit_named(old.unit), list(zip(old.samples, new.samples, strict=False))
        if unit is None or unit.dimension not in (Dimension.TIME, Dimension.CYCLES, Dimension.RATE) or not times:
            continue
        # A time that is printed as 0 is taken for a small one, and its band then allows for the rounding.
        least = max(*old.samples, *new.samples) / 1000 or 1.0
        sign = -1 if unit.dimension is Dimension.RATE else 1
        logs = [sign * math.log(max(b, least) / max(a, least)) for a, b in times]
        timing = timing_of(old.name, times, logs, math.log1p(threshold), len(now))
        if old.unit == new.unit and old.band and not old.band.holds(timing.new):
            found.append(PrintedTiming(timing, old.unit, threshold))
    return found


def _format(value: float, unit: str) -> str:
    return f"{microseconds(value)} µs" if unit == "ns" else f"{value:.4g} {unit}"


def judge_printed_times(seen: Observation, judgement: Judgement) -> None:
    for each in (each for each in printed_timings(seen) if each.timing.outcome != "same"):
        timing, verdict = each.timing, _VERDICTS[each.timing.outcome]
        if timing.outcome == "undecided":
            verdict = Verdict.INCOMPLETE if timing.ratio > CHANGE_FACTOR else verdict if each.is_suspect else None
        interval = f"{timing.low:.3f}–{timing.high:.3f}, {count(timing.rounds, 'round')}"
        difference = Difference(
            what=f'{timing.outcome}: "{timing.kernel}"',
            shown=(_format(timing.old, each.unit), _format(timing.new, each.unit)),
            detail=f", {timing.ratio:.3f}× the time ({interval})",
            severity=Severity.TIME,
            quantity=timing.kernel,
            old=timing.old,
            new=timing.new,
            unit=each.unit,
            factor=max(timing.ratio, 1.0),
            timed=True,
        )
        judgement.add_difference(verdict, difference)
