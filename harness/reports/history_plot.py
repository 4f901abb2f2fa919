"""A history as an SVG picture. Each series has a panel of its own, since equal values would hide each other in one."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from harness.model.history import History, Recording
from harness.model.quantities import scale_for
from harness.reports.history import commit_name, series_title
from harness.text import shorten, visible

_WIDTH, _MARGIN, _HEADING = 900, 20, 44
# The room above a panel's axes, for its title and marks, and below them, for the names of commits.
_ABOVE, _BELOW = 50, 40
_MOST_PANELS = 60
_LINE_HEIGHT = 20
_LABEL_WIDTH, _MARK_WIDTH = 96, 28
_CHARACTER_WIDTH = 8
_NOTE_WIDTH = (_WIDTH - 2 * _MARGIN) // _CHARACTER_WIDTH
_BLUE, _GREY = "#0072b2", "#666666"


class _Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def plot(history: History) -> bytes:
    shown = list(history.series.items())[:_MOST_PANELS]
    chart = _Chart([step for _, steps in shown for step in steps])
    title = f"{history.name} of {history.case}" + (f" ({chart.scale.unit})" if chart.scale.unit else "")
    SubElement(chart.svg, "title").text = visible(title)
    chart.text(_MARGIN, 28, title, font_size=16, font_weight="bold")
    columns = 1 if len(shown) == 1 else 2 if len(shown) <= 4 else 3
    width, height = (_WIDTH - 2 * _MARGIN) / columns, 360 if columns == 1 else 190
    for index, (subject, steps) in enumerate(shown):
        left, top = _MARGIN + index % columns * width, _HEADING + index // columns * height
        box = _Box(left + chart.side, top + _ABOVE, left + width - chart.side, top + height - _BELOW)
        chart.draw_panel(box, steps, series_title(subject, history.series) or history.case)
    notes = chart.notes()
    if left_out := len(history.series) - len(shown):
        notes.append(f"{left_out:,} more series are not drawn; choose some with --kernel, --target or --toolkit")
    y = _HEADING + math.ceil(len(shown) / columns) * height
    for note in (line for each in notes for line in textwrap.wrap(each, _NOTE_WIDTH, max_lines=3)):
        y += _LINE_HEIGHT
        chart.text(_MARGIN, y, note)
    return chart.finish(y + _LINE_HEIGHT)


def _ticks(low: float, high: float) -> list[float]:
    """Round numbers that span the values and zero, so that a small move looks small."""
    low, high = min(low, 0), max(high, 0)
    rough = (high - low) / 4 or 1
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return [step * index for index in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _spaced(steps: Sequence[Recording], xs: dict[int, float], room: float) -> Iterator[tuple[float, Recording]]:
    """From the newest back, the steps that have room for a label."""
    last = math.inf
    for step in reversed(steps):
        if last - xs[step.position] >= room:
            last = xs[step.position]
            yield last, step


class _Chart:
    """All panels have the same scale and the same commits, so that they can be compared."""

    def __init__(self, steps: Sequence[Recording]) -> None:
        samples = [sample for step in steps for sample in step.samples]
        self.scale = scale_for(max(map(abs, samples)), steps[-1].unit)
        self.svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
        self._ticks = _ticks(min(samples), max(samples))
        # The scale stands to the left of a panel, and its last value to the right.
        self.side = _CHARACTER_WIDTH * max(5, *(len(self.scale.number(each)) for each in (*self._ticks, *samples))) + 10
        self._commits: dict[int, list[Recording]] = {}
        for step in sorted(steps, key=lambda step: step.position):
            self._commits.setdefault(step.position, []).append(step)
        with_causes = [position for position, steps in self._commits.items() if any(step.causes for step in steps)]
        self._numbers = {position: number for number, position in enumerate(with_causes, 1)}
        self.add("rect", width="100%", height="100%", fill="white")

    def add(self, tag: str, **attributes: object) -> Element:
        spelled = {
            name.replace("_", "-"): f"{value:.1f}" if isinstance(value, float) else str(value)
            for name, value in attributes.items()
        }
        return SubElement(self.svg, tag, spelled)

    def text(self, x: float, y: float, text: str, room: float = _WIDTH - 2 * _MARGIN, **attributes: object) -> None:
        self.add("text", x=x, y=y, **attributes).text = shorten(visible(text), int(room / _CHARACTER_WIDTH))

    def notes(self) -> list[str]:
        """What each numbered mark stands for."""
        notes = []
        for position, number in self._numbers.items():
            steps = self._commits[position]
            causes = dict.fromkeys(cause for step in steps for cause in step.causes)
            notes.append(f"{number}. {commit_name(steps[0])}: {'; '.join(causes)}")
        if any(step.record.provenance.imported for steps in self._commits.values() for step in steps):
            notes.append("A hollow point is imported from the author's transcript; the harness did not observe it.")
        return notes

    def draw_panel(self, box: _Box, steps: Sequence[Recording], title: str) -> None:
        width = (box.right - box.left) / len(self._commits)
        xs = {position: box.left + (index + 0.5) * width for index, position in enumerate(self._commits)}
        self._draw_title(box, title)
        self._draw_axes(box, xs, steps)
        points = [(xs[step.position], self._y(box, median(step.samples))) for step in steps]
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self.add("polyline", points=line, fill="none", stroke=_BLUE, stroke_width=2)
        for (x, y), step in zip(points, steps, strict=True):
            if step.causes:
                self.add("line", x1=x, x2=x, y1=box.top, y2=box.bottom, stroke=_GREY, stroke_dasharray="2 3")
            low, high = self._y(box, min(step.samples)), self._y(box, max(step.samples))
            self.add("line", x1=x, x2=x, y1=low, y2=high, stroke=_BLUE, stroke_width=2)
            fill = "white" if step.record.provenance.imported else _BLUE
            point = self.add("circle", cx=x, cy=y, r=4, fill=fill, stroke=_BLUE, stroke_width=1.5)
            SubElement(point, "title").text = visible(f"{title}: {self.scale.format(median(step.samples))}")
        for x, step in _spaced([step for step in steps if step.causes], xs, _MARK_WIDTH):
            self.text(x, box.top - 5, str(self._numbers[step.position]), text_anchor="middle", font_weight="bold")
        self.text(box.right + 6, points[-1][1] + 4, self.scale.number(median(steps[-1].samples)), fill=_BLUE)

    def _draw_title(self, box: _Box, title: str) -> None:
        """A title that is too long for one line gets two, since its end is what tells it from the others."""
        left, room = box.left - self.side, box.right - box.left + 2 * self.side - _MARGIN
        lines = textwrap.wrap(title, int(room / _CHARACTER_WIDTH))
        lines = [*lines[:1], " ".join(lines[1:])]
        for y, line in zip((box.top - 34, box.top - 20), lines, strict=False):
            if line:
                self.text(left, y, line, room, font_weight="bold")

    def _draw_axes(self, box: _Box, xs: dict[int, float], steps: Sequence[Recording]) -> None:
        for tick in self._ticks:
            y = self._y(box, tick)
            self.add("line", x1=box.left, x2=box.right, y1=y, y2=y, stroke="#dddddd" if tick else _GREY)
            self.text(box.left - 8, y + 4, self.scale.number(tick), text_anchor="end", fill=_GREY)
        for x, step in _spaced(steps, xs, _LABEL_WIDTH):
            self.text(x, box.bottom + 18, commit_name(step), text_anchor="middle")
            self.text(x, box.bottom + 32, step.record.provenance.date, text_anchor="middle", fill=_GREY)

    def finish(self, height: float) -> bytes:
        self.svg.attrib |= {"viewBox": f"0 0 {_WIDTH} {height}", "width": str(_WIDTH), "height": str(height)}
        self.svg.attrib |= {"font-family": "sans-serif", "font-size": "12"}
        return tostring(self.svg, encoding="unicode").encode() + b"\n"

    def _y(self, box: _Box, value: float) -> float:
        low, high = self._ticks[0], self._ticks[-1]
        return box.bottom - (value - low) / (high - low) * (box.bottom - box.top)
