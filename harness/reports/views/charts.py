"""One case across its toolkits and GPUs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from harness.model.quantities import quantity
from harness.model.verdicts import Stage
from harness.readers.kernel_names import short_name
from harness.reports.matrix import column_of
from harness.reports.views.cell import CellView
from harness.reports.views.numbers import Reading

_CHARTS_OF_A_KIND = 8


class Bar(NamedTuple):
    """The median, least and most samples, as percentages of the scale."""

    key: str
    label: str
    text: str
    length: float
    least: float
    most: float


class Chart(NamedTuple):
    title: str
    bars: list[Bar]


class _Series(NamedTuple):
    title: str
    unit: str
    samples: Sequence[float]


def charts(views: Sequence[CellView]) -> dict[str, list[Chart]]:
    """By heading. A value is charted where two cells have it, and charts in one unit share a scale."""
    if len(views) < 2:
        return {}
    found = {"Values": _charts(views, _values), "Registers": _charts(views, _registers)}
    return {heading: each for heading, each in found.items() if each}


def _values(view: CellView) -> Iterator[_Series]:
    """The values that the case names, or else what was found to be measured."""
    named = view.explanation.numbers["value"]
    for each in map(Reading, named) if view.result.cell.case.values else view.measurements:
        yield _Series(each.label, each.number.unit, each.observed if Stage.RUN in view.compared else each.recorded)


def _registers(view: CellView) -> Iterator[_Series]:
    several = len({kernel.arch for kernel in view.kernels if "registers" in kernel.counts}) > 1
    for kernel in sorted(view.kernels, key=lambda kernel: (kernel.name, kernel.arch)):
        if "registers" in kernel.counts:
            title = short_name(kernel.name) + (f" ({kernel.arch})" if several else "")
            yield _Series(title, "", [kernel.counts["registers"][1]])


def _charts(views: Sequence[CellView], series_of: Callable[[CellView], Iterable[_Series]]) -> list[Chart]:
    table: dict[tuple[str, str, int], list[tuple[CellView, Sequence[float]]]] = defaultdict(list)
    for view in views:
        seen: Counter[tuple[str, str]] = Counter()
        for title, unit, samples in series_of(view):
            seen[title, unit] += 1
            if samples:
                table[title, unit, seen[title, unit]].append((view, samples))
    shared = [(title, unit, cells) for (title, unit, _), cells in table.items() if len(cells) > 1][:_CHARTS_OF_A_KIND]
    scales: dict[str, float] = defaultdict(float)
    for _, unit, cells in shared:
        scales[unit] = max(scales[unit], *(abs(sample) for _, samples in cells for sample in samples))
    return [
        Chart(
            title, [_bar(view, samples, unit, scales[unit], from_run=series_of is _values) for view, samples in cells]
        )
        for title, unit, cells in shared
    ]


def _bar(view: CellView, samples: Sequence[float], unit: str, scale: float, *, from_run: bool) -> Bar:
    cell, sizes = view.result.cell, [round(abs(sample) / (scale or 1) * 100, 1) for sample in samples]
    text = quantity(median(samples), unit)
    run = view.result.observed.run
    label = column_of(cell).title + (" (imported)" if from_run and run and run.provenance.imported else "")
    return Bar(cell.key, label, text, round(median(sizes), 1), min(sizes), max(sizes))
