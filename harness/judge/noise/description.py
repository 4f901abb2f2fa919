"""A transcript marked up for people: which parts are held, and how."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct, field

from harness.judge.noise.model import Model
from harness.judge.noise.rows import Slot, extents, label_of, row_label
from harness.judge.noise.series import Kind, Series
from harness.readers.transcript import FIELD_MARK

SpanKind = Literal["fact", "measurement", "unchecked"]
_Mark = tuple[int, int, SpanKind]

_SPAN_KINDS: dict[Kind, SpanKind] = {
    Kind.MEASUREMENT: "measurement",
    Kind.SPREAD: "unchecked",
    Kind.RANDOM: "unchecked",
    Kind.INCIDENTAL: "unchecked",
}


class Span(Struct, frozen=True):
    text: str
    kind: SpanKind


class Measurement(Struct, frozen=True, kw_only=True):
    """Samples and band are in `unit`, the one that the first run printed."""

    label: str
    unit: str
    samples: list[float]
    low: float
    high: float


class Line(Struct, frozen=True):
    """The spans join to the line's text. Each span that is a measurement has its entry, in order."""

    spans: list[Span]
    measurements: list[Measurement] = field(default_factory=list)


def describe_lines(model: Model, first: Sequence[str]) -> list[Line]:
    held = {slot.row.number: position for position, slot in enumerate(model.slots)}
    return [
        _describe(model, held[number]) if number in held else Line([Span(text, "unchecked")])
        for number, text in enumerate(first, 1)
    ]


def _describe(model: Model, position: int) -> Line:
    slot = model.slots[position]
    text = slot.row.line.text
    found = model.series(position)
    marks = [(s.fields[0].start, s.fields[0].end, _SPAN_KINDS[s.kind]) for s in found if s.kind in _SPAN_KINDS]
    marks += [(start, end, "unchecked") for start, end in extents(model.settings.ignore, text)]
    if slot.words_vary:
        marks.append(_varying_words(slot))
    label = row_label(slot.row.line, found)
    measured = [series for series in found if series.kind is Kind.MEASUREMENT]
    return Line(_spans(text, marks), [_measurement(model, series, label, slot.row.number) for series in measured])


def _measurement(model: Model, series: Series, row: str, number: int) -> Measurement:
    low, high = series.band(model.settings.band)
    return Measurement(
        label=label_of(series, row, number), unit=series.unit, samples=series.samples, low=low, high=high
    )


def _varying_words(slot: Slot) -> _Mark:
    """Where in the first run's line the steady words end and begin again."""
    line = slot.row.line
    start, end = 0, len(line.text)
    leading, trailing = iter(line.fields), reversed(line.fields)
    for word in slot.head:
        start = next(leading).end if word.startswith(FIELD_MARK) else line.text.find(word, start) + len(word)
    for word in reversed(slot.tail):
        end = next(trailing).start if word.startswith(FIELD_MARK) else line.text.rfind(word, 0, end)
    return start, end, "unchecked"


def _spans(text: str, marks: list[_Mark]) -> list[Span]:
    spans = []
    position = 0
    for start, end, kind in sorted(marks):
        start = max(start, position)
        if start < end:
            spans += [Span(text[position:start], "fact"), Span(text[start:end], kind)]
            position = end
    return [span for span in [*spans, Span(text[position:], "fact")] if span.text]
