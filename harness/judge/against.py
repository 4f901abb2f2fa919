"""Judging the turns that two builds took on one GPU."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from msgspec.structs import replace

from harness.judge import run
from harness.judge.budgets import budget_for
from harness.judge.judgement import Judgement
from harness.judge.kernel_pairs import pair_kernels
from harness.judge.observation import Observation
from harness.judge.paired import (
    ALL_KERNELS,
    FUSED,
    JITTER,
    PLAIN_SLOWDOWN,
    RELAUNCHED,
    ROUNDS_FOR_A_VERDICT,
    UNPARTNERED,
    timing_of,
    timings_of,
)
from harness.judge.trace import compare_traces
from harness.model.numbers import CHANGE_FACTOR, Difference, Severity
from harness.model.quantities import microseconds
from harness.model.records import Evidence, Inspect, Kernel, Run, Trace
from harness.model.results import Timing
from harness.model.settings import Budget, Case
from harness.model.tracing import DURATION, merge_traces, same_within
from harness.model.verdicts import Verdict
from harness.readers.kernel_names import without_number
from harness.readers.trace_names import labels_of
from harness.readers.units import Dimension, unit_named
from harness.text import count

_VERDICTS = {"slower": Verdict.CHANGED, "undecided": Verdict.DRIFT, "faster": None}


class PrintedTiming(NamedTuple):
    """A printed time or rate. The timing's ratio is above 1 where it is slower."""

    timing: Timing
    unit: str
    threshold: float
    # Its unit shows which way is slower.
    has_direction: bool

    @property
    def is_suspect(self) -> bool:
        return self.has_direction and self.timing.outcome == "undecided" and self.timing.ratio > 1 + self.threshold


def timings_against(seen: Observation) -> list[Timing]:
    pairs, budget = _inspected_pairs(seen), seen.cell.case.budget
    same_code = {new.name for _, new in pairs} - {new.name for old, new in pairs if old.code != new.code}
    own = {kernel.name: _threshold(budget, kernel.name) for kernel in seen.rounds[0][1].kernels()}
    unchanged: dict[str, float] = {}
    if seen.cell.case.inspects_loaded_code and (inspect := seen.observed.inspect):
        # A round of Python takes seconds, so a kernel that no edit reached, and is launched alike, needs less proof.
        frameworks = own.keys() - {kernel.name for kernel in inspect.kernels}
        old, new = ({each.name: set(each.shapes) for each in side.kernels()} for side in seen.rounds[0])
        # An autotuned kernel has no grid, and is edited if any of its variants was changed, added or removed.
        same_code -= {name for name, _ in _variants(seen.baseline.inspect) ^ _variants(inspect) if not new.get(name)}
        for name in (name for name in (same_code | frameworks) & own.keys() if old.get(name) == new[name]):
            is_lenient = name in frameworks and own[name] == budget.slowdown >= Budget().slowdown
            unchanged[name] = max(own[name], PLAIN_SLOWDOWN / 2) if is_lenient else own[name]
    own[RELAUNCHED] = _threshold(budget, RELAUNCHED)
    return timings_of(seen.rounds, predecessors_of(seen), same_code, budget.slowdown, own, unchanged)


def _threshold(budget: Budget, name: str) -> float:
    """A benchmark that works out its number of launches from a first timing may round it up, so that has more room."""
    return max(budget.slowdown, PLAIN_SLOWDOWN) if name == RELAUNCHED else budget_for(budget, name).slowdown


def _variants(inspect: Inspect | None) -> set[tuple[str, str]]:
    return {(without_number(each.name), each.code) for each in inspect.kernels} if inspect else set()


def predecessors_of(seen: Observation) -> dict[str, str]:
    """Each of today's kernels' names in the other build."""
    # A framework's kernels are not inspected, so those that the traces show are paired in the same way.
    traced = (Inspect(kernels=[Kernel(name=each.name, arch="") for each in side.kernels()]) for side in seen.rounds[0])
    # An autotuned kernel has no shapes, and its variants are timed as one.
    tuned = {each.name for each in seen.rounds[0][1].kernels() if not each.shapes and seen.rounds[0][1].by_code}
    pairs = [(old, new) for old, new in _inspected_pairs(seen) if without_number(new.name) not in tuned]
    # A new variant may have the number of one that has moved on.
    taken = {old.name: "" for old, new in pairs if without_number(old.name) == without_number(new.name)}
    return (
        {new.name: old.name for old, new in pair_kernels(*traced)[0]}
        | taken
        | {new.name: old.name for old, new in pairs}
    )


def _inspected_pairs(seen: Observation) -> list[tuple[Kernel, Kernel]]:
    before, now = seen.baseline.inspect, seen.observed.inspect
    return pair_kernels(before, now)[0] if before and now else []


