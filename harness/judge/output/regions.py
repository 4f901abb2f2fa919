"""Finds the regions whose very form varies between runs: a random maze, or rows of differing lengths."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from harness.judge.output.alignment import common_end, common_start, has_ends
from harness.judge.output.fields import FIELD_MARK, ParsedLine, parse_without, without_colour
from harness.judge.output.rows import Extent, Row
from harness.judge.output.vocabulary import TIMED
from harness.text import lazy_regex

# Stands in a line's shape for the part that varies.
VARIES = "…"
_WORD = lazy_regex(rf"{FIELD_MARK}\S*|([^\W\d_]{{2,}})")
_PARTS_OF_NUMBERS = set("0123456789+-.,eE ")

Words = frozenset[str]


@lru_cache(maxsize=4096)
def words_in(shape: str) -> Words | None:
    """None for a blank line. `XXXX` is a drawing, and no word."""
    return frozenset(word for word in _WORD.findall(shape) if len(set(word)) > 1) if shape else None


class VaryingRegion(NamedTuple):
    """Of each line only `head` and `tail` are compared, and its numbers too unless their count varies."""

    head: list[str]
    tail: list[str]
    keeps_numbers: bool
    symbols: set[str]
    # The fewest distinct lines, and distinct digits, that a recorded run had there.
    lines: int
    digits: int


class Regions:
    """A block is a stretch of lines with the same words. It is a region if its lines differ in form between runs."""

    def __init__(self, runs: Sequence[Sequence[Row]]) -> None:
        self._regions: dict[tuple[Words, int | None], VaryingRegion] = {}
        self._parsed: dict[tuple[str, Extent, bool], ParsedLine] = {}
        # The first run's first line in each region, and how many lines it has.
        self.found: list[tuple[Row, int]] = []
        if all(_shapes(run) == _shapes(runs[0]) for run in runs):
            return
        blocks = [_blocks(run) for run in runs]
        for words in blocks[0]:
            each = [found.get(words, []) for found in blocks]
            if len(set(map(len, each))) == 1:
                for nth, versions in enumerate(zip(*each, strict=True)):
                    self._learn((words, nth), versions)
            elif all(each):
                self._learn((words, None), [[row for block in run for row in block] for run in each])

    def _learn(self, key: tuple[Words, int | None], versions: Sequence[Sequence[Row]]) -> None:
        counts = [Counter(_shapes(rows)) for rows in versions]
        uneven = {shape for other in counts for shape, _ in counts[0].items() ^ other.items()}
        if len(uneven) < 2 or sum(counts[0][shape] for shape in uneven) * 4 < len(versions[0]):
            return
        tokens = [shape.split(" ") for shape in dict.fromkeys(shape for each in counts for shape in each)]
        head = _up_to_a_label(tokens[0][: common_start(tokens)])
        tail = _from_a_word(tokens[0][len(tokens[0]) - common_end(tokens, len(head)) :])
        widths = [{len(row.line.fields) for row in rows} for rows in versions]
        region = VaryingRegion(head, tail, len(set().union(*widths)) == 1, set(_PARTS_OF_NUMBERS), 0, 0)
        middles = [[_middle(row.line, region) for row in rows] for rows in versions]
        region.symbols.update(*(text for texts in middles for text in texts))
        lines, digits = zip(*map(_variety, middles), strict=True)
        self._regions[key] = region._replace(lines=min(lines), digits=min(digits))
        self.found.append((versions[0][0], len(versions[0])))

    def blanked(self, run: list[Row]) -> list[Row]:
        """The run with what varies taken out of each line that fits its region."""
        if not self._regions:
            return run
        replaced: dict[int, Row] = {}
        for words, blocks in _blocks(run).items():
            for nth, rows in (*enumerate(blocks), (None, [row for block in blocks for row in block])):
                if (region := self._regions.get((words, nth))) and not _is_flat(rows, region):
                    replaced |= {row.number: self._blank(row, region) for row in rows if _fits(row.line, region)}
        return [replaced.get(row.number, row) for row in run]

    def _blank(self, row: Row, region: VaryingRegion) -> Row:
        line = row.line
        start, end = extent = between(line, region.head, region.tail)
        key = line.text, extent, region.keeps_numbers
        if key not in self._parsed:
            kept = [
                edge
                for field in line.fields
                if start <= field.start < end
                and (region.keeps_numbers or (field.unit and field.unit.dimension in TIMED))
                for edge in (field.start, field.end)
            ]
            edges = [start, *kept, end]
            parsed = parse_without(line.text, zip(edges[::2], edges[1::2], strict=True))
            self._parsed[key] = parsed._replace(shape=f"{parsed.shape} {VARIES}".lstrip(" "))
        return Row(row.number, self._parsed[key])


def between(line: ParsedLine, head: Sequence[str], tail: Sequence[str]) -> Extent:
    """Where in a line these opening words of its shape end, and these closing ones begin."""
    start, end = 0, len(line.text)
    leading, trailing = iter(line.fields), reversed(line.fields)
    for word in head:
        start = next(leading).end if word.startswith(FIELD_MARK) else line.text.find(word, start) + len(word)
    for word in reversed(tail):
        end = next(trailing).start if word.startswith(FIELD_MARK) else line.text.rfind(word, 0, end)
    return start, max(start, end)


def _shapes(rows: Sequence[Row]) -> list[str]:
    return [row.line.shape for row in rows]


def _blocks(run: Sequence[Row]) -> dict[Words, list[list[Row]]]:
    blocks = defaultdict(list)
    for words, rows in groupby(run, lambda row: words_in(row.line.shape)):
        if words is not None:
            blocks[words].append(list(rows))
    return blocks


def _labels(tokens: Sequence[str]) -> Iterator[int]:
    return (at for at, token in enumerate(tokens) if words_in(token) or token.endswith((":", "=")))


def _up_to_a_label(tokens: list[str]) -> list[str]:
    """The first items of a list are alike only by chance."""
    return tokens[: max(_labels(tokens), default=-1) + 1]


def _from_a_word(tokens: list[str]) -> list[str]:
    return tokens[next((at for at, token in enumerate(tokens) if words_in(token)), len(tokens)) :]


def _middle(line: ParsedLine, region: VaryingRegion) -> str:
    return without_colour(line.text)[slice(*between(line, region.head, region.tail))]


def _fits(line: ParsedLine, region: VaryingRegion) -> bool:
    """Letters are free where the recorded runs had several, as in random text."""
    if not has_ends(line.shape.split(" "), region.head, region.tail):
        return False
    strange = set(_middle(line, region)) - region.symbols
    return not strange or (all(map(str.isalpha, strange)) and sum(map(str.isalpha, region.symbols)) > 2)


def _variety(middles: Sequence[str]) -> tuple[int, int]:
    return len(set(middles)), sum(map(str.isdigit, set("".join(middles))))


def _is_flat(rows: Sequence[Row], region: VaryingRegion) -> bool:
    """A maze that is all wall, or rows that are all zeros, are not random any more."""
    inside = (row.line for row in rows if has_ends(row.line.shape.split(" "), region.head, region.tail))
    lines, digits = _variety([_middle(line, region) for line in inside])
    return (region.lines >= 5 and lines == 1) or (region.digits >= 8 and digits <= 1)
