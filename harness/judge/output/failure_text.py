"""Lines in which a program says that it failed, whatever its exit status."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from harness.judge.output.failure_words import CLUES, compares_values, reports_failure, values_disagree
from harness.judge.output.fields import without_colour
from harness.model.settings import CompareSettings
from harness.text import lazy_regex

_LINES_AT_ONCE = 20_000
_ONES = bytes.maketrans(b"23456789", b"11111111")
_NONZERO = lazy_regex(rb"1[01]+")
_CELL_GAP = lazy_regex(r"\s*[|│┃║\t]\s*|\s{2,}")
_COLUMN_NAME = lazy_regex(
    r"(?i)(?:tests?|suite|name|kernel|case|n|size|time|total|pass(?:ed)?|skipped|iter\w*|step|method|status|grid"
    r"|threads|blocks?|speed-?up|value|result|order|h|dt)|[\w /]*[(\[]\w+(?:/\w+)?[)\]]|\w+/s|[gt]flops"
)
_VERDICT_COLUMN = lazy_regex(r"(?i)(?P<counts>fail(?:ed|s|ures)?|errors|mismatches)|error|mismatch")
_NUMBER = lazy_regex(r"[-+]?\.?\d")
_RULE = lazy_regex(r"[\s\-=+|:─-╿]+")
_says_failed = lru_cache(maxsize=4096)(reports_failure)
_compares = lru_cache(maxsize=4096)(compares_values)


def failure_lines(lines: Sequence[str], settings: CompareSettings) -> list[str]:
    """The lines that report a failure. `not_failures` overrides every other rule."""
    found = set()
    for index, is_failure in _suspects(lines):
        if rows := _table_under(lines, index):
            found.update(rows[1:])
        elif is_failure:
            found.add(index)
    if settings.failures:
        found.update(index for index, line in enumerate(lines) if matches_any(settings.failures, line))
    return [lines[index] for index in sorted(found) if not matches_any(settings.not_failures, lines[index])]


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)


def _suspects(lines: Sequence[str]) -> Iterator[tuple[int, bool]]:
    """The position of each line that reports a failure or may head a column of them, and whether it does the first."""
    for start in range(0, len(lines), _LINES_AT_ONCE):
        text = without_colour("\n".join(lines[start : start + _LINES_AT_ONCE]))
        if not _has_clue(text):
            continue
        # Most rules only ask whether a number is zero, so lines that differ in their numbers are read once.
        forms = _NONZERO.sub(b"1", text.encode(errors="replace").translate(_ONES)).decode().split("\n")
        suspects = {form for form in set(forms) if _is_suspect(form)}
        for index, (form, line) in enumerate(zip(forms, text.split("\n"), strict=True), start) if suspects else ():
            if form in suspects:
                yield index, _says_failed(form) or (_compares(form) and values_disagree(line))


def _has_clue(text: str) -> bool:
    return any(map(text.lower().__contains__, CLUES))


def _is_suspect(line: str) -> bool:
    return _has_clue(line) and (
        _says_failed(line) or _compares(line) or any(map(_VERDICT_COLUMN.fullmatch, _cells(line)))
    )


def _cells(line: str) -> list[str]:
    return _CELL_GAP.split(without_colour(line).strip(" |│┃║"))


def _table_under(lines: Sequence[str], index: int) -> list[int]:
    """If the line is a table's heading: its position, then those of the rows that count a failure under it."""
    titles = _cells(lines[index])
    columns = {at: match for at, title in enumerate(titles) if (match := _VERDICT_COLUMN.fullmatch(title))}
    others = [title for at, title in enumerate(titles) if at not in columns]
    named = sum(bool(_COLUMN_NAME.fullmatch(title)) for title in others)
    if not columns or not named or any(map(_NUMBER.match, others)) or any(map(_says_failed, others)):
        return []
    rows = dict(_rows(lines, index + 1, len(titles)))
    # `Kernel  FAILED` is a verdict, unless numbers stand under it. In `Test  Passed  Failed` every title is known.
    first = next(iter(rows.values()), None)
    if not (first and all(_NUMBER.match(first[at]) for at in columns)) and not 2 <= named == len(others):
        return []
    counted = [at for at, match in columns.items() if match["counts"]]
    return [
        index,
        *(row for row, cells in rows.items() if any(re.fullmatch(r"0*[1-9]\d*", cells[at]) for at in counted)),
    ]


def _rows(lines: Sequence[str], start: int, width: int) -> Iterator[tuple[int, list[str]]]:
    for index in range(start, len(lines)):
        if not _RULE.fullmatch(lines[index]):
            cells = _cells(lines[index])
            if len(cells) != width or not any(map(_NUMBER.match, cells)):
                return
            yield index, cells
