"""Judging a trace: failed calls by themselves; launches and copies exactly; kernel times within bands."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from statistics import median, stdev

from msgspec.structs import replace

from harness.errors import UsageError, perhaps
from harness.judge.bands import DEVIATIONS, Band, band_of, find_move
from harness.judge.judgement import Comparison, ExitReport, Judgement, check_expectations
from harness.model.records import Activity, FailedCall, Inspect, Trace
from harness.model.results import Amounts
from harness.model.settings import Expectation
from harness.model.tracing import DIRECTIONS, DURATION, call_key, error_name, is_fact, is_failure, likely_cause, unit_of
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import select_kernels, short_name, shortest_names
from harness.readers.listings import UNREACHED
from harness.text import lazy_regex, shorten

# Two cards of one model were seen to differ by up to 8% in long kernels, and by a fifth in the shortest.
_LEAST_WIDTH = 0.10
_LEAST_NANOSECONDS = 1000
# Only some of a template library's kernels suit any one input.
_LIBRARY_KERNEL = lazy_regex(r"(?:cub|thrust|cuda|cutlass|nvcuda)::|__nv_|cdp")
_NAMES_SHOWN = 5
_WORDS = {"threads": "threads in all launches", "bytes": "bytes", "pinned_bytes": "bytes of pinned memory"}


def judge_trace(
    trace: Trace,
    baseline: Trace | None,
    inspect: Inspect | None,
    expectations: Sequence[Expectation],
    band: float | None,
) -> Judgement:
    judgement = Judgement(Stage.TRACE)
    _add_failures(judgement, trace, expectations)
    if judgement.verdict is Verdict.FAILED:
        return judgement
    if trace.gap:
        judgement.add(
            Verdict.INCOMPLETE, f"the trace is incomplete: {trace.gap}; if that is expected, set trace = false"
        )
        return judgement
    if baseline:
        judgement.add_comparison(compare_traces(baseline, trace, band))
    else:
        judgement.unchecked += compare_traces(trace, trace, band).unchecked
    if not trace.processes:
        judgement.unchecked.append("no process was seen to start CUDA, so nothing was traced")
    judgement.unchecked += _never_launched(trace, inspect) if inspect else []
    return judgement


def format_call(call: FailedCall) -> str:
    kernel = f" of {short_name(call.kernel)}" if call.kernel else ""
    times = f", {max(call.counts):,} times" if max(call.counts, default=0) > 1 else ""
    return f"{call.name}{kernel} failed with {error_name(call.code)}{times}"


def _add_failures(judgement: Judgement, trace: Trace, expectations: Sequence[Expectation]) -> None:
    """Every failed call fails the stage, except those that an expectation names."""
    failures = {format_call(call): call for call in trace.failed_calls if is_failure(call)}
    if expectations:
        lines = list(map(format_call, trace.failed_calls))
        check_expectations(judgement, expectations, [ExitReport(problem=next(iter(failures), None), lines=lines)])
    unexpected = {
        message: call
        for message, call in failures.items()
        if not any((expectation.error or "") in message for expectation in expectations)
    }
    for message, call in list(unexpected.items())[:_NAMES_SHOWN]:
        cause = likely_cause(call)
        judgement.add(Verdict.FAILED, f"{message}: {cause}" if cause else message)
    if unexpected:
        judgement.expected = None


def _never_launched(trace: Trace, inspect: Inspect) -> list[str]:
    launched = {kernel.name for kernel in trace.kernels()}
    built = {re.sub(r"#\d+(?=\(|$)", "", kernel.name) for kernel in inspect.kernels} - {UNREACHED}
    idle = sorted({short_name(name) for name in built - launched if not _LIBRARY_KERNEL.match(name)})
    return [f"kernel {shorten(name, 120)} was never launched" for name in idle]


def labels_of(activities: Iterable[Activity]) -> dict[tuple[str, str], str]:
    """A label for each activity, by kind and name. A kernel's label has its parameters only if it is overloaded."""
    keys = {(each.kind, each.name) for each in activities}
    kernels = shortest_names(name for kind, name in keys if kind == "kernel")
    spellings = {"copy": "copies {}", "range": 'range "{}"'}
    return {
        (kind, name): shorten(kernels[name], 120) if kind == "kernel" else spellings.get(kind, "{}").format(name)
        for kind, name in keys
    }


