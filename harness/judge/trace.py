"""Judging a trace: failed calls by themselves; launches and copies exactly; kernel times within bands."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from harness.judge.bands import DEVIATIONS, band_of, difference_of, log_deviation, move_of
from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations
from harness.judge.observation import Observation
from harness.model.numbers import Band, Number, NumberPair, Severity, pair_numbers
from harness.model.quantities import microseconds
from harness.model.records import Activity, Evidence, Inspect, Trace
from harness.model.settings import CaseSettings, Expectation
from harness.model.tracing import (
    DIRECTIONS,
    DURATION,
    UNIFIED_MEMORY,
    error_name,
    is_fact,
    is_failure,
    is_probe,
    likely_cause,
    unit_of,
)
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name, without_number
from harness.readers.listings import UNREACHED
from harness.readers.trace_names import format_call, in_scope, labels_of
from harness.text import lazy_regex, shorten

# Two cards of one model were seen to differ by up to 8% in long kernels, and by a fifth in the shortest.
_LEAST_WIDTH = 0.10
_LEAST_NANOSECONDS = 1000
# Only some of a template library's kernels suit any one input.
_LIBRARY_KERNEL = lazy_regex(r"(?:cub|thrust|cuda|cutlass|nvcuda)::|__nv_|cdp")
_NAMES_SHOWN = 5
_WORDS = {"threads": "threads in all launches", "bytes": "bytes", "pinned_bytes": "bytes of pinned memory"}


def check(seen: Observation) -> Judgement:
    judgement, trace = Judgement(Stage.TRACE), seen.observed.trace
    assert trace
    _add_failures(judgement, trace, seen.expectations(Stage.TRACE))
    if judgement.verdict is Verdict.FAILED:
        return judgement
    if trace.gap:
        message = f"the trace is incomplete: {trace.gap}; if that is expected, set trace = false"
        judgement.add(Verdict.INCOMPLETE, message)
        return judgement
    if not trace.processes:
        judgement.unchecked.append("no process was seen to start CUDA, so nothing was traced")
    judgement.unchecked += _never_launched(trace, seen.observed.inspect) if seen.observed.inspect else []
    return judgement


def compare(seen: Observation) -> Comparison:
    before, now = seen.baseline.trace, seen.observed.trace
    assert before and now
    comparison = compare_traces(before, now, seen.cell.case.kernel_band)
    if seen.baseline.revision and not all(each.error for each in seen.expectations(Stage.TRACE)):
        # Counts are only remarks here. Where the case names no error, the other build's is the one that it expects.
        known = {call.code for call in before.failed_calls}
        comparison.add(*(format_call(call) for call in now.failed_calls if is_failure(call) and call.code not in known))
    return comparison


def numbers(evidence: Evidence, case: CaseSettings) -> Iterator[Number]:
    assert evidence.trace
    labels = labels_of(evidence.trace.activities)
    for activity in evidence.trace.activities:
        yield from _numbers_of(activity, labels[activity.kind, activity.name], case.kernel_band)


def _add_failures(judgement: Judgement, trace: Trace, expectations: Sequence[Expectation]) -> None:
    """Every failed call fails the stage, except those that an expectation names. Naming none means the first error."""
    failures = {format_call(call): call for call in trace.failed_calls if is_failure(call)}
    if expectations:
        lines = list(map(format_call, trace.failed_calls))
        check_expectations(judgement, expectations, [ExitReport(problem=next(iter(failures), None), lines=lines)])
    named = [each.error or error_name(call.code) for each in expectations for call in list(failures.values())[:1]]
    unexpected = {message: call for message, call in failures.items() if not any(each in message for each in named)}
    for message, call in list(unexpected.items())[:_NAMES_SHOWN]:
        cause = likely_cause(call)
        judgement.add(Verdict.FAILED, (f"{message}: {cause}" if cause else message) + in_scope(call.launched_by))
    if unexpected:
        judgement.expected = None


def _never_launched(trace: Trace, inspect: Inspect) -> list[str]:
    launched = {kernel.name for kernel in trace.kernels()}
    built = {without_number(kernel.name) for kernel in inspect.kernels} - {UNREACHED}
    idle = sorted({short_name(name) for name in built - launched if not _LIBRARY_KERNEL.match(name)})
    return [f"kernel {shorten(name, 120)} was never launched" for name in idle]


def _numbers_of(activity: Activity, label: str, band: float | None) -> Iterator[Number]:
    is_kernel = activity.kind == "kernel"
    for name, samples in activity.numbers.items():
        words = "GPU time" if is_kernel and name == DURATION else _WORDS.get(name, name.replace("_", " "))
        yield Number(
            stage=Stage.TRACE,
            kind="trace",
            name=name,
            label=f"{label}: {words}",
            unit=unit_of(name),
            samples=samples,
            band=_band(activity, name, band),
            kernel=activity.name if is_kernel else None,
            subject=None if is_kernel else activity.name,
            timed=name == DURATION,
            counts_events=name != DURATION,
        )


def _band(activity: Activity, name: str, band: float | None) -> Band | None:
    """An NVTX range's time is host time. A kernel's may move by a share plus a microsecond, or more if it was noisy."""
    samples = activity.numbers[name]
    if is_fact(activity, name):
        return Band(samples[0], samples[0]) if len(set(samples)) == 1 else None
    if activity.kind != "kernel":
        return None if activity.kind == "range" else band_of(samples, step=1)
    noise = log_deviation([max(sample, 1) for sample in samples])
    share = band if band is not None else max(_LEAST_WIDTH, math.expm1(min(DEVIATIONS * noise, 1)))
    return band_of(samples, width=share + _LEAST_NANOSECONDS / max(median(samples), 1))


def compare_traces(baseline: Trace, candidate: Trace, band: float | None = None) -> Comparison:
    comparison = Comparison()
    old, new = ({(each.kind, each.name): each for each in trace.activities} for trace in (baseline, candidate))
    labels = labels_of([*old.values(), *new.values()])
    for kind, name in sorted(old | new):
        before, now = (side.get((kind, name)) or Activity(kind=kind, name=name) for side in (old, new))
        if _is_paced_by_the_clock(before, now, same_inputs=baseline.fingerprint == candidate.fingerprint):
            comparison.unchecked.append(f"{labels[kind, name]}: launches vary from run to run")
            before, now = (
                replace(each, numbers={DURATION: each.numbers[DURATION]}, shapes={}) for each in (before, now)
            )
        comparison.include(_compare_activity(labels[kind, name], before, now, band))
    comparison.include(_compare_counts(pair_numbers(*map(_failed_calls, (baseline, candidate)))))
    comparison.moves.sort(key=lambda move: -move.factor)
    return comparison


def _is_paced_by_the_clock(before: Activity, now: Activity, *, same_inputs: bool) -> bool:
    """A benchmark that launches until its time is up may have given one count in every recorded run, by chance."""
    if before.kind != "kernel" or not all(DURATION in each.numbers for each in (before, now)):
        return False
    old, new = before.numbers["launches"], now.numbers["launches"]
    if len(set(old)) > 1 or set(old) == set(new) or before.shapes.keys() != now.shapes.keys():
        return False
    totals = [median(each.numbers["launches"]) * median(each.numbers[DURATION]) for each in (before, now)]
    return (same_inputs or len(set(new)) > 1) and math.isclose(*totals, rel_tol=_LEAST_WIDTH)


def _compare_activity(label: str, before: Activity, now: Activity, band: float | None) -> Comparison:
    if before.kind == UNIFIED_MEMORY:
        # No faults at all is a measurement like any other.
        before = replace(before, numbers={name: [0] for name in now.numbers} | before.numbers)
    pairs = pair_numbers(_numbers_of(before, label, band), _numbers_of(now, label, band))
    comparison = _compare_counts([pair for pair in pairs if is_fact(before, pair.recorded.name)])
    # The total of threads is reported only if the launches and shapes show no change.
    threads = [change for change in comparison.changes if change.quantity == "threads"]
    comparison.changes = [change for change in comparison.changes if change.quantity != "threads"]
    if before.shapes and now.shapes and all(len(set(counts)) == 1 for counts in before.shapes.values()):
        comparison.add(*_shape_changes(label, before, now, counted=bool(comparison.changes)), severity=Severity.WORK)
    comparison.changes = comparison.changes or threads
    if (
        before.kind == "kernel"
        and before.numbers
        and now.numbers
        and not (DURATION in before.numbers and DURATION in now.numbers)
    ):
        comparison.unchecked.append(f"{label}: it had not ended when the program did, so it has no time")
    for pair in (pair for pair in pairs if not is_fact(before, pair.recorded.name)):
        move = move_of(pair, microseconds, "µs") if pair.recorded.timed else move_of(pair, "{:,.0f}".format, step=1)
        comparison.moves += [move] if move else []
    return comparison


def _compare_counts(pairs: Sequence[NumberPair]) -> Comparison:
    """A steady count that any run still gives is unsteady, and not changed. One that varied must only not vanish."""
    comparison = Comparison()
    for pair in pairs:
        number, old, new = pair.recorded, pair.recorded.samples, pair.observed
        if number.is_fact and old[0] not in new:
            comparison.changes.append(difference_of(pair, (f"{old[0]:,}", f"{median(new):,.0f}")))
        elif not number.is_fact and min(old) > 0 == max(new):
            comparison.changes.append(difference_of(pair, (f"{min(old):,}–{max(old):,}", "0")))
        elif not number.is_fact or len(set(new)) > 1:
            comparison.unchecked.append(f"{number.label} vary from run to run")
    return comparison


def _failed_calls(trace: Trace) -> Iterator[Number]:
    """What a library tries depends on its version, and on how much memory is free."""
    for call in (call for call in trace.failed_calls if not (call.library or is_probe(call.name, call.code))):
        yield Number(
            stage=Stage.TRACE,
            kind="trace",
            name="calls",
            label=f"{call.name} failing with {error_name(call.code)}: calls",
            samples=call.counts,
            band=Band(call.counts[0], call.counts[0]) if len(set(call.counts)) == 1 else None,
            kernel=call.kernel,
            subject=f"{call.name} {call.code}",
            counts_events=True,
        )


def _shape_changes(label: str, before: Activity, now: Activity, *, counted: bool) -> Iterator[str]:
    old = {shape: counts[0] for shape, counts in before.shapes.items()}
    runs = zip(*now.shapes.values(), strict=False)
    seen = [{shape: n for shape, n in zip(now.shapes, run, strict=True) if n} for run in runs]
    if old not in seen and not (counted and old.keys() == seen[0].keys()):
        gone, come = (
            "; ".join(f"{shape} ({n:,}×)" if n > 1 else shape for shape, n in a.items() if b.get(shape) != n)
            for a, b in ((old, seen[0]), (seen[0], old))
        )
        yield f"{label}: {gone or 'no such launch'} → {come or 'no such launch'}"


def copies_not_made(traced: Sequence[Number]) -> list[Number]:
    """A claim may say that nothing was copied in some direction."""
    made = {number.subject for number in traced}
    absent = (Activity(kind="copy", name=name, numbers={"bytes": [0], "pinned_bytes": [0]}) for name in DIRECTIONS)
    return [number for each in absent if each.name not in made for number in _numbers_of(each, each.name, None)]
