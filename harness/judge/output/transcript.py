"""Judge a program's output, in a known format or as plain text. A transcript is a list of lines."""

import re
from collections.abc import Sequence

from harness.errors import UsageError
from harness.judge.bands import CONFIRMING_RUNS
from harness.judge.judgement import Comparison
from harness.judge.output import plain_text, structured
from harness.judge.output.description import Line, Span
from harness.judge.output.failure_text import failure_lines
from harness.judge.output.fields import parse_line
from harness.judge.output.formats.detect import Samples, read_document
from harness.judge.output.formats.document import Document
from harness.judge.output.keyed import ParsedRun
from harness.judge.output.rows import RowReader, quote, whole
from harness.judge.output.series import ENOUGH_RUNS
from harness.model.numbers import Difference
from harness.model.settings import CompareSettings
from harness.text import count, first_few

_MOST_FAILURES = 5
_MOST_CHANGES = 50
_MOST_UNCHECKED = 100


def _in_formats(samples: Samples) -> list[ParsedRun]:
    """Nothing unless every run is in the same formats."""
    found: list[ParsedRun] = []
    for lines in samples:
        document = found[0].document if found and lines == found[0].lines else read_document(lines)
        if document is None or (found and document.formats != found[0].document.formats):
            return []
        found.append(ParsedRun(lines, document))
    return found


def failures_in(lines: Sequence[str], settings: CompareSettings) -> list[str]:
    """Where one run says that it failed, whatever its exit status."""
    document = read_document(lines)
    return structured.failures(ParsedRun(lines, document), settings) if document else failure_lines(lines, settings)


def compare_transcripts(
    baseline: Samples, candidate: Samples, settings: CompareSettings, *, imported: bool = False
) -> Comparison:
    """A fact that differs in any candidate run is a change; a measurement moves when its median does."""
    if not baseline or not candidate:
        return Comparison(
            changes=[Difference(what=f"there is no {'observed' if baseline else 'recorded'} run to compare")]
        )
    if recorded := _in_formats(baseline):
        observed = [ParsedRun(lines, read_document(lines) or Document(lines)) for lines in candidate]
        found = structured.compare(recorded, observed, settings)
    else:
        few_runs = imported and len(baseline) < ENOUGH_RUNS
        found = plain_text.compare(list(map(whole, baseline)), list(map(whole, candidate)), settings, few_runs=few_runs)
    if more := len(found.changes[_MOST_CHANGES:]):
        found.changes[_MOST_CHANGES:] = [Difference(what=f"and {count(more, 'more difference')}")]
    found.unchecked = first_few(found.unchecked, _MOST_UNCHECKED, "line")
    found.unchecked += _ignored([*baseline, *candidate], settings)
    return found


def unchecked_in(samples: Samples, settings: CompareSettings) -> list[str]:
    """What varied while recording and so cannot be checked, and what the settings leave out."""
    runs = _in_formats(samples)
    found = structured.unchecked(runs, settings) if runs else plain_text.unchecked(list(map(whole, samples)), settings)
    return first_few(found, _MOST_UNCHECKED, "line") + _ignored(samples, settings)


def has_measurements(samples: Samples, settings: CompareSettings) -> bool:
    if runs := _in_formats(samples):
        return structured.has_measurements(runs, settings)
    return bool(samples) and plain_text.has_measurements(list(map(whole, samples)), settings)


def describe(samples: Samples, settings: CompareSettings) -> list[Line]:
    """Each line of the first sample, with how its parts are compared."""
    if runs := _in_formats(samples):
        return structured.describe(runs, settings)
    if not samples:
        return []
    held = plain_text.describe(list(map(whole, samples)), settings)
    return [held.get(number) or Line([Span(text, "unchecked")]) for number, text in enumerate(samples[0], 1)]


def _ignored(samples: Samples, settings: CompareSettings) -> list[str]:
    return [
        f"compare.ignore leaves out {pattern!r}"
        for pattern in settings.ignore
        if any(re.search(pattern, line) for sample in samples for line in sample)
    ]


def compare_saved_output(baseline: Samples, candidate: Samples, settings: CompareSettings) -> Comparison:
    """Failure text is a change where it is new, even among words that vary, and a note where it is not."""
    if settings.ignore and not any(
        row.line.shape for line in baseline[0] for row in RowReader(settings).read(whole([line]))
    ):
        raise UsageError("the ignore patterns match every line, which leaves nothing to compare", "narrow them")
    comparison = compare_transcripts(baseline, candidate, settings)
    known, printed = _failures(baseline, settings), _failures(candidate, settings)
    new = [line for shape, line in printed.items() if shape not in known]
    comparison.add(*(f"new failure text: {quote(line)}" for line in new[:_MOST_FAILURES]))
    old = [line for shape, line in printed.items() if shape in known]
    comparison.notes += [f"both sides print failure text: {quote(line)}" for line in old[:_MOST_FAILURES]]
    if (comparison.changes or comparison.moves) and len(baseline) < CONFIRMING_RUNS:
        comparison.notes.append(
            "with so few baseline runs, normal variation can look like a change; give five if you can"
        )
    return comparison


def _failures(samples: Sequence[Sequence[str]], settings: CompareSettings) -> dict[str, str]:
    return {parse_line(line).shape: line for sample in samples for line in failures_in(sample, settings)}