def compare_traces(baseline: Trace, candidate: Trace, band: float | None = None) -> Comparison:
    comparison = Comparison()
    old, new = ({(each.kind, each.name): each for each in trace.activities} for trace in (baseline, candidate))
    labels = labels_of([*old.values(), *new.values()])
    for kind, name in sorted(old | new):
        before, now = (side.get((kind, name)) or Activity(kind=kind, name=name) for side in (old, new))
        _compare_facts(labels[kind, name], before, now, comparison)
        _compare_measurements(labels[kind, name], before, now, band, comparison)
    # What a library tries depends on its version, and on how much memory is free.
    calls = {call_key(call): call for call in (*baseline.failed_calls, *candidate.failed_calls) if not call.library}
    counts = [{call_key(call): call.counts for call in trace.failed_calls} for trace in (baseline, candidate)]
    for key, call in calls.items():
        title = f"{call.name} failing with {error_name(call.code)}: calls"
        comparison.changes += _fact(title, counts[0].get(key, [0]), counts[1].get(key, [0]), comparison)
    comparison.moves.sort(key=lambda move: -move.factor)
    return comparison


def _fact(title: str, old: Sequence[int], new: Sequence[int], comparison: Comparison) -> list[str]:
    """The change, if there is one. A number that had the recorded value in any run is unsteady, and not changed."""
    if len(set(old)) == 1 and old[0] not in new:
        return [f"{title} {old[0]:,} → {round(median(new)):,}"]
    if min(old) > 0 == max(new):
        return [f"{title} {min(old):,}–{max(old):,} → 0"]
    if len({*old, *new}) > 1:
        comparison.unchecked.append(f"{title} vary from run to run")
    return []


def _compare_facts(label: str, before: Activity, now: Activity, comparison: Comparison) -> None:
    found = {
        quantity: _fact(
            f"{label}: {_WORDS.get(quantity, quantity)}",
            before.numbers.get(quantity, [0]),
            now.numbers.get(quantity, [0]),
            comparison,
        )
        for quantity in before.numbers | now.numbers
        if is_fact(before, quantity)
    }
    for quantity, messages in found.items():
        comparison.amounts |= dict.fromkeys(messages, _amounts(before, now, quantity))
    # The total of threads is reported only if the launches and shapes show no change.
    threads = found.pop("threads", [])
    changes = [change for each in found.values() for change in each]
    if before.shapes and now.shapes and all(len(set(counts)) == 1 for counts in before.shapes.values()):
        changes += _shape_changes(label, before, now, counted=bool(changes))
    comparison.changes += changes or threads


def _amounts(before: Activity, now: Activity, quantity: str) -> Amounts:
    old, new = (median(side.numbers.get(quantity, [0])) for side in (before, now))
    kernel, name = (before.name, quantity) if before.kind == "kernel" else (None, f"{before.name} {quantity}")
    return Amounts(kernel=kernel, quantity=name, old=old, new=new, unit=unit_of(quantity))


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


def _width(samples: Sequence[int], band: float | None) -> float:
    """A share of the time plus a microsecond, or more where the recorded runs were noisier than that."""
    noise = stdev(math.log(max(sample, 1)) for sample in samples) if len(samples) > 1 else 0.0
    share = band if band is not None else max(_LEAST_WIDTH, math.expm1(min(DEVIATIONS * noise, 1)))
    return share + _LEAST_NANOSECONDS / max(median(samples), 1)


