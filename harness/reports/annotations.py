"""GitHub's annotations: each problem at its line of source, or else of the file that declares the case."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from harness.errors import ExitStatus
from harness.model.cell import Cell
from harness.model.records import Place
from harness.model.results import CellResult, CommandPolicy, Finding, Results, cell_status
from harness.model.verdicts import RANK, Verdict
from harness.reports import digest
from harness.text import count, decode_file, shorten, split_lines, visible

# GitHub shows no more errors than this for a step, and as many warnings.
_MOST = 10
_LONGEST_MESSAGE = 3000
_STALE = f"{digest.STALE}; refresh with: cuda-evidence regenerate"
# How an error macro or an assertion names its place.
_PRINTED_PLACE = re.compile(r"(?<![\w./+-])([\w./+-]{1,200}\.(?:cuh?|[ch](?:pp|xx)?|cc|hip))[:(]([0-9]{1,7})\b")


class _Annotation(NamedTuple):
    level: str
    word: str
    place: Place
    message: str


def annotations(results: Results, root: Path, workspace: Path, *, strict: bool) -> list[str]:
    """Workflow commands, the most severe first."""
    sources, lines = _Sources(root), []
    by_level: dict[str, list[CellResult]] = {"error": [], "warning": []}
    for result in sorted(results.cells, key=lambda result: RANK[result.verdict]):
        if cell_status(result, results.policy, strict=strict) is not ExitStatus.OK:
            by_level["error"].append(result)
        elif result.stale or result.verdict is Verdict.DRIFT:
            by_level["warning"].append(result)
    for level, cells in by_level.items():
        found = _collect(cells, results.policy, level, sources)
        shown = list(found)[: _MOST - (len(found) > _MOST)]
        lines += [_command(each, found[each], root, workspace) for each in shown]
        if len(found) > _MOST:
            message = f"not every {level} is shown; the log lists those of all {count(len(cells), 'cell')}"
            lines.append(f"::{level} title=more {level}s::{message}")
    return lines


def _collect(
    cells: list[CellResult], policy: CommandPolicy, level: str, sources: "_Sources"
) -> dict[_Annotation, list[Cell]]:
    """Cells with the same message at one place share an annotation. It stops once there are too many to show."""
    found: dict[_Annotation, list[Cell]] = defaultdict(list)
    for result in cells:
        if len(found) > _MOST:
            break
        for annotation in _of_cell(result, policy, level, sources):
            found[annotation].append(result.cell)
    return found


def _of_cell(result: CellResult, policy: CommandPolicy, level: str, sources: "_Sources") -> Iterator[_Annotation]:
    declared = sources.declaration(result.cell)
    said: dict[Place, list[str]] = defaultdict(list)
    for group in digest.grouped_findings(result, policy):
        if group[0].verdict:
            said[sources.place(result, group) or declared] += [finding.message for finding in group]
    for place, messages in said.items():
        lines = dict.fromkeys([*messages, *digest.closing_lines(result)])
        yield _Annotation(level, result.verdict, place, "\n".join(lines))
    if not said:
        reasons = [each.reason for each in result.stages.values() if each.verdict is result.verdict]
        word, message = ("stale", _STALE) if result.stale else (result.verdict.value, "\n".join(reasons))
        yield _Annotation(level, word, declared, message)


class _Sources:
    """Finds lines in the checkout. A file that cannot be read has none."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._read: dict[str, list[str]] = {}

    def declaration(self, cell: Cell) -> Place:
        name = re.escape(cell.case.name.partition("@")[0])
        return Place(cell.case.file, self._find(cell.case.file, rf"""^\s*\[\s*case\s*\.\s*["']?{name}["']?\s*[].]"""))

    def place(self, result: CellResult, findings: list[Finding]) -> Place | None:
        first, case = findings[0], result.cell.case
        if first.file and first.line and self._lines(first.file):
            return Place(first.file, first.line)
        for claim in result.claims:
            if claim.holds is False and f'"{claim.sentence}"' in first.message:
                after = self.declaration(result.cell).line or 0
                line = self._find(case.file, rf"""{re.escape(claim.sentence)}["']?\s*[]=]""", after)
                return Place(case.file, line) if line else None
        if first.verdict is Verdict.FAILED:
            for name, number in _PRINTED_PLACE.findall("\n".join(finding.message for finding in findings)):
                for file in (os.path.normpath(Path(case.folder, name)), name.removeprefix("/")):
                    if 0 < int(number) <= len(self._lines(file)):
                        return Place(file, int(number))
        return None

    def _find(self, file: str, pattern: str, first: int = 0) -> int | None:
        wanted = re.compile(pattern)
        return next((n for n, line in enumerate(self._lines(file), 1) if n >= first and wanted.search(line)), None)

    def _lines(self, file: str) -> list[str]:
        if file not in self._read:
            try:
                path = self._root / file
                self._read[file] = split_lines(decode_file(path.read_bytes())) if path.is_file() else []
            except (OSError, ValueError):
                self._read[file] = []
        return self._read[file]


def _command(annotation: _Annotation, cells: list[Cell], root: Path, workspace: Path) -> str:
    properties = {}
    path = Path(os.path.normpath(root / annotation.place.file))
    if path.is_relative_to(workspace):
        properties["file"] = path.relative_to(workspace).as_posix()
        if annotation.place.line:
            properties["line"] = str(annotation.place.line)
    properties["title"] = f"{annotation.word}: {digest.titles(cells)}"
    spelled = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
    return f"::{annotation.level} {spelled}::{_data(shorten(annotation.message, _LONGEST_MESSAGE))}"


def _data(text: str) -> str:
    return visible(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
