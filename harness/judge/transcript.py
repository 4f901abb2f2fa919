"""Judge a program's output by the first format that recognises it. A transcript is a list of lines."""

from collections.abc import Sequence

from msgspec import Struct, field

from harness.errors import UsageError
from harness.judge.bands import CONFIRMING_RUNS
from harness.judge.judgement import Comparison
from harness.judge.noise.description import Line
from harness.judge.noise.plain_text import PlainText
from harness.judge.noise.rows import RowReader, quote
from harness.judge.output_format import OutputFormat, Samples
from harness.model.settings import CompareSettings
from harness.model.verdicts import Verdict
from harness.readers.transcript import parse_line

FORMATS: tuple[OutputFormat, ...] = (PlainText(),)
_MOST_FAILURES = 5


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


class PlainJudgement(Struct, kw_only=True):
    """`findings` explain the verdict; `notes` decide nothing."""

    verdict: Verdict
    findings: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def judge_comparison(comparison: Comparison) -> PlainJudgement:
    """No run can be repeated here, so a move counts even where too few runs were given to confirm it."""
    verdict = Verdict.CHANGED if comparison.changes else Verdict.DRIFT if comparison.moves else Verdict.SAME
    findings = [*comparison.changes, *(move.message for move in comparison.moves)]
    return PlainJudgement(verdict=verdict, findings=findings, unchecked=comparison.unchecked)


def judge_transcripts(baseline: Samples, candidate: Samples, settings: CompareSettings) -> PlainJudgement:
    """Failure text is a change where it is new, even among words that vary, and a note where it is not."""
    if settings.ignore and not any(row.line.shape for row in RowReader(settings).read(baseline[0])):
        raise UsageError("what is ignored leaves nothing to compare", "narrow the pattern")
    comparison = compare_transcripts(baseline, candidate, settings)
    known, printed = _failures(baseline, settings), _failures(candidate, settings)
    new = [line for shape, line in printed.items() if shape not in known]
    comparison.changes += [f"new failure text: {quote(line)}" for line in new[:_MOST_FAILURES]]
    judgement = judge_comparison(comparison)
    old = [line for shape, line in printed.items() if shape in known]
    judgement.notes = [f"both sides print failure text: {quote(line)}" for line in old[:_MOST_FAILURES]]
    if judgement.verdict is not Verdict.SAME and len(baseline) < CONFIRMING_RUNS:
        judgement.notes.append("so few baseline runs cannot show what varies anyway; give five if you can")
    return judgement


def _failures(samples: Sequence[Sequence[str]], settings: CompareSettings) -> dict[str, str]:
    return {parse_line(line).shape: line for sample in samples for line in failures_in(sample, settings)}
