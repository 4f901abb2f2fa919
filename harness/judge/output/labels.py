"""What the words around a number say of it: its label, its column's heading, and a unit named in either."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.judge.output.fields import Field, ParsedLine, parse_line, without_colour
from harness.readers.units import Dimension, Unit, unit_named
from harness.text import lazy_regex

_REACH = 80
_LONGEST_ROW = 1000

_BRACKETED = lazy_regex(r"[(\[](?:in )?([^()\[\]]{1,30}?)\.?[)\]]")
_LAST_WORDS = lazy_regex(r"(?:^|[\s_,(\"'.])([^\W\d_]+(?:(?:/| per |_per_)[^\W\d_]+)?|%)(?=[\s:=\"'\[{]*$)")
_OPENS_A_LIST = lazy_regex(r"[:=][\s\[{]*$")
_LIST_GAP = lazy_regex(r"[\s,;]+")
_PLUS_MINUS = lazy_regex(r"\s*\(?(?:±|\+/?-)\s*")
_SERIES = lazy_regex(r" ?/ ?|-|–|\.\.")
_SPREAD = lazy_regex(r"(?i)(?:±|\+/?-|\b(?:std\.? ?(?:dev\w*)?|sd|sigma|deviation|variance|jitter|noise|cv)\b|σ)\W*$")
_STATISTIC = lazy_regex(r"(?i)\b(?:min|max|avg|mean|median|average|minimum|maximum|best|worst|p\d\d)\W*$")
_SUMS_UP = lazy_regex(r"(?i)\W*(?:sum|total|mean|average|avg|median|min|max)\b")
# A unit that stands above a group of numbers is not for these.
NAMES_A_RESULT = lazy_regex(r"(?i)check|err|diff|resid|loss|accura|result|norm|ratio|speed-?up|alpha|beta|tol|=")
_CAPTION_UNIT = lazy_regex(r"(?:[(\[]|\bin |, )([^\s()\[\],]{1,20}?)(?:[)\],]|[\s:.=*#-]*$)")
_NEXT_CELL = lazy_regex(r"(?:\s*[|│\t,;]\s*|\s{2,})\"?([^\s|│,;\"]+)\"?\s*(?:[|│\t,;]|$|  )")
_LAST_CELL = lazy_regex(r"[|│\t,;]\s*\"?([^\s|│,;\"]+)\"?\s*[|│\t,;]\s*$")
_RULE = lazy_regex(r"[\s\-=+|:_*─-╿]*")
_COLUMN_GAP = lazy_regex(r"  |[|│┃║\t,;]|\d \d")
_CELL_PATTERNS = tuple(
    lazy_regex(pattern)
    for pattern in (
        r"[^|│┃║]+",
        r"[^\t]+",
        r"[^,;]+",
        r"\S+(?: \S+)*",
        r"\S+(?: ?[(\[][^()\[\]]*[)\]])?",
    )
)


class Context(NamedTuple):
    """The words before a number, above its column, and after it."""

    label: str
    heading: str
    after: str
    unit: Unit | None
    # It is a standard deviation or the like.
    spread: bool = False
    # The line of words that stands above it, such as `Speed-ups:`.
    caption: str = ""


def unit_in_label(label: str) -> Unit | None:
    """The unit that a label names, as in `Time (ms)`, `time_ms`, `time in seconds` and `GFLOPS:`."""
    if len(label.strip()) < 2 and "%" not in label:
        return None
    for match in _BRACKETED.finditer(label):
        unit = unit_named(match[1])
        is_plural = match[1] == "s" and label[: match.start()][-1:].isalpha() and "time" not in label.lower()
        if unit and not is_plural and unit.dimension is not Dimension.RATIO:
            return unit
    if (last := _LAST_WORDS.search(label)) is None:
        return None
    name = last[1].replace("_", " ")
    if len(name) == 1 and name != "%" and not label[: last.end()].lower().endswith(("time_s", "elapsed_s")):
        return None
    return None if name.lower() in ("second", "us", "cycle") and not _qualified(label, last) else unit_named(name)


def _qualified(label: str, last: re.Match[str]) -> bool:
    return label[: last.start(1)].endswith(("_", "in ", "per "))


def headings(lines: Sequence[ParsedLine]) -> list[str]:
    """For each line, the heading of the table that it may be a row of, after a caption if that names a unit."""
    found = []
    heading = ended = ""
    rows = 0
    for line in lines:
        found.append(ended if ended and _SUMS_UP.match(line.text) else heading)
        if _is_heading(line):
            text, caption = without_colour(line.text), heading.partition("\n")[0]
            heading, rows = f"{caption}\n{text}" if not rows and _unit_in_caption(caption) else text, 0
        elif line.fields:
            rows += 1
        if line.shape:
            ended = ""
        elif rows and heading:
            # A total may stand a blank line below its table.
            heading, ended = "", heading if _unit_in_caption(heading.partition("\n")[0]) else ""
    return found


@lru_cache(maxsize=256)
def _unit_in_caption(caption: str) -> Unit | None:
    """The unit in a caption such as `Bandwidth (GB/s)` or `All times in ms:`. A row of titles is not a caption."""
    if _COLUMN_GAP.search(caption.strip().replace(", ", " ")):
        return None
    units = {unit_named(name) for name in _CAPTION_UNIT.findall(caption) if name != "s" or "ime" in caption} - {None}
    return _if_timed(units.pop()) if len(units) == 1 else None


def _if_timed(unit: Unit | None) -> Unit | None:
    return unit if unit and unit.dimension in (Dimension.TIME, Dimension.RATE) else None


def _is_heading(line: ParsedLine) -> bool:
    if len(line.text) > _LONGEST_ROW or _RULE.fullmatch(line.text):
        return False
    # A row whose numbers are all ignored is still a row.
    line = line if line.fields else parse_line(line.text)
    if not line.fields:
        return True
    words = line.shape.split(" ")
    bare = all(field.plain for field in line.fields)
    return bare and len(line.fields) * 3 < len(words) and unit_in_label(line.text[-_REACH:]) is not None


def contexts(line: ParsedLine, heading: str = "") -> list[Context]:
    """One context for each field of the line."""
    text = without_colour(line.text)
    caption, titles = heading.partition("\n")[0], heading.rpartition("\n")[2]
    shared = _unit_in_caption(caption)
    # A lone caption is not cut into titles, unless the row has a cell for each of its words.
    columns = _columns(text, titles, line.fields, by_position=not shared or caption != titles)
    found, listed = [], None
    for index, field in enumerate(line.fields):
        begin = line.fields[index - 1].end if index else 0
        stop = line.fields[index + 1].start if index + 1 < len(line.fields) else len(text)
        label = text[max(begin, field.start - _REACH) : field.start]
        title = columns.get(index, "")
        after = text[field.end : stop][:_REACH]
        named = unit_in_label(label) or unit_in_label(title) or _unit_in_a_cell(label, after, field, stop < len(text))
        if _LIST_GAP.fullmatch(label) and index and field.whole == line.fields[index - 1].whole:
            # `GB/s: 880 600 820` gives its unit once.
            is_item = not (after.lstrip()[:1].isalpha() or NAMES_A_RESULT.search(title))
            named = named or (listed if is_item else None)
        else:
            listed = _if_timed(unit_in_label(label)) if _OPENS_A_LIST.search(label) else None
        if shared and not (
            named or field.whole or (title and caption == titles) or NAMES_A_RESULT.search(label + title)
        ):
            named = shared
        unit = combined(field.unit, named)
        spread = bool(_SPREAD.search(label)) or names_a_spread(title)
        found.append(Context(label, title, after, unit, spread, titles))
    if any(context.unit for context in found):
        _share_units(line.fields, found)
    return found


def names_a_spread(title: str) -> bool:
    """Whether a heading names a standard deviation, as `std dev (ms)` and `stddev ms` do."""
    return bool(title) and bool(_SPREAD.search(re.sub(r" [mun]?s$", "", _BRACKETED.sub("", title))))


def combined(own: Unit | None, named: Unit | None) -> Unit | None:
    """A number's own unit wins, but `58.5G` under `Elem/s` has both."""
    if own and named and own.dimension is Dimension.COUNT:
        return named._replace(name=f"{own.name} {named.name}", scale=own.scale * named.scale)
    return own or named


