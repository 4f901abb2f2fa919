"""pytest's console output. With `-v` or `-rA` it names its tests; otherwise it only counts them."""

import re

from harness.judge.output.formats.document import Document
from harness.text import lazy_regex

_OPENING = lazy_regex(r"=+ test session starts =+$")
_SUMMARY = lazy_regex(
    r"(?:=+ )?(no tests ran|(?:\d{1,9} (?:subtests )?(?:passed|failed|skipped|deselected|x(?:failed|passed)|warnings?"
    r"|errors?|rerun)(?:, )?)+) in [\d.]+ ?s(?:econds)?(?: \([\d:]+\))?(?: =+)?$"
)
_WORDS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS"
_NAME = r"[^\s:]+::[^\s\[]+(?:\[.*?\](?= |$))?"
_NAME_FIRST = lazy_regex(rf"({_NAME})(?: <- \S+)? ?")
_OUTCOME = lazy_regex(rf"({_WORDS})(?: \(.*\))?(?: +\[ *[\d/]+%?\])?$")
_OUTCOME_FIRST = lazy_regex(rf"(?:\[gw\d+\] (?:\[ *\d+%\] )?)?({_WORDS}) ({_NAME})")
_SECTION = lazy_regex(r"[=_-]{3,} .+ [=_-]{3,}$")
_BOILERPLATE = lazy_regex(
    r"platform \w+ -- |(?:rootdir|cachedir|configfile|plugins|testpaths|timeout[ \w]*|asyncio|benchmark|created): "
    r"|collect(?:ing|ed) |hypothesis profile|Using --random|\d+ workers? \[|scheduling tests|bringing up nodes"
    r"|(?:\S+\.\w+ )?[.sxXFE]+(?: +\[ *[\d/]+%?\])?$|\S+\.py$"
)
_OUTCOMES = {"PASSED": "passed", "SKIPPED": "skipped", "XFAIL": "failed as expected", "XPASS": "passed unexpectedly"}


def read_pytest(document: Document) -> bool:
    lines = document.lines
    found = False
    start = None
    for at, line in enumerate(lines):
        if _OPENING.match(line):
            start = at
        elif summary := _SUMMARY.match(line):
            _read_session(document, start, at, summary)
            found, start = True, None
    if start is not None:
        document.failures.append("pytest ended before its summary")
    return found or start is not None


def _read_session(document: Document, start: int | None, end: int, summary: re.Match[str]) -> None:
    counts = {word: int(number) for number, word in re.findall(r"(\d+) (\w+)", summary[1])}
    ran = counts.keys() & {"passed", "skipped", "xfailed", "xpassed"}
    if not ran or any(counts.get(word) for word in ("failed", "error", "errors")):
        failed = [line for line in document.lines[start:end] if re.match(r"(?:FAILED|ERROR) \S", line)]
        document.failures += [*failed, summary[1]]
    # With -q nothing marks the session's start, so what precedes its first progress line is the script's own.
    if start is None:
        start = next((at for at in range(end) if re.match(r"[.sxXFE]+(?: +\[|$)", document.lines[at])), end)
    else:
        document.take([start])
    outcomes, printed = _tests(document.lines, start, end)
    for name, (word, at) in outcomes.items():
        document.add_test(name, _OUTCOMES.get(word, "failed"), at)
    if len(outcomes) < sum(counts[word] for word in ran):
        not_run = counts.get("skipped", 0) + counts.get("xfailed", 0)
        document.add_totals("the tests", end, counts.get("passed", 0), not_run)
    if printed:
        document.add("what the tests printed", addable=False).output = printed
    document.take(range(start, end + 1))


def _tests(lines: list[str], start: int, end: int) -> tuple[dict[str, tuple[str, int]], list[int]]:
    """Each named test's outcome and line, and the lines that tests printed under `-s`."""
    outcomes = {}
    printed = []
    name, in_report = None, False
    for at in range(start, end):
        line = lines[at]
        in_report = in_report or bool(_SECTION.match(line))
        if match := _OUTCOME_FIRST.match(line):
            outcomes[match[2]] = match[1], at
        elif line and not in_report and not _BOILERPLATE.match(line):
            if match := _NAME_FIRST.match(line):
                name, line = match[1], line[match.end() :]
            if name and (match := _OUTCOME.match(line)):
                outcomes[name] = match[1], at
            elif line:
                printed.append(at)
    return outcomes, printed