def band_for(activity: Activity, quantity: str, band: float | None) -> Band | None:
    """The values that raise no alarm; None if the number is not checked. An NVTX range's time is host time."""
    samples = activity.numbers[quantity]
    if is_fact(activity, quantity):
        return Band(samples[0], samples[0]) if len(set(samples)) == 1 else None
    if activity.kind == "range":
        return None
    return band_of(samples, width=_width(samples, band) if quantity == DURATION else None)


def _compare_measurements(label: str, before: Activity, now: Activity, band: float | None, to: Comparison) -> None:
    if before.kind == "kernel" and before.numbers and now.numbers:
        old, new = before.numbers.get(DURATION), now.numbers.get(DURATION)
        if not (old and new):
            to.unchecked.append(f"{label}: it had not ended when the program did, so it has no time")
        elif move := find_move(f"{label}: GPU time", old, new, width=_width(old, band), unit="µs", show=microseconds):
            to.moves.append(replace(move, timed=True, amounts=_amounts(before, now, DURATION)))
    elif before.kind == "unified memory":
        for quantity in before.numbers | now.numbers:
            old, new = before.numbers.get(quantity, [0]), now.numbers.get(quantity, [0])
            if move := find_move(f"{label}: {quantity.replace('_', ' ')}", old, new, step=1, show="{:,.0f}".format):
                to.moves.append(move)


def microseconds(nanoseconds: float) -> str:
    return f"{nanoseconds / 1000:,.0f}" if nanoseconds >= 1e6 else f"{nanoseconds / 1000:.4g}"


def gpu_work_held(baseline: Trace, trace: Trace, band: float | None) -> bool:
    """Whether every launch, copy and kernel time was seen, and is as recorded."""
    comparison = compare_traces(baseline, trace, band)
    return trace.processes > 0 and not (trace.gap or comparison.changes or comparison.moves or comparison.unchecked)


def lost_time(baseline: Trace, trace: Trace, band: float | None) -> str | None:
    """Names the kernel, where one alone is slower than its band allows."""
    old = {kernel.name: kernel for kernel in baseline.kernels() if DURATION in kernel.numbers}
    slower = []
    for kernel in trace.kernels():
        if (before := old.get(kernel.name)) and DURATION in kernel.numbers:
            allowed, time = band_for(before, DURATION, band), median(kernel.numbers[DURATION])
            if allowed and time > allowed.high:
                lost = (time - median(before.numbers[DURATION])) * median(kernel.numbers["launches"])
                slower.append(
                    f"{shorten(short_name(kernel.name), 120)}, which took {microseconds(lost)} µs more in all"
                )
    return f"the time was lost in one kernel: {slower[0]}" if len(slower) == 1 else None


def traced_number(trace: Trace, subject: str, quantity: str) -> float:
    """For a claim: the median over the traced runs. `subject` is a kernel, a direction, a range or unified memory."""
    found = [each for each in trace.activities if each.kind != "kernel" and each.name == subject]
    if not found and subject in DIRECTIONS:
        found = [Activity(kind="copy", name=subject, numbers={"bytes": [0], "pinned_bytes": [0]})]
    if not found:
        names = select_kernels(subject, (kernel.name for kernel in trace.kernels()))
        found = [kernel for kernel in trace.kernels() if kernel.name in names]
    if not found:
        known = [short_name(each.name) if each.kind == "kernel" else each.name for each in trace.activities]
        raise UsageError(f'nothing that was traced matches "{subject}"', perhaps(subject, {*known, *DIRECTIONS}))
    if len(found) > 1:
        names = [each.name for each in found[:_NAMES_SHOWN]]
        raise UsageError(f'"{subject}" matches {len(found)} kernels: {", ".join(names)}', "name one of them")
    if quantity not in found[0].numbers:
        raise UsageError(f"{subject} has no {quantity} in the trace", perhaps(quantity, found[0].numbers))
    return median(found[0].numbers[quantity])
