"""Output in no known format, whose facts and measurements are learned from the recorded runs."""

import re
from collections.abc import Iterator, Sequence

from harness.judge.failure_text import failure_lines
from harness.judge.judgement import Comparison
from harness.judge.noise.description import Line, describe_lines
from harness.judge.noise.differences import Differences, pinned_changes
from harness.judge.noise.model import Model
from harness.judge.noise.movement import has_band
from harness.judge.noise.rows import Slot, masked, quote
from harness.judge.noise.series import Kind, Series
from harness.judge.noise.vocabulary import may_be_measured
from harness.judge.output_format import OutputFormat, Samples
from harness.model.settings import CompareSettings
from harness.readers.transcript import FIELD_MARK
from harness.text import count, lazy_regex

_DIGIT = lazy_regex(r"\d")
_MOST_ENTRIES = 100
_ARTICLES = {"address": "an address", "date": "a date or time of day", "identifier": "an identifier"}


class PlainText(OutputFormat):
    def recognises(self, lines: Sequence[str]) -> bool:
        return True

    def failures(self, lines: Sequence[str], settings: CompareSettings) -> list[str]:
        return failure_lines(lines, settings)

    def compare(self, baseline: Samples, candidate: Samples, settings: CompareSettings) -> Comparison:
        if _identical([*baseline, *candidate]):
            return Comparison(unchecked=_ignored([*baseline, *candidate], settings))
        model = Model(baseline, settings)
        comparison = Differences(model, candidate).result()
        if settings.facts and not comparison.changes:
            comparison.changes = pinned_changes(baseline[0], candidate, settings.facts)
        comparison.unchecked = unchecked(model) + _ignored([*baseline, *candidate], settings)
        return comparison

    def unchecked(self, samples: Samples, settings: CompareSettings) -> list[str]:
        varying = [] if _identical(samples) else unchecked(Model(samples, settings))
        return varying + _ignored(samples, settings)

    def has_measurements(self, samples: Samples, settings: CompareSettings) -> bool:
        if not samples or not any(map(_DIGIT.search, samples[0])):
            return False
        if _identical(samples) and not settings.measurements and not any(map(may_be_measured, samples[0])):
            return False
        model = Model(samples, settings)
        return any(has_band(series) for position in range(len(model.slots)) for series in model.series(position))

    def describe(self, samples: Samples, settings: CompareSettings) -> list[Line]:
        return describe_lines(Model(samples, settings), samples[0]) if samples else []


def _identical(samples: Samples) -> bool:
    return all(list(sample) == list(samples[0]) for sample in samples)


def _ignored(samples: Samples, settings: CompareSettings) -> list[str]:
    return [
        f"compare.ignore leaves out {pattern!r}"
        for pattern in settings.ignore
        if any(re.search(pattern, line) for sample in samples for line in sample)
    ]


def unchecked(model: Model) -> list[str]:
    """Lines that read alike are listed once, under the first one's number."""
    numbers: dict[str, list[int]] = {}
    for number, entry in _entries(model):
        numbers.setdefault(entry, []).append(number)
    listed = [
        f"line {first}{f' and {len(more):,} more' if more else ''}: {entry}"
        for entry, (first, *more) in numbers.items()
    ]
    irregular = sorted(shape for shape in model.layout.irregular if shape)
    listed += [f"{quote(_spelled(shape.split(' ')))} is not printed equally often in every run" for shape in irregular]
    if len(listed) > _MOST_ENTRIES:
        listed[_MOST_ENTRIES:] = [f"and {count(len(listed) - _MOST_ENTRIES, 'more line')}"]
    return listed


def _entries(model: Model) -> Iterator[tuple[int, str]]:
    for position, slot in enumerate(model.slots):
        if slot.words_vary:
            yield slot.row.number, f"{quote(_spelled([*slot.head, '…', *slot.tail]))} has words that vary"
        elif not slot.steady or any(field.incidental for field in slot.row.line.fields):
            found = model.series(position)
            if reason := _reason(found):
                yield slot.row.number, f"{quote(_without_noise(slot, found))} {reason}"


def _reason(found: Sequence[Series]) -> str:
    if any(series.kind is Kind.RANDOM for series in found):
        return "has a result that varies from run to run"
    incidental = sorted(
        {field.incidental for series in found if series.kind is Kind.INCIDENTAL for field in series.fields}
    )
    return f"has {' and '.join(_ARTICLES[name] for name in incidental if name)}" if incidental else ""


def _without_noise(slot: Slot, found: Sequence[Series]) -> str:
    return masked(slot.row.line, (series.fields[0] for series in found if series.kind is not Kind.FACT))


def _spelled(words: Sequence[str]) -> str:
    return " ".join("#" if word.startswith(FIELD_MARK) else word for word in words)
