"""A transcript as numbered, parsed lines; one line as all the recorded runs printed it; and its name in messages."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from harness.judge.output.alignment import common_end, common_start, has_ends
from harness.judge.output.fields import FIELD_MARK, Field, ParsedLine, parse_line, parse_without, without_colour
from harness.judge.output.series import Series, SeriesKind
from harness.model.settings import CompareSettings
from harness.text import lazy_regex, shorten

Extent = tuple[int, int]
_NOT_FINITE = lazy_regex(r"(?i)(?<![a-z])(?:nan|inf|infinity)(?=x?(?![a-z])|[mun]s\b)|#(?:ind|qnan)")
_WIDTH = 160
# An output of more lines is not compared line by line.
LONG = 5000
_PUNCTUATION = " :=,;|│(-"


class Row(NamedTuple):
    """`number` counts from 1."""

    number: int
    line: ParsedLine


class Excerpt(NamedTuple):
    """Some or all of a run's lines, each with its number in the whole."""

    lines: Sequence[str]
    numbers: Sequence[int]


def whole(lines: Sequence[str]) -> Excerpt:
    return Excerpt(lines, range(1, len(lines) + 1))


def row_reader(settings: CompareSettings) -> Callable[[Excerpt], list[Row]]:
    """It parses each distinct line once: runs of one program share most of theirs."""
    parse = cache(partial(_parse_unless_ignored, settings.ignore))
    return lambda run: [Row(at, line) for at, line in zip(run.numbers, map(parse, run.lines), strict=True) if line]


def _parse_unless_ignored(ignore: Sequence[str], text: str) -> ParsedLine | None:
    ignored = extents(ignore, text) if ignore else []
    if not ignored:
        return parse_line(text)
    return None if (0, len(text)) in ignored else parse_without(text, ignored)


def extents(patterns: Iterable[str], text: str) -> list[Extent]:
    """What a setting's patterns pick out of a line: their groups, or all of it where they have none."""
    found = []
    for pattern in map(re.compile, patterns):
        if pattern.groups:
            groups = range(1, pattern.groups + 1)
            found += [match.span(group) for match in pattern.finditer(text) for group in groups if match[group]]
        elif pattern.search(text):
            found.append((0, len(text)))
    return found


def picks(patterns: Sequence[str], text: str, field: Field) -> bool:
    return bool(patterns) and any(start < field.end and field.start < end for start, end in extents(patterns, text))


class Slot:
    """One line across the recorded runs. If its words vary, only the common `head` and `tail` are compared."""

    __slots__ = ("head", "row", "rows", "steady", "tail", "words_vary")

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.row = rows[0]
        self.steady = all(row.line is self.row.line for row in rows)
        self.words_vary = not self.steady and any(row.line.shape != self.row.line.shape for row in rows)
        self.head: Sequence[str] = ()
        self.tail: Sequence[str] = ()
        if self.words_vary:
            worded = [row.line.shape.split(" ") for row in rows]
            self.head = worded[0][: common_start(worded)]
            # The digits that begin a random name are no number.
            if self.head and self.head[-1] == FIELD_MARK and _joins_a_word(self.row.line, self.head):
                self.head = self.head[:-1]
            self.tail = worded[0][len(worded[0]) - common_end(worded, len(self.head)) :]

    def accepts(self, line: ParsedLine) -> bool:
        """The line has this slot's words, whatever its numbers."""
        if not self.words_vary:
            return line.shape == self.row.line.shape
        if not has_ends(line.shape.split(" "), self.head, self.tail):
            return False
        return not _NOT_FINITE.search(line.shape) or any(_NOT_FINITE.search(row.line.shape) for row in self.rows)

    def held(self, line: ParsedLine) -> Sequence[int]:
        """The positions of the fields of an accepted line that lie outside the words that vary."""
        total = len(line.fields)
        if not self.words_vary:
            return range(total)
        leading, trailing = (sum(word.startswith(FIELD_MARK) for word in words) for words in (self.head, self.tail))
        return [*range(leading), *range(total - trailing, total)]

    def columns(self, lines: Sequence[ParsedLine]) -> list[tuple[Field, ...]]:
        """For each compared field, how each of these accepted lines printed it."""
        if not self.words_vary:
            return list(zip(*(line.fields for line in lines), strict=True))
        return list(zip(*([line.fields[index] for index in self.held(line)] for line in lines), strict=True))


def share_choices(slots: Sequence[Slot]) -> None:
    """If lines such as `heads` and `tails` often swapped, marks those that stayed the same by chance as varying."""
    varying = defaultdict(list)
    for slot in slots:
        for shape in {row.line.shape for row in slot.rows} if slot.words_vary else ():
            varying[shape].append(slot)
    steady = [slot for slot in slots if not slot.words_vary and len(varying.get(slot.row.line.shape, ())) > 1]
    counts = Counter(slot.row.line.shape for slot in steady)
    for slot in steady:
        others = varying[slot.row.line.shape]
        if len(others) * 3 >= counts[slot.row.line.shape]:
            slot.steady, slot.words_vary, slot.head, slot.tail = False, True, others[0].head, others[0].tail


def _joins_a_word(line: ParsedLine, head: Sequence[str]) -> bool:
    end = line.fields[sum(word.startswith(FIELD_MARK) for word in head) - 1].end
    return line.text[end : end + 1].isalpha()


def collapse_spaces(text: str) -> str:
    return " ".join(without_colour(text).split())


def quote(text: str) -> str:
    return f'"{shorten(collapse_spaces(text), _WIDTH)}"'


def contrast(old: str, new: str, at: tuple[int, int] | None = None) -> str:
    """Quotes both lines. Long ones are cut to the part around the difference, or around the positions in `at`."""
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
    return collapse_spaces("".join([*pieces, line.text[position:]]))


def labelled(slot: Slot, found: Sequence[Series]) -> list[tuple[str, Series]]:
    """Each number is named by the words and facts that open its line, and by its own words or column heading."""
    text = slot.row.line.text
    first = next((series.fields[0].start for series in found if series.kind is not SeriesKind.FACT), len(text))
    row = shorten(collapse_spaces(text[:first]).strip(_PUNCTUATION), 80)
    return [(_label(series, row) or f"line {slot.row.number}", series) for series in found]


def _label(series: Series, row: str) -> str:
    label, heading, caption = series.context.label, series.context.heading, series.context.caption
    # `Naive: 1.2 ms` may stand under some words of a title by chance.
    if not heading or (label.rstrip().endswith(":") and "  " not in caption.strip()):
        heading = label.rpartition("), ")[2]
    own = collapse_spaces(heading).lstrip(_PUNCTUATION + ")").rstrip(_PUNCTUATION)
    if own in row or not any(map(str.isalpha, own)):
        return row
    return f"{row}, {own}" if row else own
