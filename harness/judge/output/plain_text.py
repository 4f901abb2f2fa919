"""Output in no known format, whose facts and measurements are learned from the recorded runs."""

from collections.abc import Iterator, Sequence

from harness.judge.judgement import Comparison
from harness.judge.output.description import Line, describe_slot
from harness.judge.output.differences import Differences, pinned_changes
from harness.judge.output.few_runs import ImportedDifferences
from harness.judge.output.fields import show_shape
from harness.judge.output.model import Model
from harness.judge.output.movement import has_band
from harness.judge.output.regions import VARIES
from harness.judge.output.rows import LONG, Excerpt, masked, quote
from harness.judge.output.series import Series, SeriesKind
from harness.judge.output.vocabulary import may_be_measured
from harness.model.settings import CompareSettings
from harness.text import count, lazy_regex

_DIGIT = lazy_regex(r"\d")
_NUMBER = lazy_regex(r"(?<!\w)-?\d[\d.]*")
_ARTICLES = {
    "address": "an address",
    "date": "a date or time of day",
    "identifier": "an identifier",
    "load": "the machine's load",
}


def compare(
    baseline: Sequence[Excerpt], candidate: Sequence[Excerpt], settings: CompareSettings, *, few_runs: bool = False
) -> Comparison:
    """With `few_runs`, the baseline cannot show what varies. That is learned from the candidate instead."""
    if _identical([*baseline, *candidate]):
        return Comparison()
    learned, held = (candidate, baseline) if few_runs else (baseline, candidate)
    model, runs = _model(learned, settings, held)
    comparison = (ImportedDifferences if few_runs else Differences)(model, runs).result()
    if settings.facts and not comparison.changes:
        comparison.add(*pinned_changes(baseline[0].lines, [run.lines for run in candidate], settings.facts))
    for row, lines in model.regions.found if few_runs else ():
        comparison.undecided.append(f"line {row.number}: the form of {count(lines, 'line')} from here on")
    comparison.unchecked = _unchecked(model)
    return comparison


def has_measurements(samples: Sequence[Excerpt], settings: CompareSettings) -> bool:
    text = "\n".join(samples[0].lines)
    if not _DIGIT.search(text) or (_identical(samples) and not settings.measurements and not may_be_measured(text)):
        return False
    model, _ = _model(samples, settings)
    return any(has_band(series) for position in range(len(model.slots)) for series in model.series(position))


def describe(samples: Sequence[Excerpt], settings: CompareSettings) -> dict[int, Line]:
    """The lines of the first sample that are compared, by their numbers. Of a long output, only some are described."""
    model, _ = _model(samples, settings)
    return {slot.row.number: describe_slot(model, position) for position, slot in enumerate(model.slots)}


def _model(
    learned: Sequence[Excerpt], settings: CompareSettings, held: Sequence[Excerpt] = ()
) -> tuple[Model, Sequence[Excerpt]]:
    """The model of some runs, and the lines of the other runs to hold to it."""
    if all(len(run.lines) <= LONG for run in (*learned, *held)):
        return Model(learned, settings, {}), held
    from harness.judge.output.bulk import downsample  # numpy is slow to load

    runs, left_out = downsample([*learned, *held], len(learned))
    return Model(runs[: len(learned)], settings, left_out), runs[len(learned) :]


def _identical(samples: Sequence[Excerpt]) -> bool:
    return all(sample.lines == samples[0].lines for sample in samples)


def _unchecked(model: Model) -> list[str]:
    """Lines that read alike but for their numbers are listed once, under the first one's number."""
    alike: dict[str, tuple[int, str, int]] = {}
    for number, entry in _entries(model):
        first, shown, lines = alike.get(form := _NUMBER.sub("#", entry), (number, entry, 0))
        alike[form] = first, shown if shown == entry else form, lines + 1 + model.left_out.get(number, 0)
    listed = [
        f"line {first}{f' and {lines - 1:,} more' if lines > 1 else ''}: {entry}"
        for first, entry, lines in alike.values()
    ]
    listed += [
        f"line {row.number}: the form of {count(lines, 'line')} from here on varies from run to run"
        for row, lines in model.regions.found
    ]
    irregular = sorted(shape for shape in model.layout.irregular if shape and not shape.endswith(VARIES))
    return listed + [
        f"{quote(show_shape(shape.split(' ')))} is not printed equally often in every run" for shape in irregular
    ]


def _entries(model: Model) -> Iterator[tuple[int, str]]:
    for position, slot in enumerate(model.slots):
        if slot.words_vary:
            yield slot.row.number, f"{quote(show_shape([*slot.head, '…', *slot.tail]))} has words that vary"
        elif slot.row.line.shape.endswith(VARIES):
            continue
        elif not slot.steady or any(field.incidental for field in slot.row.line.fields):
            found = model.series(position)
            if reason := _reason(found):
                noise = (series.fields[0] for series in found if series.kind is not SeriesKind.FACT)
                yield slot.row.number, f"{quote(masked(slot.row.line, noise))} {reason}"


def _reason(found: Sequence[Series]) -> str:
    if any(series.kind is SeriesKind.RANDOM for series in found):
        return "has a result that varies from run to run"
    incidental = sorted(
        {field.incidental for series in found if series.kind is SeriesKind.INCIDENTAL for field in series.fields}
    )
    return f"has {' and '.join(_ARTICLES[name] for name in incidental if name)}" if incidental else ""
