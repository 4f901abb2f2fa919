"""A transcript marked up for people: which parts are compared, and how."""

from collections.abc import Iterable, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from harness.judge.output.model import Model
from harness.judge.output.regions import VARIES, between
from harness.judge.output.rows import Extent, extents, labelled
from harness.judge.output.series import Series, SeriesKind
from harness.model.explanation import Piece
from harness.model.numbers import Band, Number
from harness.model.settings import CompareSettings
from harness.readers.units import unit_named

# Where a span of a line starts and ends, and its kind.
Mark = tuple[int, int, str]
_SPAN_KINDS = {SeriesKind.FACT: "fact", SeriesKind.ROUNDING: "fact", SeriesKind.MEASUREMENT: "measurement"}


class Line(Struct, frozen=True):
    """The spans join to the line's text. Each span that is a measurement has its entry, in order.

    Those are in the unit that the first run printed.
    """

    spans: list[Piece]
    measurements: list[Number] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def describe_slot(model: Model, position: int) -> Line:
    slot = model.slots[position]
    line = slot.row.line
    found = model.series(position)
    free = extents(model.settings.ignore, line.text)
    if line.shape.endswith(VARIES) and not free and all(_SPAN_KINDS.get(each.kind) == "fact" for each in found):
        free.append((0, len(line.text)))
    elif slot.words_vary:
        free.append(between(line, slot.head, slot.tail))
    return line_of(line.text, labelled(slot, found), model.settings, free)


def line_of(
    text: str, found: Sequence[tuple[str, Series]], settings: CompareSettings, free: Iterable[Extent] = ()
) -> Line:
    """`found` has the line's numbers with their labels, and `free` the other parts that are not compared."""
    marks = [(each.fields[0].start, each.fields[0].end, _SPAN_KINDS.get(each.kind, "unchecked")) for _, each in found]
    return Line(
        spans_of(text, [*marks, *((start, end, "unchecked") for start, end in free)]),
        [each.number(label, settings.band) for label, each in found if each.kind is SeriesKind.MEASUREMENT],
    )


def in_base_unit(number: Number) -> Number:
    if (unit := unit_named(number.unit)) is None:
        return number
    # Rounding keeps 1.1 ms equal to 1100 us.
    samples = [float(f"{sample * unit.scale:.15g}") for sample in number.samples]
    band = number.band and Band(number.band.low * unit.scale, number.band.high * unit.scale)
    return replace(number, unit=unit.base, samples=samples, band=band)


def spans_of(text: str, marks: list[Mark]) -> list[Piece]:
    spans = []
    position = 0
    for start, end, kind in sorted(marks):
        start = max(start, position)
        if start < end and kind != "fact":
            spans += [Piece(text[position:start], "fact"), Piece(text[start:end], kind)]
            position = end
    return [span for span in [*spans, Piece(text[position:], "fact")] if span.text]
