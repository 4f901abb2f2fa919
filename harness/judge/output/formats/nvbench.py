"""NVBench's Markdown and JSON."""

import re
from itertools import pairwise

from harness.judge.output.formats.document import Document, Role
from harness.judge.output.formats.json_tree import Tree, members, scalars
from harness.judge.output.formats.records import Scalar
from harness.judge.output.labels import unit_in_label
from harness.readers.units import unit_named
from harness.text import lazy_regex

_HEADING = lazy_regex(r"\|(?=.* Samples +\|)(?=.*(?:[CG]PU Time|Batch GPU))")
_LOG = lazy_regex(r"(?:Run|Pass|Fail|Skip|Warn|Info): ")
_RUN = lazy_regex(r"Run: +\[\d+/\d+\] (.*)")
_PART = lazy_regex(r"# (Devices|Log|Benchmark Results)$")
_DEVICE = lazy_regex(r"### \[(\d+)\] ")
_CELL = lazy_regex(r"\| *([^|]*[^| ])?")
_CONTEXT_COLUMN = lazy_regex(r"Samples|Noise|.*Clock.*|Walltime")
_CONTEXT_TAG = lazy_regex(r"sample_|stdev|iqr|walltime|clock|/(?:min|max|q1|q3)$|nv/json/")
_UNITS = {"duration": "s", "item_rate": "item/s", "byte_rate": "byte/s"}


def read_markdown(document: Document) -> bool:
    lines = document.lines
    if not any(_HEADING.match(line) or _RUN.match(line) for line in lines):
        return False
    document.failures += [line for line in lines if line.startswith("Fail: ")]
    document.warnings += [line for line in lines if line.startswith("Warn: ")]
    document.skipped += [
        match[1] for line, after in pairwise(lines) if after.startswith("Skip: ") and (match := _RUN.match(line))
    ]
    part = name = device = ""
    titles: list[str] = []
    for at, line in enumerate(lines):
        if match := _PART.match(line):
            part = match[1]
        elif _HEADING.match(line):
            titles = [cell.text for cell in _cells(line, at)]
        elif titles and line.startswith("|"):
            _read_row(document, f"{name} {device}".strip(), titles, _cells(line, at))
        elif match := _DEVICE.match(line):
            device = f"Device={match[1]}"
        elif line.startswith("## "):
            name, device, titles = line[3:], "", []
        elif not (_LOG.match(line) or line == "```" or (part == "Devices" and line.startswith("* "))):
            continue
        lines[at] = ""
    return True


def _cells(line: str, at: int) -> list[Scalar]:
    return [Scalar(at, max(cell.start(1), 0), cell[1] or "") for cell in _CELL.finditer(line.removesuffix("|"))]


def _read_row(document: Document, benchmark: str, titles: list[str], cells: list[Scalar]) -> None:
    if not cells or all(re.fullmatch("[-:]+", cell.text) for cell in cells):
        return
    # The axes, and the sizes that follow from them, stand before the first count of samples.
    axes = titles.index("Samples") if "Samples" in titles else 0
    pairs = list(zip(titles, cells, strict=False))
    name = " ".join([benchmark, *(f"{title}={cell.text}" for title, cell in pairs[:axes])]).strip()
    result = document.add(name or "the benchmark")
    for title, cell in pairs[axes:]:
        if not _CONTEXT_COLUMN.fullmatch(title):
            role = Role.TIMING if title == "BWUtil" else Role.COUNTER
            result.put(title, *cell, unit_in_label(title), role)


def read_json(document: Document, tree: Tree) -> bool:
    benchmarks = members(tree, "benchmarks")
    if not benchmarks or not all(isinstance(each, dict) and {"states", "name"} <= each.keys() for each in benchmarks):
        return False
    for benchmark in benchmarks:
        for state in members(benchmark, "states"):
            names = [record["name"] for record in map(scalars, (benchmark, state)) if "name" in record]
            _read_state(document, " ".join(cell.text for cell in names), state)
    return True


def _read_state(document: Document, name: str, state: Tree) -> None:
    record = {key: cell.text for key, cell in scalars(state).items()}
    summaries = members(state, "summaries")
    outcome = "skipped" if record.get("is_skipped") == "true" else "measured" if summaries else "failed"
    # NVBench stores an exception in a benchmark as a skip.
    if outcome == "failed" or record.get("skip_reason", "").startswith("Unexpected error"):
        document.failures.append(f"{name}: {record.get('skip_reason', 'it has no result')}")
    result = document.add_test(name, outcome, 0)
    for summary in summaries:
        about = {key: cell.text for key, cell in scalars(summary).items()}
        tag = about.get("tag", "")
        if "hide" in about or _CONTEXT_TAG.search(tag):
            continue
        label = about.get("name", tag)
        role = Role.TIMING if tag.endswith("/utilization") else Role.COUNTER
        for datum in map(scalars, members(summary, "data")):
            if "value" in datum and "name" in datum and datum["name"].text == "value":
                unit = unit_named(_UNITS.get(about.get("hint", ""), ""))
                result.put(tag if label in result.items else label, *datum["value"], unit, role)
