"""The formats that programs print their results in. To add one, write a reader and list it in `FORMATS`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from harness.judge.output.formats import ctest, google_benchmark, gtest, nvbench, pytest_log, tap, unittest_log
from harness.judge.output.formats.csv_results import read_csv
from harness.judge.output.formats.document import Document
from harness.judge.output.formats.json_results import read_json

# The lines of one stream or file, for each run.
Samples = Sequence[Sequence[str]]


class OutputFormat(NamedTuple):
    """`read` says whether it found its format. It is only called for output that holds one of the `clues`."""

    name: str
    clues: tuple[str, ...]
    read: Callable[[Document], bool]


# A test runner comes before what its tests may print.
FORMATS = (
    OutputFormat("CTest", ("Test project ", " Test  ", " Test #"), ctest.read_ctest),
    OutputFormat(
        "pytest", ("test session starts", "passed", "failed", "skipped", "no tests ran"), pytest_log.read_pytest
    ),
    OutputFormat("unittest", ("Ran ",), unittest_log.read_unittest),
    OutputFormat("GoogleTest", ("[ RUN  ", "[=========="), gtest.read_gtest),
    OutputFormat("TAP", ("1..", "TAP version", "not ok"), tap.read_tap),
    OutputFormat("Google Benchmark", ("Iterations", "MHz CPU"), google_benchmark.read_table),
    OutputFormat("NVBench", (" Samples ", "Run: "), nvbench.read_markdown),
    OutputFormat("JSON", ("{",), read_json),
    OutputFormat("CSV", (",", ";"), read_csv),
)
_CLUES = [(clue, each) for each in FORMATS for clue in each.clues]
_LONGEST_REMEMBERED = 1 << 20


def read_document(lines: Sequence[str]) -> Document | None:
    """None where the output is all plain text. Callers must not change the document."""
    text = "\n".join(lines)
    if not (formats := tuple({each: None for clue, each in _CLUES if clue in text})):
        return None
    return _remembered(text, formats) if len(text) <= _LONGEST_REMEMBERED else _read(lines, formats)


@lru_cache(maxsize=16)
def _remembered(text: str, formats: Sequence[OutputFormat]) -> Document | None:
    """A run is judged several times: by itself, against its baseline, and again after each rerun."""
    return _read(text.split("\n"), formats)


def _read(lines: Sequence[str], formats: Sequence[OutputFormat]) -> Document | None:
    document = Document(lines)
    document.formats = {each.name for each in formats if each.read(document)}
    return document if document.formats else None
