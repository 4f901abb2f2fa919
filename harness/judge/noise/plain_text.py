"""Output in no known format, whose facts and measurements are learned from the recorded runs."""

import re
from collections.abc import Sequence

from harness.judge.failure_text import failure_lines
from harness.judge.judgement import Comparison
from harness.judge.noise.description import Line, describe_lines
from harness.judge.noise.differences import Differences, pinned_changes
from harness.judge.noise.model import Model
from harness.judge.noise.movement import has_band
from harness.judge.noise.unchecked import unchecked
from harness.judge.noise.vocabulary import may_be_measured
from harness.judge.output_format import OutputFormat, Samples
from harness.model.compare import CompareSettings
from harness.text import lazy_regex

_DIGIT = lazy_regex(r"\d")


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
