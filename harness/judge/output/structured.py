"""Output in a known format: its results are compared by name, and the lines around them as plain text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from harness.judge.judgement import Comparison
from harness.judge.output import plain_text
from harness.judge.output.description import Line, Mark, Span, measurement, span_kind, spans_of
from harness.judge.output.failure_text import failure_lines, matches_any
from harness.judge.output.keyed import NamedResults, ParsedRun
from harness.judge.output.movement import has_band
from harness.judge.output.rows import Excerpt, quote
from harness.judge.output.series import SeriesKind
from harness.model.settings import CompareSettings
from harness.text import first_few

_MOST_LISTED = 20


def failures(run: ParsedRun, settings: CompareSettings) -> list[str]:
    """The format's own verdicts decide, so the names of tests and what passing tests print are not read."""
    document = run.document
    stated = [
        each.shown
        for each in document.statements
        if failure_lines([each.text], CompareSettings())
        and not matches_any(settings.not_failures, run.lines[each.line])
    ]
    declared = [line for line in run.lines if matches_any(settings.failures, line)] if settings.failures else []
    own = [line for line in (*document.failures, *stated, *declared) if not matches_any(settings.not_failures, line)]
    text = ["" if at in document.headings else line for at, line in enumerate(document.lines)]
    return list(dict.fromkeys([*own, *failure_lines(text, settings)]))


def compare(baseline: Sequence[ParsedRun], candidate: Sequence[ParsedRun], settings: CompareSettings) -> Comparison:
    keyed = NamedResults(baseline, settings)
    found = keyed.compare(candidate)
    found.unchecked = keyed.unchecked() + _skipped(candidate)
    found.notes += dict.fromkeys(f"warning: {quote(line)}" for run in candidate for line in run.document.warnings)
    for prefix, texts in _texts([*baseline, *candidate]):
        found.include(plain_text.compare(texts[: len(baseline)], texts[len(baseline) :], settings), prefix)
    found.notes = first_few(found.notes, _MOST_LISTED)
    return found


def unchecked(runs: Sequence[ParsedRun], settings: CompareSettings) -> list[str]:
    varying = [prefix + entry for prefix, texts in _texts(runs) for entry in plain_text.unchecked(texts, settings)]
    return NamedResults(runs, settings).unchecked() + _skipped(runs) + varying


def has_measurements(runs: Sequence[ParsedRun], settings: CompareSettings) -> bool:
    return any(map(has_band, NamedResults(runs, settings).series.values())) or any(
        plain_text.has_measurements(texts, settings) for _, texts in _texts(runs)
    )


def describe(runs: Sequence[ParsedRun], settings: CompareSettings) -> list[Line]:
    keyed, printed = NamedResults(runs, settings), runs[0].document.printed
    lines = [Line([Span(text, "unchecked")]) for text in printed]
    by_line = defaultdict(list)
    for key, item in keyed.first.items():
        by_line[item.line].append((item.field.start, key))
    for at, keys in by_line.items():
        found = [(str(key), keyed.series[key]) for _, key in sorted(keys)]
        marks: list[Mark] = [(each.fields[0].start, each.fields[0].end, span_kind(each)) for _, each in found]
        measured = [measurement(each, label, settings) for label, each in found if each.kind is SeriesKind.MEASUREMENT]
        lines[at] = Line(spans_of(printed[at], marks), measured)
    for _, texts in _texts(runs):
        for number, line in plain_text.describe(texts, settings).items():
            lines[number - 1] = line
    return [
        line if "".join(span.text for span in line.spans) == text else replace(line, spans=[Span(text, "unchecked")])
        for line, text in zip(lines, runs[0].lines, strict=True)
    ]


def _texts(runs: Sequence[ParsedRun]) -> Iterator[tuple[str, list[Excerpt]]]:
    """The lines that no format took, then those that each test printed, with the words that go before a finding."""
    yield "", [_excerpt(run, [at for at, line in enumerate(run.document.lines) if line]) for run in runs]
    for name in runs[0].document.results:
        results = [result for run in runs if (result := run.document.results.get(name))]
        if len(results) == len(runs) and any(result.output for result in results):
            yield f"{name}: ", [_excerpt(run, result.output) for run, result in zip(runs, results, strict=True)]


def _excerpt(run: ParsedRun, positions: Sequence[int]) -> Excerpt:
    cut = run.document.cut
    return Excerpt([run.document.printed[at][: cut.get(at)] for at in positions], [at + 1 for at in positions])


def _skipped(runs: Sequence[ParsedRun]) -> list[str]:
    names = dict.fromkeys(name for run in runs for name in run.document.skipped)
    return first_few([f"skipped: {name}" for name in names], _MOST_LISTED)
