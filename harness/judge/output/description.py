"""A transcript marked up for people: which parts are compared, and how."""

from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from harness.judge.output.model import Model
from harness.judge.output.regions import VARIES, between
from harness.judge.output.rows import extents, label_of, row_label
from harness.judge.output.series import Series, SeriesKind
from harness.model.numbers import Band, Number
from harness.model.settings import CompareSettings
from harness.model.verdicts import Stage
from harness.readers.units import unit_named

SpanKind = Literal["fact", "measurement", "unchecked"]
Mark = tuple[int, int, SpanKind]

_SPAN_KINDS: dict[SeriesKind, SpanKind] = {
    SeriesKind.MEASUREMENT: "measurement",
    SeriesKind.SPREAD: "unchecked",
    SeriesKind.RANDOM: "unchecked",
    SeriesKind.INCIDENTAL: "unchecked",
}


class Span(Struct, frozen=True):
    text: str
    kind: SpanKind


class Line(Struct, frozen=True):
    """The spans join to the line's text. Each span that is a measurement has its entry, in order.

    Those are in the unit that the first run printed.
    """

    spans: list[Span]
    measurements: list[Number] = field(default_factory=list)


def describe_lines(model: Model) -> dict[int, Line]:
    """The lines that are compared, by their numbers."""
    return {slot.row.number: _describe(model, position) for position, slot in enumerate(model.slots)}


def _describe(model: Model, position: int) -> Line:
    slot = model.slots[position]
    line = slot.row.line
    found = model.series(position)
    marks = [(each.fields[0].start, each.fields[0].end, span_kind(each)) for each in found if span_kind(each) != "fact"]
    marks += [(start, end, "unchecked") for start, end in extents(model.settings.ignore, line.text)]
    if line.shape.endswith(VARIES) and not marks:
        marks.append((0, len(line.text), "unchecked"))
    elif slot.words_vary:
        marks.append((*between(line, slot.head, slot.tail), "unchecked"))
    label = row_label(line, found)
    measured = [series for series in found if series.kind is SeriesKind.MEASUREMENT]
    return Line(
        spans_of(line.text, marks),
        [measurement(series, label_of(series, label, slot.row.number), model.settings) for series in measured],
    )


def span_kind(series: Series) -> SpanKind:
    return _SPAN_KINDS.get(series.kind, "fact")


def measurement(series: Series, label: str, settings: CompareSettings) -> Number:
    return Number(
        stage=Stage.RUN,
        kind="measurement",
        name=label,
        label=label,
        unit=series.unit,
        samples=series.samples,
        band=series.band(settings.band),
        timed=series.timed,
    )


def in_base_unit(number: Number) -> Number:
    if (unit := unit_named(number.unit)) is None:
        return number
    # Rounding keeps 1.1 ms equal to 1100 us.
    samples = [float(f"{sample * unit.scale:.15g}") for sample in number.samples]
    band = number.band and Band(number.band.low * unit.scale, number.band.high * unit.scale)
    return replace(number, unit=unit.base, samples=samples, band=band)


def spans_of(text: str, marks: list[Mark]) -> list[Span]:
    spans = []
    position = 0
    for start, end, kind in sorted(marks):
        start = max(start, position)
        if start < end:
            spans += [Span(text[position:start], "fact"), Span(text[start:end], kind)]
            position = end
    return [span for span in [*spans, Span(text[position:], "fact")] if span.text]
