"""Finds the tables whose rows are sorted by a timing, in which two close rows may change places."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from harness.judge.output.fields import ParsedLine, parse_line, parse_without
from harness.judge.output.labels import contexts, headings
from harness.judge.output.rows import Row
from harness.judge.output.vocabulary import TIMED, may_be_timed
from harness.text import lazy_regex

# What stays in its place when rows move: a rank, or the group's title that nvprof puts in its first row.
_PLACE = lazy_regex(r"\s*(?:GPU activities:|API calls:|\|? *#?\d{1,3}(?:[.):]|(?= +\|? *[^\W\d]))(?=\s))")


class Rankings:
    def __init__(self, first: Sequence[Row]) -> None:
        # Where each table starts, the names of its rows, and the position of the timing that sorts them.
        self._tables = list(self._sorted_tables(first))

    def in_recorded_order(self, run: list[Row]) -> list[Row]:
        """Rows are only moved back from where the first run has that table, and only if they are still sorted."""
        rows = list(run)
        for start, names, column in self._tables:
            table = rows[start : start + len(names)]
            lines = [_unplaced(row.line) for row in table]
            shapes = [line.shape for line in lines]
            if shapes != names and sorted(shapes) == sorted(names) and _is_sorted(lines, column):
                places = [row.line.text[: _place_end(row.line)] for row in table]
                rows[start : start + len(names)] = map(_placed, (table[shapes.index(name)] for name in names), places)
        return rows

    def _sorted_tables(self, run: Sequence[Row]) -> Iterator[tuple[int, list[str], int]]:
        titled = zip((_unplaced(row.line) for row in run), headings([row.line for row in run]), strict=True)
        end = 0
        for (width, heading), group in groupby(titled, lambda each: (len(each[0].fields), each[1])):
            lines = [line for line, _ in group]
            start, end = end, end + len(lines)
            names = [line.shape for line in lines]
            if width and len(set(names)) == len(names) > 1 and may_be_timed(f"{heading} {lines[0].text}"):
                for column, context in enumerate(contexts(lines[0], heading)):
                    if context.unit and context.unit.dimension in TIMED and _is_sorted(lines, column):
                        yield start, names, column
                        break


def _unplaced(line: ParsedLine) -> ParsedLine:
    return parse_without(line.text, [(0, end)]) if (end := _place_end(line)) else line


def _place_end(line: ParsedLine) -> int:
    return place.end() if (place := _PLACE.match(line.text)) else 0


def _placed(row: Row, place: str) -> Row:
    """The row as it would have been printed at another place."""
    end = _place_end(row.line)
    if row.line.text[:end] == place:
        return row
    return Row(row.number, parse_line(place.ljust(end) + row.line.text[end:].removeprefix(" " * (len(place) - end))))


def _is_sorted(lines: Sequence[ParsedLine], column: int) -> bool:
    fields = [line.fields[column] for line in lines]
    values = [field.value * (field.unit.scale if field.unit else 1) for field in fields]
    return all(a <= b for a, b in pairwise(values)) or all(a >= b for a, b in pairwise(values))
