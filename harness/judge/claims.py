"""Check what a lesson teaches against what was observed."""

import ast
import math
from collections.abc import Iterable, Mapping
from statistics import median

from harness.errors import UsageError
from harness.judge.dimensions import UnitCheck, Units, base_unit, units_named
from harness.judge.expressions import CONSTANT_UNITS, LOOKUPS, Expression, evaluate
from harness.judge.lookups import Lookups
from harness.judge.output.find_value import LabelError
from harness.judge.values import Sources, Value, is_observable, read_samples, value_number
from harness.model.numbers import Number
from harness.model.records import Evidence
from harness.model.results import ClaimResult
from harness.model.settings import CaseSettings, Claim
from harness.model.verdicts import Stage
from harness.text import count

_EVERY = "*"


def check_claims(
    claims: Mapping[str, Claim], case: CaseSettings, evidence: Evidence, arch: str | None
) -> list[ClaimResult]:
    results, lookups = [], Lookups(case, evidence, arch)
    for sentence, claim in claims.items():
        expression = Expression(claim.check, case.values)
        stage, holds, numbers = expression.stages[-1], None, ""
        if can_evaluate(expression, case.values, evidence):
            try:
                holds, numbers = _check_each(expression, lookups)
            except UsageError as error:
                # An expected failure may end the program before it prints the value.
                run = evidence.run
                is_cut_short = run and run.expected and any(sample.exit != 0 for sample in run.samples)
                holds, numbers = (None, "") if is_cut_short and isinstance(error, LabelError) else (False, str(error))
        results.append(ClaimResult(sentence=sentence, check=claim.check, stage=stage, holds=holds, numbers=numbers))
    return results


def unchecked_claim(claim: ClaimResult, lacking: Iterable[str]) -> str:
    """`lacking` are the features that the claim needs and the GPU does not have."""
    needed = ", ".join(sorted(lacking)) or f"the {claim.stage} stage"
    return f'claim "{claim.sentence}": it needs {needed}'


def can_evaluate(expression: Expression, values: Sources, evidence: Evidence) -> bool:
    has_stages = all(_observed(stage, evidence) for stage in expression.stages)
    return has_stages and all(is_observable(name, values, evidence) for name in expression.values)


def _observed(stage: Stage, evidence: Evidence) -> bool:
    if stage is Stage.RUN:
        return bool(evidence.run and evidence.run.samples)
    return evidence.get(stage) is not None


def _series(name: str, read: list[Value]) -> list[tuple[float, str]]:
    """For each run, the number that stands for a value and how to show it: a measurement is always its median."""
    if broken := next((value for value in read if not math.isfinite(value.number)), None):
        raise UsageError(f"{name} is {broken.text}")
    if not read[0].measurement:
        return [(value.number, value.text) for value in read]
    middle = median(value.number for value in read)
    nearest = min(read, key=lambda value: abs(value.number - middle))
    shown = nearest.text if nearest.number == middle else f"{middle:,.10g} {nearest.unit}".strip()
    return [(middle, shown)] * len(read)


def _check_each(expression: Expression, lookups: Lookups) -> tuple[bool, str]:
    """A claim with "*" is made of every kernel in turn, and each "*" in it means the same one."""
    known = [lookups.kernels(lookup.function) for lookup in expression.lookups if lookup.kernel == _EVERY]
    if not known:
        return _check(expression, lookups, _EVERY)
    if not (names := sorted(set.intersection(*known))):
        raise UsageError('"*" matches no kernel')
    checked = [_check(expression, lookups, name) for name in names]
    if broken := [numbers for holds, numbers in checked if not holds]:
        return False, broken[0] + (f", and in {count(len(broken) - 1, 'more kernel')}" if broken[1:] else "")
    return True, checked[0][1] if len(names) == 1 else f"all {len(names):,} kernels"


def _check(expression: Expression, lookups: Lookups, every: str) -> tuple[bool, str]:
    """Whether the claim holds in every run, with the numbers of the first run in which it does not."""
    meant = {
        lookup: lookup._replace(kernel=every) if lookup.kernel == _EVERY else lookup for lookup in expression.lookups
    }
    looked_up = {lookup: lookups.value(each) for lookup, each in meant.items()}
    shown_lookups = [f"{each.kernel}: {each.name} = {looked_up[lookup]:,.10g}" for lookup, each in meant.items()]
    read = {name: read_samples(name, lookups.case.values, lookups.evidence) for name in expression.values}
    series = {name: _series(name, values) for name, values in read.items()}
    units = CONSTANT_UNITS | {name: values[0].unit for name, values in read.items()}
    UnitCheck(units, lambda call: _units_of(call, lookups)).units(expression.tree)
    runs = max(map(len, series.values()), default=1)
    numbers = []
    for run in range(runs):
        numbers.append(", ".join([f"{name} = {values[run][1]}" for name, values in series.items()] + shown_lookups))
        try:
            holds = evaluate(expression, {name: values[run][0] for name, values in series.items()}, looked_up)
        except ArithmeticError as error:
            fault = "division by zero" if isinstance(error, ZeroDivisionError) else "no real result"
            return False, f"{fault} with {numbers[run]}"
        if not holds:
            return False, numbers[run] + (f" (in run {run + 1} of {runs})" if run else "")
    return True, numbers[0]


def derived_value(formula: Expression, case: CaseSettings, evidence: Evidence, arch: str | None) -> Number:
    """A formula over values and lookups, worked out for each run. Raises UsageError where it has no result."""
    lookups = Lookups(case, evidence, arch)
    looked_up = {lookup: lookups.value(lookup) for lookup in formula.lookups}
    read = {name: read_samples(name, case.values, evidence) for name in formula.values}
    units = CONSTANT_UNITS | {name: values[0].unit for name, values in read.items()}
    match formula.tree:
        # Arithmetic knows no unit such as % or Hz, but a number that stands alone keeps its own.
        case ast.Name(id=name):
            unit = units[name]
        case ast.Call(func=ast.Name(id=function)) as call if function in LOOKUPS:
            unit = _unit_of(call, lookups)
        case tree:
            unit = base_unit(UnitCheck(units, lambda call: units_named(_unit_of(call, lookups))).units(tree))
    runs = [dict(zip(read, values, strict=True)) for values in zip(*read.values(), strict=True)] or [{}]
    try:
        samples = [evaluate(formula, {name: value.number for name, value in run.items()}, looked_up) for run in runs]
        if not all(map(math.isfinite, samples)):
            raise ArithmeticError
    except ArithmeticError as error:
        raise UsageError(f'"{formula.text}" has no real result', "check whether it divides by zero") from error
    is_measured = any(values[0].measurement for values in read.values()) or not all(map(float.is_integer, samples))
    return value_number(formula.text, formula.text, unit, samples, is_measured)


def _unit_of(call: ast.Call, lookups: Lookups) -> str:
    """A resource is given as a plain count, bytes included."""
    kind, name = ast.unparse(call.func), ast.literal_eval(call.args[1])
    return "" if kind == "resource" else next((each.unit for each in lookups.numbers(kind) if each.name == name), "")


def _units_of(call: ast.Call, lookups: Lookups) -> Units:
    """A metric has the unit that the profiler gave it. Other lookups fit any unit."""
    unit = _unit_of(call, lookups) if ast.unparse(call.func) == "metric" else ""
    return units_named(unit) if unit in ("ns", "byte", "byte/s") else None
