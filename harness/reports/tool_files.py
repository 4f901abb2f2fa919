"""A profiler's or a sanitizer's file, as text and as JSON."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import msgspec

from harness.model.metrics import DURATION, derive
from harness.model.quantities import quantity
from harness.model.records import ActivityKind, SanitizerError, Trace
from harness.model.tracing import unit_of
from harness.readers.profile_page import MetricValue, ProfiledLaunch, ProfilePage
from harness.readers.sanitizer import SanitizerLog, fold
from harness.readers.trace_names import format_call, labels_of
from harness.text import count, shorten, text_table, visible

_MOST_ROWS = 500
_MOST_KERNELS = 40


def profile_document(page: ProfilePage) -> dict[str, object]:
    kernels = [
        {
            "name": launch.name,
            "grid": launch.grid,
            "block": launch.block,
            "metrics": {name: _metric(reading) for name, reading in launch.readings.items()},
            "derived": derive(launch.numbers),
            "advice": launch.advice,
        }
        for launch in page.launches
    ]
    return {"kernels": kernels, "errors": page.errors, "warnings": page.warnings, "notes": page.notes}


def profile_text(page: ProfilePage, *, in_full: bool = False) -> str:
    remarks = (("the profiler reported an error", page.errors), ("warning", page.warnings), ("note", page.notes))
    closing = "\n".join(f"{kind}: {visible(line)}" for kind, lines in remarks for line in lines)
    is_large = sum(len(launch.readings) + 1 for launch in page.launches) > _MOST_ROWS
    shown = [_summary(page.launches)] if is_large and not in_full else map(_launch_text, page.launches)
    return "\n\n".join(filter(None, [*shown, closing]))


def _summary(launches: Sequence[ProfiledLaunch]) -> str:
    """A row for each kernel, with the one that took longest in all first."""
    durations: defaultdict[str, list[float | None]] = defaultdict(list)
    for launch in launches:
        durations[launch.name].append(launch.numbers.get(DURATION, launch.numbers.get("Duration")))
    known = {name: [each for each in times if each is not None] for name, times in durations.items()}
    rows = [
        (
            shorten(name, 100),
            f"{len(durations[name]):,}",
            *(quantity(of(times), "ns") if times else "" for of in (median, sum)),
        )
        for name, times in sorted(known.items(), key=lambda each: -sum(each[1]))[:_MOST_KERNELS]
    ]
    table = text_table(rows, ("kernel", "launches", "median time", "total time"), ("left", "right", "right", "right"))
    metrics = count(len({name for launch in launches for name in launch.readings}), "metric")
    kernels = count(len(known), "kernel") + (f", of which {len(rows)} are shown" if len(rows) < len(known) else "")
    return f"{table}\n\n{metrics} in {len(launches):,} launches of {kernels}; --all shows everything"


def sanitizer_document(log: SanitizerLog) -> dict[str, object]:
    errors = [msgspec.structs.asdict(error) for error in fold(fault.as_error() for fault in log.faults)]
    return {"clean": log.clean, "summary": log.summary, "errors": errors, "notes": log.troubles}


def sanitizer_text(log: SanitizerLog) -> str:
    # A hazard lies between two accesses.
    partners: defaultdict[object, set[int]] = defaultdict(set)
    for fault in log.faults:
        if "hazard" in (error := fault.as_error()).message and not fault.others:
            met = {frame.line for frame in fault.frames if frame.line and frame.file == error.file}
            partners[error.message, error.file, error.line] |= met - {error.line}
    rows = [
        (error.message, error.kernel or "", _place(error, partners[error.message, error.file, error.line]))
        for error in fold(fault.as_error() for fault in log.faults)
    ]
    state = "clean" if log.clean else "not clean" if rows or log.troubles else "not shown to be clean"
    lines = [*(f"note: {trouble}" for trouble in log.troubles), f"{state}: {log.summary or 'there is no summary'}"]
    table = [text_table(rows, ("error", "kernel", "place"), ("left", "left", "left")), ""] if rows else []
    return "\n".join([*table, *map(visible, lines)])


def _place(error: SanitizerError, others: set[int]) -> str:
    also = f" (and {', '.join(map(str, sorted(others)))})" if others else ""
    return f"{error.file}:{error.line}{also}" if error.file else ""


def _metric(reading: MetricValue) -> dict[str, object]:
    unknown = isinstance(reading.value, float) and not math.isfinite(reading.value)
    return {"value": None if unknown else reading.value, "unit": reading.unit}


def _launch_text(launch: ProfiledLaunch) -> str:
    size = f"  grid {launch.grid}  block {launch.block}" if launch.grid else ""
    rows = [(name, _show(reading.value), reading.unit) for name, reading in launch.readings.items()]
    rows += [(f"{name} (derived)", _show(value), "") for name, value in derive(launch.numbers).items()]
    table = text_table(rows, ("metric", "value", "unit"), ("left", "right", "left")) if rows else ""
    advice = [
        textwrap.fill(visible(text), 110, initial_indent="advice: ", subsequent_indent=" " * 8)
        for text in launch.advice
    ]
    return visible(launch.name + size) + "\n" + textwrap.indent("\n".join([table, *advice]), "  ")


def _show(value: float | str | None) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, str):
        return value
    return "NaN" if math.isnan(value) else f"{value:,}" if isinstance(value, int) else f"{value:,.12g}"


def trace_document(trace: Trace) -> dict[str, object]:
    def entries(kind: ActivityKind) -> list[dict[str, object]]:
        return [
            {"name": each.name}
            | {name: samples[0] for name, samples in each.numbers.items()}
            | ({"shapes": {shape: counts[0] for shape, counts in each.shapes.items()}} if kind == "kernel" else {})
            for each in trace.activities
            if each.kind == kind
        ]

    return {
        "kernels": entries("kernel"),
        "copies": entries("copy"),
        "ranges": entries("range"),
        "unified_memory": next(iter(entries("unified memory")), None),
        "failed_calls": [
            {"name": call.name, "code": call.code, "count": call.counts[0]} for call in trace.failed_calls
        ],
        "incomplete": trace.gap,
    }


def trace_text(trace: Trace) -> str:
    labels, lines = labels_of(trace.activities), []
    for each in sorted(trace.activities, key=lambda each: each.kind != "kernel"):
        numbers = (f"{name.replace('_', ' ')} {quantity(n[0], unit_of(name))}" for name, n in each.numbers.items())
        lines += [f"{labels[each.kind, each.name]}: {', '.join(numbers)}", *(f"  {shape}" for shape in each.shapes)]
    lines += map(format_call, trace.failed_calls)
    lines += [f"the trace is incomplete: {trace.gap}"] if trace.gap else []
    return "\n".join(map(visible, lines)) or "the report holds no CUDA activity"
