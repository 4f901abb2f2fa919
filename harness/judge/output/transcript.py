"""Judge a program's output: the results of known formats by name, and all other lines as plain text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from harness.errors import UsageError
from harness.judge.bands import CONFIRMING_RUNS
from harness.judge.judgement import Comparison
from harness.judge.output import plain_text
from harness.judge.output.description import Line, line_of
from harness.judge.output.failure_text import failure_lines, matches_any
from harness.judge.output.fields import parse_line
from harness.judge.output.formats.detect import Samples, read_document
from harness.judge.output.formats.document import Document
from harness.judge.output.keyed import NamedResults
from harness.judge.output.movement import has_band
from harness.judge.output.rows import Excerpt, quote, row_reader, whole
from harness.judge.output.series import ENOUGH_RUNS
from harness.model.explanation import Piece
from harness.model.numbers import Difference
from harness.model.settings import CompareSettings
from harness.text import count, first_few

_MOST_FAILURES = 5
_MOST_LISTED = 20
_MOST_CHANGES = 50
_MOST_UNCHECKED = 100


def _parsed(samples: Samples) -> list[Document]:
    """Formats count only if every run is in the same ones."""
    found: list[Document] = []
    for lines in samples:
        document = found[0] if found and lines == samples[0] else read_document(lines)
        if document is None or (found and document.formats != found[0].formats):
            return list(map(Document, samples))
        found.append(document)
    return found


def _texts(runs: Sequence[Document]) -> Iterator[tuple[str, list[Excerpt]]]:
    """The lines that no format took, then those that each test printed, with the words that go before a finding."""
    if not runs[0].formats:
        yield "", [whole(run.original) for run in runs]
        return
    yield "", [_excerpt(run, [at for at, line in enumerate(run.lines) if line]) for run in runs]
    for name in runs[0].results:
        results = [result for run in runs if (result := run.results.get(name))]
        if len(results) == len(runs) and any(result.output for result in results):
            yield f"{name}: ", [_excerpt(run, result.output) for run, result in zip(runs, results, strict=True)]


def _excerpt(run: Document, positions: Sequence[int]) -> Excerpt:
    return Excerpt([run.printed[at][: run.cut.get(at)] for at in positions], [at + 1 for at in positions])


def _skipped(runs: Sequence[Document]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.skipped)
    return first_few([f"skipped: {name}" for name in names], _MOST_LISTED)


def failures_in(lines: Sequence[str], settings: CompareSettings) -> list[str]:
    """Where one run says that it failed. In a format, the names of tests and what passing ones print are not read."""
    if not (document := read_document(lines)):
        return failure_lines(lines, settings)
    stated = [
        shown
        for at, text, shown in document.statements
        if failure_lines([text], CompareSettings()) and not matches_any(settings.not_failures, lines[at])
    ]
    declared = [line for line in lines if matches_any(settings.failures, line)] if settings.failures else []
    own = [line for line in (*document.failures, *stated, *declared) if not matches_any(settings.not_failures, line)]
    text = ["" if at in document.headings else line for at, line in enumerate(document.lines)]
    return list(dict.fromkeys([*own, *failure_lines(text, settings)]))


def compare_transcripts(
    baseline: Samples, candidate: Samples, settings: CompareSettings, *, imported: bool = False
) -> Comparison:
    """A fact that differs in any candidate run is a change; a measurement moves when its median does."""
    if not baseline or not candidate:
        missing = "observed" if baseline else "recorded"
        return Comparison(changes=[Difference(what=f"there is no {missing} run to compare")])
    old = _parsed(baseline)
    plain = not old[0].formats
    new, found = [(None if plain else read_document(each)) or Document(each) for each in candidate], Comparison()
    if not plain:
        found = (keyed := NamedResults(old, settings)).compare(new)
        found.unchecked = keyed.unchecked() + _skipped(new)
        found.notes += dict.fromkeys(f"warning: {quote(line)}" for run in new for line in run.warnings)
    few_runs = plain and imported and len(old) < ENOUGH_RUNS
    for prefix, texts in _texts([*old, *new]):
        found.include(plain_text.compare(texts[: len(old)], texts[len(old) :], settings, few_runs=few_runs), prefix)
    if more := len(found.changes[_MOST_CHANGES:]):
        found.changes[_MOST_CHANGES:] = [Difference(what=f"and {count(more, 'more difference')}")]
    found.notes = first_few(found.notes, _MOST_LISTED)
    found.unchecked = first_few(found.unchecked, _MOST_UNCHECKED, "line") + _ignored([*baseline, *candidate], settings)
    return found


def has_measurements(samples: Samples, settings: CompareSettings) -> bool:
    if not any(samples) or not (runs := _parsed(samples)):
        return False
    named = NamedResults(runs, settings).series.values() if runs[0].formats else ()
    return any(map(has_band, named)) or any(plain_text.has_measurements(texts, settings) for _, texts in _texts(runs))


def describe(samples: Samples, settings: CompareSettings) -> list[Line]:
    """Each line of the first sample, with how its parts are compared."""
    if not (runs := _parsed(samples)):
        return []
    keyed, by_line = NamedResults(runs, settings), defaultdict(list)
    for key, item in sorted(keyed.first.items(), key=lambda pair: pair[1].field.start):
        by_line[item.line].append((str(key), keyed.series[key]))
    held = {at + 1: line_of(runs[0].printed[at], found, settings) for at, found in by_line.items()}
    for _, texts in _texts(runs):
        held |= plain_text.describe(texts, settings)
    lines = (held.get(number, Line([])) for number in range(1, len(samples[0]) + 1))
    return [
        line if line.text == text else Line([Piece(text, "unchecked")], line.measurements)
        for line, text in zip(lines, samples[0], strict=True)
    ]


def _ignored(samples: Samples, settings: CompareSettings) -> list[str]:
    return [
        f"compare.ignore leaves out {pattern!r}"
        for pattern in settings.ignore
        if any(re.search(pattern, line) for sample in samples for line in sample)
    ]


def compare_saved_output(baseline: Samples, candidate: Samples, settings: CompareSettings) -> Comparison:
    """Failure text is a change where it is new, even among words that vary, and a note where it is not."""
    if settings.ignore and not any(row.line.shape for row in row_reader(settings)(whole(baseline[0]))):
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
