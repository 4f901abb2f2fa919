"""Google Benchmark's table, JSON and CSV."""

import re
from collections.abc import Mapping, Sequence

from harness.judge.output.formats.document import Document, Role
from harness.judge.output.formats.json_tree import Tree, members, scalars
from harness.judge.output.formats.records import Scalar, unit_of
from harness.readers.units import unit_named
from harness.text import lazy_regex

_HEADING = lazy_regex(r"Benchmark +Time +CPU +Iterations(.*)")
_MACHINE = lazy_regex(r"Run on \(\d+ X [\d.]+ MHz CPU ?s?\)")
_CONTEXT = lazy_regex(
    r"\d{4}-\d\d-\d\d[T ][\d:+-]+$|Running \S+$|Run on \(|CPU Caches:$| +L\d \w+ \d+ ?K"
    r"|Load Average: |\*\*\*WARNING\*\*\*"
)
_TIME = r"([\d.e+]+ [mun]?s)"
_ROW = lazy_regex(rf"(\S.*?) ++{_TIME} +{_TIME} +\d+(?= |$)")
_ENDED_EARLY = lazy_regex(r"(\S.*?) ++(ERROR OCCURRED|SKIPPED): ")
# These describe the noise, or are fitted to the timings.
_STATISTIC = lazy_regex(r"(.+?)_(?:stddev|cv|(BigO|RMS))(?: |$)")
_BOOKKEEPING = lazy_regex(
    r"name|run_(?:name|type)|\w+_index|repetitions|threads|iterations|time_unit|aggregate_\w+|error_\w+|skip\w+"
)


def read_table(document: Document) -> bool:
    """The table is on standard output and the machine's description on standard error, so either may be alone."""
    lines = document.lines
    if not any(_HEADING.match(line) or _MACHINE.match(line) for line in lines):
        return False
    counters: list[str] | None = None
    for at, line in enumerate(lines):
        if heading := _HEADING.match(line):
            counters = heading[1].replace("UserCounters...", "").split()
        elif not (_CONTEXT.match(line) or re.fullmatch("-{20,}", line)) and (
            counters is None or not _read_row(document, at, counters)
        ):
            continue
        lines[at] = ""
    return True


def _read_row(document: Document, at: int, counters: Sequence[str]) -> bool:
    line = document.lines[at]
    if match := _ENDED_EARLY.match(line):
        _end_early(document, match[1], at, None if match[2] == "SKIPPED" else line)
    elif _is_statistic(document, line, None):
        pass
    elif match := _ROW.match(line):
        result = document.add_test(match[1], "measured", at)
        result.put("real_time", at, match.start(2), match[2], role=Role.TIMING)
        result.put("cpu_time", at, match.start(3), match[3], role=Role.TIMING)
        titles = iter(counters)
        for number, word in enumerate(re.compile(r"(?:([^\s=]+)=)?(\S+)").finditer(line, match.end()), 1):
            label = word[1] or next(titles, f"word {number} of the label")
            result.put(label, at, word.start(2), word[2], role=Role.COUNTER)
    else:
        return False
    return True


def _is_statistic(document: Document, name: str, run_type: str | None) -> bool:
    """A benchmark may be called `column_stddev`. Outside JSON, only a median before it shows that it is not."""
    if not (match := _STATISTIC.match(name)):
        return False
    return run_type == "aggregate" if run_type else bool(match[2]) or f"{match[1]}_median" in document.results


def _end_early(document: Document, name: str, line: int, failure: str | None) -> None:
    document.add_test(name, "failed" if failure else "skipped", line)
    if failure:
        document.failures.append(failure)


def read_json(document: Document, tree: Tree) -> bool:
    records = [scalars(each) for each in members(tree, "benchmarks")]
    if not (isinstance(tree, dict) and "context" in tree and records):
        return False
    if not all("name" in record and record.keys() & {"cpu_time", "run_type"} for record in records):
        return False
    for record in records:
        add_record(document, record)
    return True


def is_heading(titles: Sequence[str]) -> bool:
    return list(titles[:5]) == ["name", "iterations", "real_time", "cpu_time", "time_unit"]


def add_record(document: Document, record: Mapping[str, Scalar]) -> None:
    """One benchmark of the JSON or the CSV."""
    texts = {key: cell.text for key, cell in record.items()}
    line, _, name = record["name"]
    if texts.get("error_occurred") == "true":
        _end_early(document, name, line, f"{name}: {texts.get('error_message', 'an error occurred')}")
    elif texts.get("skipped") == "true":
        _end_early(document, name, line, None)
    elif not _is_statistic(document, name, texts.get("run_type")):
        result = document.add_test(name, "measured", line)
        for key, cell in record.items():
            if key in ("real_time", "cpu_time"):
                result.put(key, *cell, unit_named(texts.get("time_unit", "ns")), Role.TIMING)
            elif cell.text and not _BOOKKEEPING.fullmatch(key):
                rate = unit_named(key.replace("s_per_second", "/s")) if key.endswith("s_per_second") else None
                result.put(key, *cell, rate or unit_of(key, {}), Role.COUNTER)