def _unit_in_a_cell(label: str, after: str, field: Field, has_next: bool) -> Unit | None:
    """A column of units, on either side. Between two numbers, the unit belongs to the one with a fraction."""
    for match in (None if has_next and field.whole else _NEXT_CELL.match(after), _LAST_CELL.search(label)):
        if match and (unit := unit_named(match[1])) and unit.dimension is not Dimension.RATIO:
            return None if match.string is label and field.whole and label[: match.start()].strip() == "" else unit
    return None


def _share_units(fields: Sequence[Field], found: list[Context]) -> None:
    """Spread the one unit of `0.117 ± 0.004 ms (min: 0.115)` or `0.1/0.2/0.3 ms` over its numbers."""
    for index in reversed(range(len(found) - 1)):
        context = found[index]
        in_series = (
            not fields[index].whole
            and fields[index].step == fields[index + 1].step
            and _SERIES.fullmatch(context.after)
        )
        if context.unit is None and (in_series or _PLUS_MINUS.fullmatch(context.after)):
            found[index] = context._replace(unit=found[index + 1].unit)
    for index in range(1, len(found)):
        context = found[index]
        alike = fields[index].step == fields[index - 1].step
        is_statistic = _STATISTIC.search(context.label) or _STATISTIC.fullmatch(context.heading)
        if context.unit is None and (context.spread or (alike and is_statistic)):
            found[index] = context._replace(unit=found[index - 1].unit)
    for index in reversed(range(len(found) - 1)):
        context, alike = found[index], fields[index].step == fields[index + 1].step
        beside = _STATISTIC.fullmatch(_BRACKETED.sub("", found[index + 1].heading))
        if context.unit is None and alike and beside and _STATISTIC.fullmatch(context.heading):
            found[index] = context._replace(unit=found[index + 1].unit)


