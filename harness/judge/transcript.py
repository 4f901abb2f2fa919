"""Judge a program's output by the first format that recognises it. A transcript is a list of lines."""

from collections.abc import Sequence

from harness.judge.judgement import Comparison
from harness.judge.noise.description import Line
from harness.judge.noise.plain_text import PlainText
from harness.judge.output_format import OutputFormat, Samples
from harness.model.compare import CompareSettings

FORMATS: tuple[OutputFormat, ...] = (PlainText(),)


def _format_of(samples: Samples) -> OutputFormat:
    return next(each for each in FORMATS if each.recognises(samples[0] if samples else ()))


def failures_in(lines: Sequence[str], settings: CompareSettings) -> list[str]:
    return _format_of([lines]).failures(lines, settings)


def compare_transcripts(baseline: Samples, candidate: Samples, settings: CompareSettings) -> Comparison:
    """A fact that differs in any candidate run is a change; a measurement moves when its median does."""
    if not baseline or not candidate:
        return Comparison(changes=[f"there is no {'observed' if baseline else 'recorded'} run to compare"])
    return _format_of(baseline).compare(baseline, candidate, settings)


def unchecked_in(samples: Samples, settings: CompareSettings) -> list[str]:
    """What varied while recording and cannot be held, and what the settings leave out."""
    return _format_of(samples).unchecked(samples, settings)


def has_measurements(samples: Samples, settings: CompareSettings) -> bool:
    return _format_of(samples).has_measurements(samples, settings)


def describe(samples: Samples, settings: CompareSettings) -> list[Line]:
    """Each line of the first sample, with how its parts are held."""
    return _format_of(samples).describe(samples, settings)
