"""A transcript as numbered, parsed lines, less what a case says to ignore."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness.model.compare import CompareSettings
from harness.readers.transcript import Field, ParsedLine, parse_line

Extent = tuple[int, int]


class Row(NamedTuple):
    """`number` counts from 1."""

    number: int
    line: ParsedLine


class RowReader:
    """Parses each distinct line once: runs of one program share most of theirs."""

    def __init__(self, settings: CompareSettings) -> None:
        self._ignore = settings.ignore
        self._parsed: dict[str, ParsedLine | None] = {}

    def read(self, transcript: Sequence[str]) -> list[Row]:
        rows = []
        for number, text in enumerate(transcript, 1):
            if text not in self._parsed:
                self._parsed[text] = self._parse(text)
            if (line := self._parsed[text]) is not None:
                rows.append(Row(number, line))
        return rows

    def _parse(self, text: str) -> ParsedLine | None:
        ignored = extents(self._ignore, text) if self._ignore else []
        if not ignored:
            return parse_line(text)
        if (0, len(text)) in ignored:
            return None
        characters = list(text)
        for start, end in ignored:
            characters[start:end] = " " * (end - start)
        return parse_line("".join(characters))._replace(text=text)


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
