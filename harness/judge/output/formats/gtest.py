"""GoogleTest's console output."""

from harness.judge.output.formats.document import Document
from harness.text import lazy_regex

_MARK = lazy_regex(r"\[( RUN      |       OK |  FAILED  |  SKIPPED |  PASSED  | DISABLED |={10}|-{10})\] ?(.*)")
_NAME = lazy_regex(r"[^\s,]*")
_COUNT = lazy_regex(r"(\d{1,9}) tests?\b")
_BOILERPLATE = lazy_regex(
    r"Running main\(\) from |Note: (?:Google Test filter|Randomizing|This is test shard)|Repeating all tests"
    r"| *YOU HAVE \d+ DISABLED| *\d+ FAILED TEST"
)
_OUTCOMES = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}


def read_gtest(document: Document) -> bool:
    lines = document.lines
    marks = [(at, match) for at, line in enumerate(lines) if (match := _MARK.search(line))]
    if not any(match[1].strip() == "RUN" or (match[1][0] == "=" and "test" in match[2]) for _, match in marks):
        return False
    running: tuple[int, str] | None = None
    totals = {"PASSED": 0, "SKIPPED": 0}
    before = len(document.results)
    for at, match in marks:
        word, rest = match[1].strip(), match[2]
        name = _NAME.findall(rest)[0]
        # A test that prints no newline leaves its text before the mark.
        lines[at] = lines[at][: match.start()]
        document.cut[at] = match.start()
        if word == "FAILED":
            document.failures.append(match[0])
        if word == "RUN":
            _end_unfinished(document, running)
            running = at, name
        elif running and word in _OUTCOMES and name == running[1]:
            printed = [position for position in range(running[0] + 1, at + 1) if lines[position]]
            document.add_test(name, _OUTCOMES[word], at).output = printed if word == "OK" else []
            document.take(printed)
            running = None
        elif word in totals and (counted := _COUNT.match(rest)):
            totals[word] += int(counted[1])
    _end_unfinished(document, running)
    if len(document.results) == before:
        # GTEST_SKIP in a global environment runs no test, and GoogleTest then counts them all as passed.
        if not totals["SKIPPED"] and any(line.endswith(": Skipped") for line in lines):
            totals = {"PASSED": 0, "SKIPPED": totals["PASSED"]}
        document.add_totals("the tests", marks[-1][0], totals["PASSED"], totals["SKIPPED"])
        # With --gtest_brief, what the tests print has no marks around it.
        start = next((at + 1 for at, line in enumerate(lines) if line.startswith("Running main() ")), marks[0][0])
        printed = [at for at in range(start, marks[0][0]) if lines[at] and not _BOILERPLATE.match(lines[at])]
        document.add("what the tests printed", addable=False).output = printed
        document.take(printed)
        if not any(totals.values()) and not document.failures:
            document.failures.append(marks[-1][1][0])
    document.take([at for at, line in enumerate(lines) if _BOILERPLATE.match(line)])
    return True


def _end_unfinished(document: Document, running: tuple[int, str] | None) -> None:
    if running:
        document.failures.append(f"[ RUN ] {running[1]}, which never ended")
