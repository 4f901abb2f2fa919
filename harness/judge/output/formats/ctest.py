"""CTest's console output."""

from harness.judge.output.formats.document import Document
from harness.text import lazy_regex

_RESULT = lazy_regex(r" *\d+/\d+ Test +#\d+: (.{1,500}?) \.*(?:\*\*\*| {3})(\w.*?) +[\d.]+ sec$")
_OPENING = lazy_regex(r"Test project ")
_SUMMARY = lazy_regex(r"\d+% tests passed(?:, (\d+) tests? failed)? out of \d+")
_CLOSING = lazy_regex(r"Total Test time")
_NOT_RUN = lazy_regex(r"The following tests did not run:|\s+\d+ - .* \((?:Skipped|Disabled)\)$")
_OUTCOMES = {"Passed": "passed", "Skipped": "skipped", "Not Run (Disabled)": "skipped"}


def read_ctest(document: Document) -> bool:
    lines = document.lines
    results = [(at, match) for at, line in enumerate(lines) if (match := _RESULT.match(line))]
    openings = [at for at, line in enumerate(lines) if _OPENING.match(line)]
    if not results and not openings:
        return False
    for at, match in results:
        document.add_test(match[1], _OUTCOMES.get(match[2], "failed"), at)
        if match[2] not in _OUTCOMES:
            document.failures.append(match[0])
    summaries = [match for line in lines if (match := _SUMMARY.match(line))]
    document.failures += [match[0] for match in summaries if (match[1] or "0") != "0"]
    if not results or len(summaries) < len(openings):
        document.failures.append("ctest ended before its summary" if results else "ctest ran no test")
    # With --verbose, the tests' own output lies in between, in an order that depends on --parallel.
    start = None
    for at, line in enumerate(lines):
        if start is None and (_OPENING.match(line) or _RESULT.match(line) or line.lstrip().startswith("Start ")):
            start = at
        if start is not None or _NOT_RUN.match(line):
            lines[at] = ""
        if _CLOSING.match(line):
            start = None
    return True