def not_slower(seen: Observation) -> set[str]:
    """The kernels that were timed and found no slower, each by itself or else in the total that holds it."""
    if not seen.rounds:
        return set()
    outcomes = {timing.kernel: timing.outcome for timing in timings_against(seen)}
    total = outcomes.get(UNPARTNERED) or outcomes.get(ALL_KERNELS) or outcomes.get(FUSED)
    timed = (kernel.name for kernel in seen.rounds[0][1].kernels() if DURATION in kernel.numbers)
    return {name for name in timed if outcomes.get(name, total) in ("same", "faster")}


def may_be_much_slower(case: Case, timing: Timing) -> bool:
    """Whether it is undecided, and cannot pass until more is known."""
    threshold = budget_for(case.budget, timing.kernel).slowdown
    limit, most = (math.exp(same_within(timing.old, each)) for each in (threshold, max(PLAIN_SLOWDOWN, threshold)))
    # More rounds may yet prove a small slowdown.
    is_near = timing.ratio < (most if timing.rounds >= ROUNDS_FOR_A_VERDICT else limit)
    only_jitters = case.inspects_loaded_code and is_near and (timing.high - 1) * timing.old < JITTER
    return timing.outcome == "undecided" and timing.high >= most and not only_jitters


def judge_turns(seen: Observation, timings: Sequence[Timing], judgement: Judgement) -> Trace:
    """Gives the other build's traces as one. Undecided is `drift`, or `incomplete` if it may be much slower."""
    labels = labels_of(kernel for side in seen.rounds[0] for kernel in side.kernels())
    of_more_launches = None
    for timing in (timing for timing in timings if timing.outcome != "same"):
        threshold = _threshold(seen.cell.case.budget, timing.kernel)
        advice = f", against a threshold of {threshold:.1%}; budget.seconds gives it more time"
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
        verdict = Verdict.INCOMPLETE if may_be_much_slower(seen.cell.case, timing) else _VERDICTS[timing.outcome]
        if timing.kernel == RELAUNCHED and verdict:
            if not seen.asks_the_same:
                detail = "; the test or program may now ask for more work"
                verdict, difference = Verdict.DRIFT, replace(difference, detail=detail)
            of_more_launches = verdict
        judgement.add_difference(verdict, difference)
    before, now = (reduce(merge_traces, (traces[side] for traces in seen.rounds)) for side in (0, 1))
    for change in compare_traces(before, now).changes:
        is_more = change.quantity == "launches" and (change.new or 0) > (change.old or 0)
        judgement.add_difference(of_more_launches if is_more else None, change)
    untimed = {kernel.name for kernel in seen.rounds[0][1].kernels()} - {timing.kernel for timing in timings}
    if any(timing.kernel in (UNPARTNERED, ALL_KERNELS, FUSED) for timing in timings):
        untimed = {kernel.name for kernel in seen.rounds[0][1].kernels() if DURATION not in kernel.numbers}
    judgement.unchecked += [
        f"{labels['kernel', name]} has no time in both builds to compare" for name in sorted(untimed)
    ]
    return before


def printed_timings(seen: Observation) -> list[PrintedTiming]:
    case = seen.cell.case
    threshold = case.compare.band or max(PLAIN_SLOWDOWN, case.budget.slowdown)
    banded = replace(case, compare=replace(case.compare, band=threshold))
    before, now = ([pair[side] for pair in seen.printed] for side in (0, 1))
    bands = {each.name: each.band for each in run.numbers(Evidence(run=Run(samples=before)), banded)}
    # Read together, since a time that is steady within one side would pass for a constant there.
    numbers, found = list(run.numbers(Evidence(run=Run(samples=before + now)), banded)), []
    for number in (each for each in numbers if len(each.samples) == len(before + now)):
        dimension = unit.dimension if (unit := unit_named(number.unit)) else None
        has_direction = dimension in (Dimension.TIME, Dimension.CYCLES, Dimension.RATE)
        times = list(zip(number.samples, number.samples[len(before) :], strict=False))
        # A time that is printed as 0 is taken for a small one, and its band then allows for the rounding.
        least, sign = min(filter(None, number.samples), default=1) / 2, -1 if dimension is Dimension.RATE else 1
        if (has_direction or number.timed) and least > 0:
            logs = [sign * math.log(max(new, least) / max(old, least)) for old, new in times]
            timing = timing_of(number.name, times, logs, math.log1p(threshold), len(numbers))
            if not ((band := bands.get(number.name)) and band.holds(timing.new)):
                found.append(PrintedTiming(timing, number.unit, threshold, has_direction))
    return found


def _format(value: float, unit: str) -> str:
    return f"{microseconds(value)} µs" if unit == "ns" else f"{value:.4g} {unit}"


def judge_printed_times(seen: Observation, judgement: Judgement) -> None:
    for each in (each for each in printed_timings(seen) if each.timing.outcome != "same"):
        timing, verdict = each.timing, _VERDICTS[each.timing.outcome]
        if not each.has_direction:
            moved = f'"{timing.kernel}" {timing.old:.4g} → {timing.new:.4g}'
            judgement.add(
                Verdict.DRIFT if timing.outcome != "undecided" else None, f"{moved}; no unit shows if that is slower"
            )
            continue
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
