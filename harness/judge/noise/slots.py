"""One line of output as all the recorded runs printed it."""

from collections.abc import Sequence

from harness.judge.noise.alignment import common_start
from harness.judge.noise.rows import Row
from harness.readers.transcript import FIELD_MARK, Field, ParsedLine
from harness.text import lazy_regex

_NOT_FINITE = lazy_regex(r"(?i)(?<![a-z])(?:nan|inf|infinity)(?=x?(?![a-z])|[mun]s\b)|#(?:ind|qnan)")


class Slot:
    """Where the runs differ in their words, only the words before and after the difference are held."""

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
            backwards = [words[len(self.head) :][::-1] for words in worded]
            self.tail = backwards[0][: common_start(backwards)][::-1]

    def accepts(self, line: ParsedLine) -> bool:
        """The line has this slot's words, whatever its numbers."""
        if not self.words_vary:
            return line.shape == self.row.line.shape
        words = line.shape.split(" ")
        end = len(words) - len(self.tail)
        if end < len(self.head) or words[: len(self.head)] != self.head or words[end:] != self.tail:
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
        """For each held field, how each of these accepted lines printed it."""
        if not self.words_vary:
            return list(zip(*(line.fields for line in lines), strict=True))
        return list(zip(*([line.fields[index] for index in self.held(line)] for line in lines), strict=True))
