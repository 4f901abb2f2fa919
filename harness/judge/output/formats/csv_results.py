"""Comma- and semicolon-separated tables that have a heading."""

import re
from collections.abc import Iterator, Sequence

from harness.judge.output.fields import parse_line
from harness.judge.output.formats import google_benchmark
from harness.judge.output.formats.document import Document
from harness.judge.output.formats.records import (
    MOST_VALUES,
    VERDICT_KEY,
    Scalar,
    is_benchmark_or_test,
    is_compared,
    name_of,
    naming_keys,
    state,
    unit_of,
    words_of,
)
from harness.judge.output.labels import contexts, headings
from harness.readers.units import Unit
from harness.text import lazy_regex, split_csv_line

_TITLE = r'(?:"[^\W\d][^"\n]{0,80}+"|[^\W\d][\w ()\[\]/%.^-]{0,60}+)'
_HEADING = lazy_regex(rf"^{_TITLE}(?:(?:,{_TITLE})++,?|(?:, {_TITLE}){{2,}}+|(?:; ?{_TITLE})++;?) *$", re.MULTILINE)
_VALUE = lazy_regex(r"(?i)[-+]?(?:\.?\d[\d.,]*(?:e[-+]?\d+)? ?[\w/%]*|nan|inf)|true|false|pass(?:ed)?|fail(?:ed)?|ok")
_DECIMAL_COMMA = lazy_regex(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")
_MAY_BE_A_VERDICT = lazy_regex(r"errors|fail|mismatches|status|result|outcome")


def read_csv(document: Document) -> bool:
    lines = document.lines
    found = False
    at = 0
    while at < len(lines):
        rows: list[int] = []
        if _HEADING.match(lines[at]):
            delimiter = ";" if ";" in lines[at] else ","
            titles = split_csv_line(lines[at], delimiter)
            if len(set(titles)) == len(titles) and not any(map(_VALUE.fullmatch, _unlike_titles(titles))):
                rows = list(_rows_under(lines, at, delimiter, len(titles)))
        if rows:
            found |= _read_table(document, at, titles, rows, delimiter)
        at = (rows[-1] if rows else at) + 1
    return found


def _rows_under(lines: Sequence[str], heading: int, delimiter: str, width: int) -> Iterator[int]:
    """Empty rows are skipped. The first row, and any after a gap, must hold a number or a verdict."""
    after_gap = True
    for at in range(heading + 1, len(lines)):
        if not lines[at].strip(f" {delimiter}"):
            after_gap = True
        elif _is_row(lines[at], delimiter, width, first=after_gap):
            after_gap = False
            yield at
        else:
            return


def _unlike_titles(titles: Sequence[str]) -> list[str]:
    """`passed` and `failed` may head columns, but a line with `true` or `FAILED` after a name is a row."""
    return [title for title in titles if not re.fullmatch(r"[Pp]ass(?:ed)?|[Ff]ail(?:ed)?|ok", title)]


def _is_row(line: str, delimiter: str, width: int, *, first: bool) -> bool:
    if not first and '"' not in line:
        return line.count(delimiter) == width - 1
    cells = split_csv_line(line, delimiter)
    return len(cells) == width and (not first or any(map(_VALUE.fullmatch, cells)))


def _records(
    lines: Sequence[str], titles: Sequence[str], rows: Sequence[int], delimiter: str
) -> Iterator[dict[str, Scalar]]:
    for at in rows:
        record, start = {}, 0
        for title, text in zip(titles, split_csv_line(lines[at], delimiter), strict=False):
            start = max(start, lines[at].find(text, start))
            # A spreadsheet separates with semicolons where the comma is the decimal mark.
            is_decimal = delimiter == ";" and _DECIMAL_COMMA.fullmatch(text)
            record[title] = Scalar(at, start, text.replace(",", ".") if is_decimal else text)
            start += len(text)
        yield record


def _read_table(document: Document, heading: int, titles: list[str], rows: Sequence[int], delimiter: str) -> bool:
    records = _records(document.lines, titles, rows, delimiter)
    if google_benchmark.is_heading(titles):
        for record in records:
            google_benchmark.add_record(document, record)
    elif len(rows) * len(titles) > MOST_VALUES:
        verdicts = [
            key for key in titles if VERDICT_KEY.fullmatch(words_of(key)) or _MAY_BE_A_VERDICT.search(words_of(key))
        ]
        seen = set()
        for record in records if verdicts else ():
            for key in record.keys() & verdicts:
                if (key, text := record[key].text) not in seen and not re.match(r"[-+]?\d*\.\d", text):
                    seen.add((key, text))
                    state(document, key, record[key], f"line {record[key].line + 1}, {key}")
        document.headings.add(heading)
        return bool(verdicts)
    else:
        table = list(records)
        units = _shared_units([*document.lines[max(0, heading - 1) : heading + 1], document.lines[rows[0]]], table[0])
        for index, record in enumerate(table):
            _add_row(document, record, index, units)
    document.take(range(heading, rows[-1] + 1))
    return True


def _shared_units(lines: Sequence[str], record: dict[str, Scalar]) -> dict[str, Unit | None]:
    """For each column, the unit that a caption or a sibling such as `Min (ms)` gives it. The last line is a row."""
    parsed = [parse_line(line) for line in lines]
    found = zip(parsed[-1].fields, contexts(parsed[-1], headings(parsed)[-1]), strict=True)
    units = {field.start: context.unit for field, context in found if not field.unit and not field.whole}
    has_unit_column = any(words_of(key).endswith(("unit", "units")) for key in record)
    return {} if has_unit_column else {key: units.get(cell.start) for key, cell in record.items()}


def _add_row(document: Document, record: dict[str, Scalar], index: int, units: dict[str, Unit | None]) -> None:
    naming = naming_keys(record, [key for key in list(record)[:1] if not _VALUE.fullmatch(record[key].text)])
    name = name_of(record, naming) or f"row [{index + 1}]"
    result = document.add(name, addable=bool(naming) and is_benchmark_or_test(record))
    for key, cell in record.items():
        if key not in naming:
            if is_compared(key, cell):
                result.put(key, *cell, unit_of(key, record) or units.get(key))
            state(document, key, cell, f"{name}, {key}")
