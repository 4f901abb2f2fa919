"""How lines and their numbers are named in messages."""

from collections.abc import Iterable, Sequence

from harness.judge.noise.alignment import common_start
from harness.judge.noise.series import Kind, Series
from harness.readers.transcript import Field, ParsedLine, without_colour
from harness.text import shorten

_WIDTH = 160
_PUNCTUATION = " :=,;|│(-"


def tidy(text: str) -> str:
    return " ".join(without_colour(text).split())


def quote(text: str) -> str:
    return f'"{shorten(tidy(text), _WIDTH)}"'


def contrast(old: str, new: str, at: tuple[int, int] | None = None) -> str:
    """Both lines; of long ones, the part around the difference, or from the positions in `at`."""
    if max(len(old), len(new)) > _WIDTH:
        starts = at or (common_start([old, new]),) * 2
        old, new = (
            f"…{text[start - 40 : start + _WIDTH]}" if start > 80 else text[: _WIDTH * 2]
            for text, start in zip((old, new), starts, strict=True)
        )
    return f"{quote(old)} → {quote(new)}"


def masked(line: ParsedLine, hidden: Iterable[Field]) -> str:
    """The line with # for some of its fields, so that it reads the same after another recording."""
    pieces = []
    position = 0
    for field in hidden:
        pieces += [line.text[position : field.start], "#"]
        position = field.start + len(field.text)
    return tidy("".join([*pieces, line.text[position:]]))


def row_label(line: ParsedLine, found: Sequence[Series]) -> str:
    """The words and facts that open the line."""
    first = next((series.fields[0].start for series in found if series.kind is not Kind.FACT), len(line.text))
    return shorten(tidy(line.text[:first]).strip(_PUNCTUATION), 80)


def label_of(series: Series, row: str, number: int) -> str:
    """The row's label, with the number's own words or column heading where it has any."""
    own = tidy(series.context.heading or series.context.label).lstrip(_PUNCTUATION + ")").rstrip(_PUNCTUATION)
    if own in row or not any(map(str.isalpha, own)):
        return row or f"line {number}"
    return f"{row}, {own}" if row else own
