"""Named values: numbers in a program's output, and formulas over them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from harness.errors import UsageError
from harness.judge.dimensions import UnitCheck, base_unit
from harness.judge.expressions import CONSTANT_UNITS, Expression, evaluate
from harness.judge.output.find_value import LabelError, locate, read_number
from harness.judge.output.labels import combined
from harness.judge.output.vocabulary import sounds_measured
from harness.model.numbers import Number
from harness.model.records import Evidence, Sample
from harness.model.settings import CaseSettings, ValueSource
from harness.model.verdicts import Stage
from harness.readers.units import Dimension, unit_named
from harness.text import shorten

# A case's `values`. A string is a label.
Sources = Mapping[str, str | ValueSource]


class Value(NamedTuple):
    """`number` is in the base unit `unit`; `text` is how it was printed."""

    number: float
    unit: str
    measurement: bool
    text: str


def _source(given: str | ValueSource) -> ValueSource:
    return ValueSource(label=given) if isinstance(given, str) else given


def check_values(values: Sources, outputs: Sequence[str]) -> None:
    """Raise UsageError for a value that could never be read."""
    for name, source in values.items():
        if isinstance(source, ValueSource):
            try:
                _check_source(source, outputs)
                _check_formula(name, values, [])
            except UsageError as error:
                raise UsageError(f"value {name}: {error}") from error


def _check_source(source: ValueSource, outputs: Sequence[str]) -> None:
    ways = (source.label, source.row, source.path, source.pattern, source.formula)
    if sum(bool(way.strip()) for way in ways) != 1 or bool(source.row) != bool(source.column):
        raise UsageError(
            "it needs exactly one of label, row with column, path, pattern and formula", "keep one of them"
        )
    if source.occurrence == 0:
        raise UsageError("occurrence cannot be 0", "1 is the first, and -1 the last")
    if source.formula and (source.occurrence or source.unit or source.file):
        raise UsageError("a formula takes no occurrence, unit or file", "give those to the values that it uses")
    if source.unit and unit_named(source.unit) is None:
        raise UsageError(f"{source.unit!r} is not a known unit", "give one such as ms, GB/s or MiB")
    if source.file and source.file not in outputs:
        raise UsageError(f"{source.file!r} is not one of the case's outputs", "add it to `outputs`")
    try:
        groups = re.compile(source.pattern or "()").groups
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"its pattern is not a regular expression: {error}", "fix the pattern") from error
    if groups != 1:
        raise UsageError("its pattern must have exactly one group", r"put the number in parentheses, as in 'of (\d+)'")


def _check_formula(name: str, values: Sources, users: list[str]) -> None:
    if name in users:
        raise UsageError(
            f"its formula refers to itself: {' → '.join([*users, name])}", "read one of these values from the output"
        )
    if formula := _source(values[name]).formula:
        expression = Expression(formula, values, is_formula=True)
        if expression.lookups:
            cause = f"the formula {shorten(expression.text, 120)!r} calls {expression.lookups[0].function}"
            raise UsageError(cause, "a value's formula can use only other values; call it in the claim")
        for used in expression.values:
            _check_formula(used, values, [*users, name])


def read_value(given: str | ValueSource, lines: Sequence[str]) -> Value:
    source = _source(given)
    name = f'"{source}"'
    field, context = read_number(locate(source, lines), lines, name)
    if declared := unit_named(source.unit):
        if context.unit and context.unit.dimension is not Dimension.COUNT and context.unit.base != declared.base:
            raise LabelError(f"{name} is printed in {context.unit.name}, not {source.unit}", "fix or remove its `unit`")
        context = context._replace(unit=combined(context.unit, declared))
    base, scale = (context.unit.base, context.unit.scale) if context.unit else ("", 1.0)
    # Rounding keeps 1.1 ms equal to 1100 us.
    number = field.value if scale == 1 else float(f"{field.value * scale:.15g}")
    return Value(number, base, sounds_measured(context), field.spelling)


def _read(name: str, values: Sources, sample: Sample) -> Value:
    source = _source(values[name])
    if source.formula:
        return _derive(Expression(source.formula, values, is_formula=True), values, sample)
    if not source.file:
        return read_value(source, [*sample.stdout, *sample.stderr])
    if (file := sample.outputs.get(source.file)) is None or file.lines is None:
        raise LabelError(f"{source.file} is missing, too large or not text", "print the value, or write a smaller file")
    return read_value(source, file.lines)


def _derive(formula: Expression, values: Sources, sample: Sample) -> Value:
    used = {name: _read(name, values, sample) for name in formula.values}
    shown = ", ".join(f"{name} = {value.text}" for name, value in used.items())
    try:
        check = UnitCheck(CONSTANT_UNITS | {name: value.unit for name, value in used.items()}, lambda _: None)
        unit = base_unit(check.units(formula.tree))
        if not all(math.isfinite(value.number) for value in used.values()):
            raise ArithmeticError
        number = evaluate(formula, {name: value.number for name, value in used.items()}, {})
    except ArithmeticError as error:
        raise LabelError(f'"{formula.text}" is not a finite number with {shown}') from error
    except UsageError as error:
        raise LabelError(str(error)) from error
    return Value(number, unit, any(value.measurement for value in used.values()), f"{number:,.6g} {unit}".strip())


def read_samples(name: str, values: Sources, evidence: Evidence) -> list[Value]:
    """The value in each observed run."""
    read = [_read(name, values, sample) for sample in (evidence.run.samples if evidence.run else [])]
    if other := next((value for value in read if value.unit != read[0].unit and math.isfinite(value.number)), None):
        raise LabelError(f"{name} is {read[0].text} in one run and {other.text} in another", "print it in one unit")
    return read


def is_observable(name: str, values: Sources, evidence: Evidence) -> bool:
    """An imported transcript holds none of the files that the program wrote."""
    if not (evidence.run and evidence.run.provenance.imported):
        return True
    source = _source(values[name])
    used = Expression(source.formula, values, is_formula=True).values if source.formula else []
    return not source.file and all(is_observable(each, values, evidence) for each in used)


def label_errors(values: Sources, evidence: Evidence) -> list[str]:
    errors = []
    for name in (name for name in values if is_observable(name, values, evidence)):
        try:
            read_samples(name, values, evidence)
        except LabelError as error:
            errors.append(f"value {name}: {error}")
    return errors


def numbers(evidence: Evidence, case: CaseSettings) -> Iterator[Number]:
    """The values that every run printed; `label_errors` explains the others."""
    for name, source in case.values.items():
        try:
            read = read_samples(name, case.values, evidence)
        except LabelError:
            continue
        if read:
            yield value_number(name, str(source), read[0].unit, [each.number for each in read], read[0].measurement)


def value_number(name: str, label: str, unit: str, samples: Sequence[float], is_measured: bool) -> Number:
    """Only a claim checks a named value, so it has no band."""
    return Number(stage=Stage.RUN, kind="value", name=name, label=label, unit=unit, samples=samples, timed=is_measured)
