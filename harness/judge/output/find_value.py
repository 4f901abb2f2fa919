"""Finds a number in a program's output: after a label, in a table's cell, at a JSON path, or by a pattern."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.errors import UsageError
from harness.judge.output.fields import Field, parse_line, without_colour
from harness.judge.output.formats.json_tree import Tree, json_documents, record_name, scalars
from harness.judge.output.formats.records import Scalar, unit_of, words_of
from harness.judge.output.labels import Context, combined, contexts, headings
from harness.judge.output.rows import quote
from harness.model.settings import ValueSource
from harness.readers.units import Dimension
from harness.text import lazy_regex

_NOT_FINITE = r"[-+]?(?i:nan|inf(?:inity)?)\b"
_NUMBER_START = rf"(?=[-+]?\.?[0-9]|{_NOT_FINITE})"
# How far above a row its table's heading is looked for.
_TABLE_ROWS = 200
_CELL_GAP = lazy_regex(r"[\s|│┃║,;\"]+")
_STEP = lazy_regex(r"""\[["']?(.*?)["']?\](?=[.\[]|$)|([^.\[\]]+)""")
# Text after some digits that shows they are not the whole number, each with its description for the error.
_CONTINUATIONS = tuple(
    (lazy_regex(pattern), what)
    for pattern, what in (
        (r",\d", "a decimal comma, or a list"),
        (r"[ '’_\u00a0\u2009\u202f]\d{3}(?![\d:])", "digits in groups, or several numbers"),
        (r" ?(?:[x×*·] ?10(?:\^|\*\*|[⁻⁰¹²³⁴-⁹]))|[DdQq][-+]?\d", "an exponent that is not written like 1e6"),
        (r"[.:/^'_+–-]\d|[x×]\d", "several parts"),
        (r" (?:[kKMGT]|[Mm]illion|[Bb]illion|thousand)(?![\w=:])", "a multiplier after a space"),
        (r"\w", "a suffix that is not a known unit"),
    )
)
_MORE_TIME = lazy_regex(r" ?\d[\d.]* ?(?:s|secs?|seconds?)\b")
_LARGER_TIME = lazy_regex(r" (?:m|min|h|hrs?|hours?) \d")


class LabelError(UsageError):
    """A value that does not lead to exactly one number."""


class NumberPosition(NamedTuple):
    """The number that starts at `start` of the line at position `line`. `context` is given where a format knows it."""

    line: int
    start: int
    context: Context | None = None
    # Where it ends, if what follows is known to be no part of it.
    end: int | None = None


def locate(source: ValueSource, lines: Sequence[str]) -> NumberPosition:
    if source.row:
        kind, places = "cell", _in_cell(source.row, source.column, lines)
    elif source.path:
        kind, places = "path", _at_path(source.path, lines)
    elif source.pattern:
        kind, places = "pattern", _by_pattern(source.pattern, lines)
    else:
        kind, places = "label", _after_label(source.label, lines)
    name = f'the {kind} "{source}"'
    if not places:
        near = next((line for line in lines if source.label and source.label.lower() in line.lower()), None)
        remedy = f"only spaces, : or = may separate it from its number, unlike in {quote(near)}" if near else ""
        raise LabelError(f"{name} matches no {'line' if kind == 'label' else 'number'}", remedy)
    if source.occurrence is None and len(places) > 1:
        shown = ", ".join(quote(lines[place.line]) for place in places[:3])
        raise LabelError(
            f"{name} matches {len(places)} places: {shown}", "be more specific, or choose with `occurrence`"
        )
    nth = source.occurrence or 1
    if abs(nth) > len(places):
        raise LabelError(f"{name} has no occurrence {nth}, because it matches only {len(places)}")
    return places[nth - 1 if nth > 0 else nth]


def _after_label(label: str, lines: Sequence[str]) -> list[NumberPosition]:
    """Each number that only spaces, `:` or `=` separate from the label."""
    words = label.split()
    if not words:
        raise LabelError("a label is empty", "give the words just before the number")
    opening = r"(?<!\w)" if re.match(r"\w", words[0]) else ""
    closing = r"(?!\w|\.\d|-\d)" if re.match(r"\w", words[-1][-1]) else ""
    pattern = re.compile(opening + r"\s+".join(map(re.escape, words)) + closing + r"[\s:=]*+" + _NUMBER_START)
    return [
        NumberPosition(index, match.end())
        for index, line in enumerate(lines)
        if words[0] in line
        for match in pattern.finditer(without_colour(line))
    ]


def _by_pattern(pattern: str, lines: Sequence[str]) -> list[NumberPosition]:
    found = ((index, match) for index, line in enumerate(lines) for match in re.finditer(pattern, without_colour(line)))
    return [NumberPosition(index, match.start(1), end=match.end(1)) for index, match in found if match[1]]


def _in_cell(row: str, column: str, lines: Sequence[str]) -> list[NumberPosition]:
    """Under the heading `column`, in each line that opens with the cells in `row` or, failing that, holds them."""
    wanted = f" {_CELL_GAP.sub(' ', row).strip()} "
    if not wanted.strip():
        raise LabelError(f"the row {row!r} has only separators", "give the text at the start of the row")
    opening: list[NumberPosition] = []
    holding: list[NumberPosition] = []
    for index, text in enumerate(lines):
        cells = f" {_CELL_GAP.sub(' ', without_colour(text)).strip()} " if wanted.split()[0] in text else ""
        if wanted in cells:
            for field, context in zip(parse_line(text).fields, _contexts_at(lines, index), strict=True):
                if _is_titled(context.heading, column):
                    # In a comma-separated row the comma ends the number.
                    end = field.end if text[field.end : field.end + 1] == "," and "," in context.caption else None
                    (opening if cells.startswith(wanted) else holding).append(
                        NumberPosition(index, field.start, end=end)
                    )
    return opening or holding


def _is_titled(heading: str, column: str) -> bool:
    title = " ".join(heading.strip('" ').lower().split())
    return " ".join(column.lower().split()) in (title, re.sub(r" ?[(\[].*", "", title))


def _at_path(path: str, lines: Sequence[str]) -> list[NumberPosition]:
    """`results[0].ms` or `results[tiled].ms`, in each JSON document. `[tiled].ms` also picks one of JSON Lines."""
    steps = [match[1] or match[2] or "" for match in _STEP.finditer(path.removeprefix("$"))]
    trees = [tree for tree, _ in json_documents([without_colour(line) for line in lines])]
    places = [place for tree in trees for place in _follow(tree, steps)]
    return places or list(_follow(trees, steps))


def _follow(tree: Tree, steps: Sequence[str], context: Context | None = None) -> Iterator[NumberPosition]:
    if isinstance(tree, Scalar):
        if not steps:
            yield NumberPosition(tree.line, tree.start, context, tree.start + len(tree.text))
    elif not steps:
        return
    elif isinstance(tree, dict):
        if (key := steps[0]) in tree:
            unit = unit_of(key, scalars(tree)) or (context.unit if context else None)
            yield from _follow(tree[key], steps[1:], Context(words_of(key), "", "", unit))
    elif re.fullmatch(r"-?\d{1,9}", steps[0]):
        if -len(tree) <= int(steps[0]) < len(tree):
            yield from _follow(tree[int(steps[0])], steps[1:], context)
    else:
        for each in tree:
            if steps[0] in (record_name(each), *record_name(each).split(", ")):
                yield from _follow(each, steps[1:], context)


def _contexts_at(lines: Sequence[str], index: int) -> list[Context]:
    parsed = [parse_line(text) for text in lines[max(0, index - _TABLE_ROWS) : index + 1]]
    return contexts(parsed[-1], headings(parsed)[-1])


def read_number(place: NumberPosition, lines: Sequence[str], name: str) -> tuple[Field, Context]:
    """The whole token at a place, in the unit of its context. `name` describes the value in an error message."""
    text = without_colour(lines[place.line])
    rest = text[place.start : place.end]
    plain = Context("", "", "", None)
    if match := re.match(rf"{_NOT_FINITE}|(0[xX][0-9a-fA-F]{{1,16}})\b", rest):
        return Field(0, 0, match[0], int(match[0], 16) if match[1] else float(match[0])), plain
    fields = parse_line(lines[place.line]).fields
    position = next((at for at, field in enumerate(fields) if field.start == place.start), None)
    context = place.context or (plain if position is None else _contexts_at(lines, place.line)[position])
    if place.end is not None:
        field = next((each for each in parse_line(rest).fields if each.start == 0), None)
        after = rest[field.end :] if field else ""
        if field and (place.context or field.unit):
            context = context._replace(unit=combined(field.unit, context.unit) if place.context else field.unit)
    else:
        field = None if position is None else fields[position]
        after = text[field.end :] if field else ""
    if field is None or not field.step:
        raise LabelError(f"{name} is followed by {quote(rest)}, which is not a number")
    if what := _continuation(field, after, context):
        raise LabelError(
            f"{name} is not followed by a plain number in {quote(lines[place.line])}: it has {what}",
            "print it as one number with a decimal point, or select the part that you want with `pattern`",
        )
    return field, context


def _continuation(field: Field, after: str, context: Context) -> str | None:
    if field.unit is None:
        if _LARGER_TIME.match(after):
            return "several parts"
        is_group = field.whole and len(field.text.lstrip("+-")) <= 3 and not context.heading
        found = (what for pattern, what in _CONTINUATIONS if pattern.match(after))
        return next((what for what in found if is_group or not what.startswith("digits")), None)
    if field.unit.scale == 6e10 and field.unit.dimension is Dimension.TIME and _MORE_TIME.match(after):
        return "several parts"
    is_temperature = field.unit.name == "K" and "temp" in context.label.lower()
    return "a K that may mean kelvin or thousands" if is_temperature else None
