"""Each kernel's time over its time in another revision, with its interval, as positions on one logarithmic scale."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from harness.model.cell import Cell
from harness.model.results import INTERVAL_RISK, CellResult, Timing
from harness.model.tracing import same_within
from harness.model.verdicts import Verdict
from harness.readers.kernel_names import short_name
from harness.text import shorten

_TONES = {"slower": Verdict.CHANGED, "undecided": Verdict.DRIFT, "faster": Verdict.NEW, "same": Verdict.SAME}
# Ratios are rounded to four places, so the end of a wide interval can be 0.
_LEAST_RATIO = 1e-4
# One wide interval must not squeeze all the others, so the scale ends this far beyond the ratios.
_MOST_MARGIN = math.log(1.5)
_LEAST_TICK_GAP = 22


class Ratio(NamedTuple):
    """Positions are percentages of the scale. `interval` and `same`, the range that passes, are a start and a width."""

    cell: Cell
    timing: Timing
    name: str
    text: str
    tone: str
    at: float
    interval: tuple[float, float]
    same: tuple[float, float]


class Ratios(NamedTuple):
    rows: list[Ratio]
    one: float
    ticks: list[tuple[float, str]]
    confidence: str = f"{1 - INTERVAL_RISK:.1%}"


def by_change(cells: Sequence[CellResult]) -> list[tuple[Cell, Timing]]:
    """The kernels that got slower come first, and those that are the same come last."""
    timed = [(result.cell, timing) for result in cells for timing in result.timings]
    return sorted(timed, key=lambda pair: (list(_TONES).index(pair[1].outcome), -pair[1].ratio))


def ratios(cells: Sequence[CellResult]) -> Ratios | None:
    if not (timed := by_change(cells)):
        return None
    limits = [same_within(timing.old, cell.case.budget.slowdown) for cell, timing in timed]
    middles = [0.0, *(_log(timing.ratio) for _, timing in timed)]
    ends = [_log(end) for _, timing in timed for end in (timing.low, timing.high)]
    least = max(min(*ends, -2 * max(limits)), min(middles) - _MOST_MARGIN)
    most = min(max(*ends, 2 * max(limits)), max(middles) + _MOST_MARGIN)

    def place(log: float) -> float:
        return round(100 * min(max((log - least) / (most - least), 0), 1), 1)

    def span(start: float, end: float) -> tuple[float, float]:
        return place(start), round(place(end) - place(start), 1)

    rows = [
        Ratio(
            cell=cell,
            timing=timing,
            name=shorten(short_name(timing.kernel), 80),
            text=f"{timing}; threshold {math.expm1(limit):.1%}",
            tone=_TONES[timing.outcome],
            at=place(_log(timing.ratio)),
            interval=span(_log(timing.low), _log(timing.high)),
            same=span(-limit, limit),
        )
        for (cell, timing), limit in zip(timed, limits, strict=True)
    ]
    ticks = [
        (place(log), f"{math.exp(log):.2f}×") for log in (least, most) if abs(place(log) - place(0)) > _LEAST_TICK_GAP
    ]
    return Ratios(rows, place(0), [(place(0), "1×"), *ticks])


def _log(ratio: float) -> float:
    return math.log(max(ratio, _LEAST_RATIO))
