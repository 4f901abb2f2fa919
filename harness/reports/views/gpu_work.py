"""Where the GPU's time went, as stacked bars for the baseline and for now."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from harness.model.quantities import quantity
from harness.model.records import Activity, Trace
from harness.model.tracing import DURATION
from harness.readers.trace_names import labels_of
from harness.reports.views.numbers import format_change
from harness.text import count

# The style sheet has a colour for each.
_MOST_PARTS = 7


class Part(NamedTuple):
    """A kernel or a direction of copying. `columns` are both amounts and their change, or one amount and its share."""

    number: int
    label: str
    columns: list[str]


class Side(NamedTuple):
    """Each width is a percentage of the larger side's total."""

    total: str
    widths: list[tuple[Part, float]]


class Breakdown(NamedTuple):
    """`sides` are the baseline, if there is one, and now."""

    title: str
    note: str
    parts: list[Part]
    sides: list[Side]


def breakdowns(before: Trace | None, now: Trace) -> list[Breakdown]:
    traces = [before, now] if before else [now]
    labels = labels_of(each for trace in traces for each in trace.activities)

    def amounts(kind: str, amount: Callable[[Activity], float]) -> dict[str, list[float]]:
        found: dict[str, list[float]] = {}
        for side, trace in enumerate(traces):
            for each in trace.activities:
                if each.kind == kind and (value := amount(each)) > 0:
                    label = labels[kind, each.name] if kind == "kernel" else each.name
                    found.setdefault(label, [0.0] * len(traces))[side] += value
        return found

    kinds = (
        ("Kernels", "GPU time of all their launches, added up", "ns", amounts("kernel", _kernel_time)),
        ("Copies", "by size, since a trace does not time them", "byte", amounts("copy", _copied_bytes)),
    )
    return [_breakdown(title, note, unit, found) for title, note, unit, found in kinds if found]


def _kernel_time(kernel: Activity) -> float:
    """A kernel that had not ended when its program did has no time."""
    return median(kernel.numbers.get(DURATION) or [0]) * median(kernel.numbers.get("launches") or [0])


def _copied_bytes(copy: Activity) -> float:
    return median(copy.numbers.get("bytes") or [0])


def _breakdown(title: str, note: str, unit: str, amounts: Mapping[str, Sequence[float]]) -> Breakdown:
    rows = sorted(amounts.items(), key=lambda row: -max(row[1]))
    if len(rows) > _MOST_PARTS:
        rest = [values for _, values in rows[_MOST_PARTS - 1 :]]
        rows[_MOST_PARTS - 1 :] = [(count(len(rest), "other kernel"), _totals(rest))]
    totals = _totals([values for _, values in rows])
    parts = []
    for number, (label, values) in enumerate(rows, 1):
        last = format_change(*values) if len(values) > 1 else f"{values[0] / totals[0]:.1%}"
        parts.append(Part(number, label, [*(quantity(value, unit) if value else "none" for value in values), last]))
    sides = [
        Side(
            quantity(total, unit),
            [(part, round(100 * values[side] / max(totals), 2)) for part, (_, values) in zip(parts, rows, strict=True)],
        )
        for side, total in enumerate(totals)
    ]
    return Breakdown(title, note, parts, sides)


def _totals(rows: Sequence[Sequence[float]]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]
