"""A history as an SVG picture: each series' median and range by commit, with what changed at each."""

import math
from collections.abc import Sequence
from statistics import median
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.reports.history import History, Step, commit_name, series_title
from harness.reports.quantities import scale_for
from harness.text import shorten, visible

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 860, 90, 830, 64, 340
_LINE_HEIGHT = 20
_MOST_LABELS = 8
_LONGEST_LINE = 115
# Okabe and Ito's colours. With the dashes they tell series apart without colour too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("none", "8 4", "2 4", "10 4 2 4")
_GREY = "#666666"


def plot(history: History) -> bytes:
    steps = [step for series in history.series.values() for step in series]
    chart = _Chart(steps)
    unit = f" ({chart.scale.unit})" if chart.scale.unit else ""
    title = f"{history.name} of {history.case}{unit}"
    SubElement(chart.svg, "title").text = visible(title)
    chart.text(_LEFT, 28, title, font_size=16, font_weight="bold")
    chart.draw_axes()
    events = chart.mark_causes()
    for index, (subject, series) in enumerate(history.series.items()):
        chart.draw_series(series, index, series_title(subject, history.series) or history.case)
    for event in events:
        chart.text(_LEFT, chart.next_line(), event)
    return chart.finish()


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span the values and zero, so that a small move looks small."""
    low, high = min(low, 0), max(high, 0)
    rough = (high - low) / 5 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


class _Chart:
    def __init__(self, steps: Sequence[Step]) -> None:
        samples = [sample for step in steps for sample in step.samples]
        self.scale = scale_for(max(map(abs, samples)), steps[-1].unit)
        self.svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self._ticks = _ticks(min(samples), max(samples))
        self._columns: dict[int, list[Step]] = {}
        for step in sorted(steps, key=lambda step: step.position):
            self._columns.setdefault(step.position, []).append(step)
        width = (_RIGHT - _LEFT) / len(self._columns)
        self._x = {position: _LEFT + (index + 0.5) * width for index, position in enumerate(self._columns)}
        self._last_line = _BOTTOM + 48
        self.add("rect", width="100%", height="100%", fill="white")

    def add(self, tag: str, **attributes: object) -> Element:
        spelled = {
            name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
            for name, value in attributes.items()
        }
        return SubElement(self.svg, tag, spelled)

    def text(self, x: float, y: float, text: str, **attributes: object) -> None:
        self.add("text", x=x, y=y, **attributes).text = shorten(visible(text), _LONGEST_LINE)

    def next_line(self) -> int:
        self._last_line += _LINE_HEIGHT
        return self._last_line

    def draw_axes(self) -> None:
        for tick in self._ticks:
            y = self._y(tick)
            self.add("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, stroke="#dddddd" if tick else _GREY)
            self.text(_LEFT - 8, y + 4, self.scale.number(tick), text_anchor="end")
        for position in list(self._columns)[:: -math.ceil(len(self._columns) / _MOST_LABELS)]:
            step = self._columns[position][0]
            self.text(self._x[position], _BOTTOM + 20, commit_name(step), text_anchor="middle")
            self.text(self._x[position], _BOTTOM + 36, step.record.provenance.date, text_anchor="middle", fill=_GREY)

    def mark_causes(self) -> list[str]:
        """Numbers each commit at which something differed, and gives the lines that explain the numbers."""
        events: list[str] = []
        for position, steps in self._columns.items():
            if causes := dict.fromkeys(cause for step in steps for cause in step.causes):
                x, number = self._x[position], str(len(events) + 1)
                self.add("line", x1=x, x2=x, y1=_TOP - 6, y2=_BOTTOM, stroke=_GREY, stroke_dasharray="2 3")
                self.text(x, _TOP - 11, number, text_anchor="middle", font_weight="bold")
                events.append(f"{number}. {commit_name(steps[0])}: {'; '.join(causes)}")
        return events

    def draw_series(self, steps: Sequence[Step], index: int, title: str) -> None:
        colour = _COLOURS[index % len(_COLOURS)]
        pen = {"stroke": colour, "stroke_width": 2, "stroke_dasharray": _DASHES[index % len(_DASHES)]}
        points = [(self._x[step.position], self._y(median(step.samples))) for step in steps]
        self.add("polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points), fill="none", **pen)
        for (x, y), step in zip(points, steps, strict=True):
            low, high = self._y(min(step.samples)), self._y(max(step.samples))
            self.add("line", x1=x, x2=x, y1=low, y2=high, stroke=colour, stroke_width=2)
            tip = SubElement(self.add("circle", cx=x, cy=y, r=4, fill=colour), "title")
            tip.text = visible(f"{title}: {self.scale.spell(median(step.samples))}")
        y = self.next_line()
        self.add("line", x1=_LEFT, x2=_LEFT + 36, y1=y - 4, y2=y - 4, **pen)
        self.text(_LEFT + 44, y, title)

    def finish(self) -> bytes:
        height = self.next_line()
        self.svg.attrib |= {"viewBox": f"0 0 {_WIDTH} {height}", "width": str(_WIDTH), "height": str(height)}
        self.svg.attrib |= {"font-family": "sans-serif", "font-size": "12"}
        return tostring(self.svg, encoding="unicode").encode() + b"\n"

    def _y(self, value: float) -> float:
        low, high = self._ticks[0], self._ticks[-1]
        return _BOTTOM - (value - low) / (high - low) * (_BOTTOM - _TOP)