def _columns(row: str, heading: str, fields: Sequence[Field], *, by_position: bool) -> dict[int, str]:
    """The heading of each field that stands alone in a cell."""
    if not heading or len(row) > _LONGEST_ROW:
        return {}
    if not _COLUMN_GAP.search(row.strip()):
        return {}
    for pattern in _CELL_PATTERNS:
        titles = [title for title in pattern.findall(heading) if title.strip()]
        cells = [cell for cell in pattern.finditer(row) if cell[0].strip()]
        if len(titles) == len(cells) > 1:
            by_start = {
                cell.end() - len(cell[0].lstrip()): (cell, title) for cell, title in zip(cells, titles, strict=True)
            }
            return {
                index: by_start[field.start][1].strip()
                for index, field in enumerate(fields)
                if field.start in by_start and not row[field.end : by_start[field.start][0].end()].strip()
            }
    return _columns_by_position(row, heading, fields) if by_position else {}


def _columns_by_position(row: str, heading: str, fields: Sequence[Field]) -> dict[int, str]:
    titles = list(_CELL_PATTERNS[-1].finditer(heading))
    if len(titles) < 2 or "  " not in row.strip() or heading.rstrip().endswith((":", ".")):
        return {}
    columns = {}
    for index, field in enumerate(fields):
        above = [title for title in titles if title.start() < field.end and field.start < title.end()]
        if above and row[field.start - 1 : field.start].isspace():
            columns[index] = heading[above[0].start() : above[-1].end()]
    return columns
