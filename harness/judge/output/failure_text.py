"""Lines in which a program says that it failed, whatever its exit status."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import takewhile

from harness.judge.output import failure_words as words
from harness.judge.output.fields import without_colour
from harness.judge.output.vocabulary import may_be_measured, may_be_timed
from harness.model.settings import CompareSettings
from harness.text import lazy_regex

_LINES_AT_ONCE, _LONGEST_WARNING = 20_000, 6
_ONES = bytes.maketrans(b"23456789", b"11111111")
_NONZERO = lazy_regex(rb"1[01]+")
_CELL_GAP = lazy_regex(r"\s*[|│┃║\t]\s*|\s{2,}")
_COLUMN_NAME = lazy_regex(rf"(?i){words.ANY['column']}|[\w /]*[(\[]\w+(?:/\w+)?[)\]]|\w+/s")
_VERDICT_COLUMN = lazy_regex(r"(?i)(?P<counts>fail(?:ed|s|ures)?|errors|mismatches)|error|mismatch")
_NUMBER = lazy_regex(r"[-+]?\.?\d")
_RULE = lazy_regex(r"[\s\-=+|:─-╿]+")
_BULLET = lazy_regex(r"\s*(?:[-*•#│║✗✘❌✓✔✅]|\d\.)\s")
_PYTHON_WARNING = lazy_regex(r"( *)\S.*\.py:\d+: \w*Warning: ")
_says_failed = lru_cache(maxsize=4096)(partial(words.says, "failure"))


def failure_lines(lines: Sequence[str], settings: CompareSettings) -> list[str]:
    """The lines that report a failure. `not_failures` overrides every other rule."""
    found = {at for index, form in _suspects(lines) for at in _failures_at(lines, index, form)}
    found = {index for index in found if not _is_quoted_code(lines, index)}
    if settings.failures:
        found.update(index for index, line in enumerate(lines) if matches_any(settings.failures, line))
    return [lines[index] for index in sorted(found) if not matches_any(settings.not_failures, lines[index])]


def refusals(texts: Sequence[Sequence[str]], settings: CompareSettings) -> list[str]:
    """`Requires sm_89` is a remark, unless a run ends with it and has printed no time, warning or pass."""
    ends = [line for text in texts for line in [*filter(str.strip, text[-5:])][-2:] if not _BULLET.match(line)]
    ends = [line for line in ends if any(map(line.lower().__contains__, words.REFUSAL_CLUES))]
    found = [line for line in ends if words.says("refusal", line) and not matches_any(settings.not_failures, line)]
    ran = (may_be_timed(line) or "Warning:" in line or words.says("success", line) for text in texts for line in text)
    return found if found and not any(ran) else []


def matches_any(patterns: Iterable[str], text: str) -> bool:
    return any(re.search(pattern, text) for pattern in patterns)


def _suspects(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Most rules only ask whether a number is zero, so lines of one form, that differ in numbers, are read once."""
    for start in range(0, len(lines), _LINES_AT_ONCE):
        text = without_colour("\n".join(lines[start : start + _LINES_AT_ONCE]))
        if any(map(text.lower().__contains__, words.CLUES)):
            forms = _NONZERO.sub(b"1", text.encode(errors="replace").translate(_ONES)).decode().split("\n")
            suspects = set(filter(_is_suspect, set(forms)))
            yield from ((index, form) for index, form in enumerate(forms, start) if form in suspects)


def _is_suspect(form: str) -> bool:
    tests = (_says_failed, words.pairs_in, words.SHARE.search, words.REFERENCE_ALONE.fullmatch, _verdict_columns)
    return any(map(form.lower().__contains__, words.CLUES)) and any(test(form) for test in tests)


def _failures_at(lines: Sequence[str], index: int, form: str) -> list[int]:
    if (rows := _failed_rows(lines, index, form)) is not None:
        return rows
    line = lines[index]
    if words.REFERENCE_ALONE.fullmatch(form):
        line = ", ".join(each for each in lines[max(index - 1, 0) : index + 3] if not may_be_measured(each))
    # Under `Common mistakes:`, a cross is only a bullet.
    above = (each for each in reversed(lines[max(index - 12, 0) : index]) if not _BULLET.match(each))
    if (bullet := _BULLET.match(form)) and words.says("advice", next(above, "")):
        form = form[bullet.end() :]
    return [index] if _says_failed(form) or words.values_disagree(without_colour(line)) else []


def _is_quoted_code(lines: Sequence[str], index: int) -> bool:
    """Python prints the line that raised a warning under it, two spaces further in."""
    for at in reversed(range(max(index - _LONGEST_WARNING, 0), index)):
        if warning := _PYTHON_WARNING.match(lines[at]):
            quoted = (each for each in range(at + 1, index + 1) if re.match(rf"{warning[1]}  \S", lines[each]))
            return next(quoted, None) == index
    return False


def _cells(line: str) -> list[str]:
    return _CELL_GAP.split(without_colour(line).strip(" |│┃║"))


@lru_cache(maxsize=4096)
def _verdict_columns(form: str) -> dict[int, re.Match[str]]:
    return {at: match for at, title in enumerate(_cells(form)) if (match := _VERDICT_COLUMN.fullmatch(title))}


def _failed_rows(lines: Sequence[str], index: int, form: str) -> list[int] | None:
    """The rows that count a failure under this line, or None if it is no table's heading."""
    if not (columns := _verdict_columns(form)):
        return None
    titles = _cells(form)
    others = [title for at, title in enumerate(titles) if at not in columns]
    named = sum(bool(_COLUMN_NAME.fullmatch(title)) for title in others)
    if not named or any(map(_NUMBER.match, others)) or any(map(_says_failed, others)):
        return None
    below = ((at, _cells(lines[at])) for at in range(index + 1, len(lines)) if not _RULE.fullmatch(lines[at]))
    rows = dict(takewhile(lambda row: len(row[1]) == len(titles) and any(map(_NUMBER.match, row[1])), below))
    # `Kernel  FAILED` is a verdict, unless numbers stand under it. In `Test  Passed  Failed` every title is known.
    first = next(iter(rows.values()), None)
    if not (first and all(_NUMBER.match(first[at]) for at in columns)) and not 2 <= named == len(others):
        return None
    counted = [at for at, match in columns.items() if match["counts"]]
    return [row for row, cells in rows.items() if any(re.fullmatch(r"0*[1-9]\d*", cells[at]) for at in counted)]
