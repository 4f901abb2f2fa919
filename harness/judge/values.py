"""Named values: the number that follows a label in a program's output."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.errors import UsageError
from harness.judge.noise.vocabulary import sounds_measured
from harness.model.records import Evidence
from harness.readers.labels import contexts, headings
from harness.readers.transcript import parse_line, without_colour
from harness.text import shorten

_NOT_FINITE = r"[-+]?(?i:nan|inf(?:inity)?)\b"
_NUMBER_START = rf"(?=[-+]?\.?[0-9]|{_NOT_FINITE})"
# How far above a row its table's heading is looked for.
_TABLE_ROWS = 200


class LabelError(UsageError):
    """A label that does not lead to exactly one number."""


class Value(NamedTuple):
    """`number` is in the base unit `unit`; `text` is how it was printed."""

    number: float
    unit: str
    measurement: bool
    text: str


class NamedValue(NamedTuple):
    """One sample for each run, in the base unit `unit`."""

    label: str
    unit: str
    measurement: bool
    samples: list[float]


def read_value(label: str, lines: Sequence[str]) -> Value:
    """The number that only spaces, `:` or `=` part from the label."""
    index, start = _locate(label, lines)
    line = parse_line(lines[index])
    position = next((position for position, field in enumerate(line.fields) if field.start == start), None)
    if position is None or not line.fields[position].step:
        return _unusual_value(label, without_colour(line.text)[start:])
    field = line.fields[position]
    if re.match(r",\d+ [^\W\d]|\.\d", line.text[field.end : field.end + 30]) and field.unit is None:
        raise LabelError(f'"{label}" is followed by no plain number in {_quote(line.text)}', "print it with one point")
    above = [parse_line(text) for text in lines[max(0, index - _TABLE_ROWS) : index]]
    context = contexts(line, headings([*above, line])[-1])[position]
    base, scale = (context.unit.base, context.unit.scale) if context.unit else ("", 1.0)
    # Rounding keeps 1.1 ms equal to 1100 us.
    number = field.value if scale == 1 else float(f"{field.value * scale:.15g}")
    return Value(number, base, sounds_measured(context), field.spelling)


def _unusual_value(label: str, rest: str) -> Value:
    if match := re.match(_NOT_FINITE, rest):
        return Value(float(match[0]), "", False, match[0])
    if match := re.match(r"0[xX][0-9a-fA-F]{1,16}\b", rest):
        return Value(int(match[0], 16), "", False, match[0])
    raise LabelError(f'"{label}" is followed by {_quote(rest)}, which is not a number')


def _locate(label: str, lines: Sequence[str]) -> tuple[int, int]:
    """The line that the label's number is in, and where in it."""
    words = label.split()
    if not words:
        raise LabelError("a label is empty", "give the words that stand before the number")
    opening = r"(?<!\w)" if re.match(r"\w", words[0]) else ""
    closing = r"(?!\w|\.\d|-\d)" if re.match(r"\w", words[-1][-1]) else ""
    pattern = re.compile(opening + r"\s+".join(map(re.escape, words)) + closing + r"[\s:=]*+" + _NUMBER_START)
    places = [
        (index, match.end())
        for index, line in enumerate(lines)
        if words[0] in line
        for match in pattern.finditer(without_colour(line))
    ]
    if len(places) == 1:
        return places[0]
    if places:
        shown = ", ".join(_quote(lines[index]) for index, _ in places[:3])
        raise LabelError(f'the label "{label}" matches {len(places)} places: {shown}', "make it longer")
    near = next((line for line in lines if label.lower() in line.lower()), None)
    remedy = f"only spaces, : or = may part it from its number, unlike in {_quote(near)}" if near else ""
    raise LabelError(f'the label "{label}" matches no line', remedy)


def _quote(line: str) -> str:
    return f'"{shorten(" ".join(line.split()), 80)}"'


def read_samples(label: str, evidence: Evidence) -> list[Value]:
    """The label's value in each observed run."""
    samples = evidence.run.samples if evidence.run else []
    return [read_value(label, [*sample.stdout, *sample.stderr]) for sample in samples]


def label_errors(values: Mapping[str, str], evidence: Evidence) -> list[str]:
    errors = []
    for name, label in values.items():
        try:
            read_samples(label, evidence)
        except LabelError as error:
            errors.append(f"value {name}: {error}")
    return errors


def named_values(values: Mapping[str, str], evidence: Evidence) -> dict[str, NamedValue]:
    """The values that every run printed; `label_errors` explains the others."""
    found = {}
    for name, label in values.items():
        try:
            read = read_samples(label, evidence)
        except LabelError:
            continue
        if read:
            found[name] = NamedValue(label, read[0].unit, read[0].measurement, [value.number for value in read])
    return found
