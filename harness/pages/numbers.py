"""The regions of numbers: one `value` in a sentence, and the tables `values`, `trace`, `metrics` and `resources`."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from statistics import median

from harness.errors import UsageError, perhaps
from harness.judge.claims import can_evaluate, derived_value
from harness.judge.expressions import Expression
from harness.model.metrics import DERIVED, WORDS
from harness.model.numbers import Number
from harness.model.quantities import Scale, quantity, scale_for
from harness.model.verdicts import Stage
from harness.pages.markup import code, plain, table
from harness.pages.reference import Recorded, Reference, caption, framed
from harness.readers.kernel_names import select_kernels, short_name
from harness.readers.units import unit_named
from harness.text import count

NOTHING = "–"
_NOT_RECORDED = "(not recorded)"
_WIDEST = 6
_DIGITS = tuple("123456789")


def value(reference: Reference) -> list[str]:
    text, digits = reference.options.get("of"), reference.options.get("digits", "3")
    if text is None:
        raise UsageError("a value needs of=", 'give a name from `values`, or a formula such as of="naive / tiled"')
    if digits not in _DIGITS:
        raise UsageError(f"digits= is {digits!r}", "give a number from 1 to 9")
    # The case, and so its values, are known only once the cell is. The stage that is wanted helps to choose that.
    stage = Expression(text, re.findall(r"\w+", text), is_formula=True).stages[-1]
    recorded = reference.one_cell(stage)
    formula = Expression(text, recorded.cell.case.values, is_formula=True)
    if (found := derived(formula, recorded)) is None:
        reference.lacking = True
        return [_NOT_RECORDED]
    middle = median(found.samples)
    scale = _scale(float(f"{middle:.{digits}g}"), found.unit, reference.options.get("unit"))
    is_count = "digits" not in reference.options and not found.timed and float(middle).is_integer()
    spelled = f"{middle:,.0f}" if is_count and not scale.unit else _rounded(middle, scale, int(digits))
    return [plain(spelled) + recorded.warnings(formula)]


def _scale(number: float, base: str, name: str | None) -> Scale:
    if name is None:
        return scale_for(number, base)
    if (unit := unit_named(name)) is None or unit.base != (base or "x"):
        cause = f"the value is {quantity(number, base)}, which cannot be shown in {name}"
        raise UsageError(cause, "give a unit of the same kind, or for a bare number multiply by one, as in of='n * ms'")
    return Scale(unit.scale, re.sub("^u", "µ", name))


def _rounded(number: float, scale: Scale, digits: int) -> str:
    """To so many significant digits, and with no exponent where prose can do without."""
    scaled = Decimal(f"{number / scale.size:.{digits - 1}e}")
    spelled = f"{scaled:,f}" if 1e-6 <= abs(scaled) < 1e15 else f"{float(scaled):.{digits}g}"
    return f"{spelled}{'' if scale.unit in ('', '%', 'x', '×') else ' '}{scale.unit}"


def derived(formula: Expression, recorded: Recorded) -> Number | None:
    cell = recorded.cell
    if not can_evaluate(formula, cell.case.values, recorded.evidence):
        return None
    return derived_value(formula, cell.case, recorded.evidence, cell.target.arch if cell.target else None)


def formulas_of(reference: Reference, names: Collection[str]) -> dict[str, Expression]:
    formulas = {}
    for entry in filter(str.strip, reference.options.get("derived", "").split(";")):
        title, equals, text = entry.partition("=")
        if not (equals and title.strip()):
            raise UsageError(f"{entry.strip()!r} has no title", 'write it like derived="speed-up = naive / tiled"')
        formulas[title.strip()] = Expression(text, names, is_formula=True)
    return formulas


def values(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.RUN)
    labels = recorded.cell.case.values
    if not labels:
        raise UsageError(f"case {recorded.cell.case.name} names no values", "give it a `values` table")
    names = chosen_names(reference.listed("names"), labels, "value")
    formulas = formulas_of(reference, labels)
    if (run := recorded.evidence.run) is None:
        return reference.absent(Stage.RUN)
    found = {number.name: number for number in recorded.numbers("value")}
    rows = [[code(name), plain(str(labels[name])), *_median_and_range(found.get(name))] for name in names]
    rows += [
        [plain(title), code(formula.text), *_median_and_range(derived(formula, recorded), _NOT_RECORDED)]
        for title, formula in formulas.items()
    ]
    shown = table(
        ["Value", "Printed as or formula" if formulas else "Printed as", "Median", "Range"], rows, numbers_from=2
    )
    stages = [Stage.RUN, *(stage for formula in formulas.values() for stage in formula.stages)]
    return framed(recorded, stages, shown, caption(f"From {count(len(run.samples), 'run')}", run))


def _median_and_range(value: Number | None, otherwise: str = "not printed") -> list[str]:
    if value is None:
        return [otherwise, NOTHING]
    middle, low, high = median(value.samples), min(value.samples), max(value.samples)
    if low == high and not value.timed:
        return [plain(f"{middle:,.15g} {value.unit}"), NOTHING]
    scale = scale_for(middle, value.unit)
    return [plain(scale.format(middle)), plain(f"{scale.number(low)} to {scale.format(high)}")]


def metrics(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.PROFILE)
    if (settings := recorded.cell.case.profile) is None:
        raise UsageError(f"case {recorded.cell.case.name} is not profiled", "give it `profile = true`")
    if (profile := recorded.evidence.profile) is None:
        return reference.absent(Stage.PROFILE)
    known = list(dict.fromkeys(name for kernel in profile.kernels for name in kernel.metrics))
    names = (
        reference.listed("names") or [name for name in known if name in DERIVED or name in settings.metrics] or known
    )
    # A stale profile may lack what has been asked for since.
    if Stage.PROFILE not in recorded.stale:
        chosen_names(names, known, "metric")
    titles = kernel_titles(reference, recorded, [kernel.name for kernel in profile.kernels])
    launches, medians = Counter(kernel.name for kernel in profile.kernels), _medians(recorded, "metric")
    rows = [
        [
            titles[kernel.name] + (f", launch {kernel.launch}" if launches[kernel.name] > 1 else ""),
            *(medians.get((kernel.name, kernel.launch, name), NOTHING) for name in names),
        ]
        for kernel in profile.kernels
        if kernel.name in titles
    ]
    shown = _upright(["Kernel", *map(_heading, names)], rows)
    tool = plain(profile.provenance.tool or "the profiler")
    return framed(recorded, [Stage.PROFILE], shown, caption(f"Medians from {tool}", profile))


def _medians(recorded: Recorded, kind: str) -> dict[tuple[str | None, str | int | None, str], str]:
    """By kernel, architecture or launch, and name."""
    return {(each.kernel, each.arch or each.launch, each.name): _median(each) for each in recorded.numbers(kind)}


def _median(number: Number) -> str:
    if number.kind != "resource":
        return plain(quantity(median(number.samples), number.unit))
    # The compiler's counts are exact, so they are not rounded.
    amount = int(number.samples[0])
    return count(amount, number.unit) if number.unit else f"{amount:,}"


def _heading(name: str) -> str:
    return WORDS.get(name) or code(name)


def _upright(headings: list[str], rows: list[list[str]]) -> list[str]:
    """A table, turned if it would be too wide to read."""
    if len(headings) > max(_WIDEST, len(rows) + 1):
        headings, *rows = map(list, zip(["Metric", *headings[1:]], *rows, strict=True))
    return table(headings, rows, numbers_from=1)


def trace(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.TRACE)
    if not recorded.cell.case.traced:
        raise UsageError(f"case {recorded.cell.case.name} is not traced", "only a case that uses an NVIDIA GPU is")
    if (record := recorded.evidence.trace) is None:
        return reference.absent(Stage.TRACE)
    titles = kernel_titles(reference, recorded, [kernel.name for kernel in record.kernels()])
    medians = _medians(recorded, "trace")
    kernels = [
        [titles[each.name], plain("; ".join(each.shapes))]
        + [medians.get((each.name, None, name), NOTHING) for name in ("launches", "duration")]
        for each in record.kernels()
        if each.name in titles
    ]
    others = [
        [plain(each.subject), plain(each.name.replace("_", " ")), _median(each)]
        for each in recorded.numbers("trace")
        if each.subject and "kernels" not in reference.options
    ]
    return framed(
        recorded,
        [Stage.TRACE],
        table(["Kernel", "Shape", "Launches", "Mean GPU time"], kernels, numbers_from=2) if kernels else [],
        table(["Activity", "Quantity", "Amount"], others, numbers_from=2) if others else [],
        caption(f"Medians of {count(record.runs, 'traced run')}", record),
    )


def resources(reference: Reference) -> list[str]:
    recorded = reference.one_cell(Stage.INSPECT)
    if (inspect := recorded.evidence.inspect) is None:
        return reference.absent(Stage.INSPECT)
    kernels = [kernel for kernel in inspect.kernels if kernel.resources]
    if not kernels:
        return framed(recorded, [Stage.INSPECT], caption("No kernel has machine code in the build", inspect))
    known = list(dict.fromkeys(name for kernel in kernels for name in kernel.resources))
    used = [name for name in known if any(kernel.resources.get(name) for kernel in kernels)]
    names = chosen_names(reference.listed("names") or used, known, "resource")
    titles = kernel_titles(reference, recorded, [kernel.name for kernel in kernels])
    medians = _medians(recorded, "resource")
    rows = [
        [titles[kernel.name], plain(kernel.arch)]
        + [medians.get((kernel.name, kernel.arch, name), NOTHING) for name in names]
        for kernel in kernels
        if kernel.name in titles
    ]
    shown = table(["Kernel", "Code", *(plain(name.replace("_", " ")) for name in names)], rows, numbers_from=2)
    return framed(recorded, [Stage.INSPECT], shown, caption("As built", inspect))


def chosen_names(names: Sequence[str], known: Collection[str], noun: str) -> list[str]:
    for name in names:
        if name not in known:
            raise UsageError(f"there is no {noun} {name!r}", perhaps(name, known))
    return list(names or known)


def kernel_titles(reference: Reference, recorded: Recorded, names: Iterable[str]) -> dict[str, str]:
    """The kernels that `kernels=` selects, each with its parameters only where those tell it from another."""
    known = list(dict.fromkeys(names))
    chosen = known
    if pattern := reference.options.get("kernels"):
        chosen = select_kernels(pattern, known)
        if not chosen and not recorded.stale:
            raise UsageError(f"no kernel matches {pattern!r}", perhaps(pattern, map(short_name, known)))
    namesakes = Counter(map(short_name, known))
    return {name: code(name if namesakes[short_name(name)] > 1 else short_name(name)) for name in chosen}
