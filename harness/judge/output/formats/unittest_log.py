"""unittest's console output. Its tests are only counted, and its failures are left as plain text."""

import re

from harness.judge.output.formats.document import Document
from harness.text import lazy_regex

_SUMMARY = lazy_regex(r"-{70}\nRan (\d{1,9}) tests? in [\d.]+s\n\n((?:OK|FAILED|NO TESTS RAN).*)")
_BOILERPLATE = lazy_regex(r"[.sx]+$|-{70}$|Slowest test durations$|[\d.]+s +\w+ \(\S+\)$|\(durations < ")
_PASS = lazy_regex(r"[sx]*\.[.sx]*$|(?:.* \.\.\. )?ok$")


def read_unittest(document: Document) -> bool:
    lines = document.lines
    starts = (at for at, line in enumerate(lines) if line.startswith("Ran "))
    summaries = {at: match for at in starts if (match := _SUMMARY.match("\n".join(lines[at - 1 : at + 3])))}
    for at, summary in summaries.items():
        others = sum(map(int, re.findall(r"=(\d{1,9})", summary[2])))
        # A skipped class or subtest is counted as skipped, but not as run.
        passed = max(int(summary[1]) - others, int(any(map(_PASS.match, lines[:at]))))
        document.add_totals("the tests", at, passed, 0 if summary[2].startswith("FAILED") else others)
        if not (passed or others):
            document.failures.append("unittest ran no test")
        document.take([at, *(before for before in range(at) if _BOILERPLATE.match(lines[before]))])
    return bool(summaries)
