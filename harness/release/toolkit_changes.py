"""What differs from one toolkit to the next in cases that work with both."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.judge.buffers.results import compare_buffers
from harness.judge.build import place_of
from harness.judge.judgement import Judgement
from harness.judge.kernel_pairs import NAME_WIDTH, match_across_builds
from harness.judge.resources import moved_resources
from harness.judge.run import compare_runs
from harness.judge.verdict import decide
from harness.judge.work import work_findings
from harness.model.cell import Cell
from harness.model.milestones import passed
from harness.model.numbers import Difference, Severity
from harness.model.records import Diagnostic, Inspect
from harness.model.results import CellResult
from harness.model.verdicts import Stage, Verdict
from harness.readers.kernel_names import short_name
from harness.release.causes import series_of, toolkit_of
from harness.text import shorten

FindLines = Callable[[Cell, Iterable[Difference]], dict[Difference, Difference]]


class ChangeKind(NamedTuple):
    """`title` heads these changes in text, and `key` holds them in JSON."""

    title: str
    key: str
    find: Callable[[CellResult, CellResult], Iterator[Difference]]
    # Otherwise each toolkit is compared with the one before it.
    against_oldest: bool = False


class Change(Struct, frozen=True):
    """Seen in `result`, against an older toolkit that got as far."""

    stage: Stage
    kind: ChangeKind
    earlier: str
    result: CellResult
    difference: Difference


def changes_between_toolkits(results: Sequence[CellResult], find_lines: FindLines | None = None) -> list[Change]:
    changes = []
    for (stage, kind), series in product(CHANGE_KINDS.items(), series_of(results)):
        for earlier, later in _pairs([result for result in series if passed(result, stage)], kind):
            found = list(kind.find(earlier, later))
            placed = find_lines(later.cell, found) if find_lines else {}
            changes += [Change(stage, kind, toolkit_of(earlier), later, placed.get(each, each)) for each in found]
    return changes


def _pairs(series: Sequence[CellResult], kind: ChangeKind) -> Iterable[tuple[CellResult, CellResult]]:
    return ((series[0], later) for later in series[1:]) if kind.against_oldest else pairwise(series)


def _fails(change: Change, strict: bool) -> bool:
    """What the kernels computed must hold. A program may print its toolkit's version, and a library may copy more."""
    if change.stage is Stage.BUFFERS:
        return change.difference.severity <= (Severity.REGRESSION if strict else Severity.RESULT)
    return strict and change.stage is Stage.RUN


def with_changes(results: Sequence[CellResult], changes: Sequence[Change], *, strict: bool) -> list[CellResult]:
    """The cells with their changes as findings."""
    judgements = defaultdict(list)
    for change in changes:
        judgement = Judgement(change.stage)
        verdict = Verdict.CHANGED if _fails(change, strict) else None
        judgement.add_difference(verdict, change.difference.prefixed(f"against {change.earlier}: "))
        judgements[change.result.cell.key].append(judgement)
    return [decide(result, judgements[result.cell.key]) for result in results]


def _new_warnings(earlier: CellResult, later: CellResult) -> Iterator[Difference]:
    """Compilers reword their warnings, so one is new only where its line has more of them than before."""

    def place(warning: Diagnostic) -> tuple[str | None, int | None]:
        in_toolkit = (warning.file or "<").startswith("<")
        return warning.file, None if in_toolkit else warning.line

    assert earlier.observed.build and later.observed.build
    before, now = earlier.observed.build.warnings, later.observed.build.warnings
    grown = Counter(map(place, now)) - Counter(map(place, before))
    known = {(place(warning), _first_line(warning)) for warning in before}
    for warning in now:
        if place(warning) in grown and (place(warning), _first_line(warning)) not in known:
            message = str(warning).partition("\n")[0]
            yield Difference(what=message, severity=Severity.REGRESSION, place=place_of(warning))


def _first_line(warning: Diagnostic) -> str:
    return warning.message.partition("\n")[0]


def _moved_resources(earlier: CellResult, later: CellResult) -> Iterator[Difference]:
    assert earlier.observed.inspect and later.observed.inspect
    return resource_changes(earlier.observed.inspect, later.observed.inspect)


def resource_changes(earlier: Inspect, later: Inspect) -> Iterator[Difference]:
    """How work, registers and spills moved, for the architectures that both toolkits built."""
    for old, new in (pair for pair in match_across_builds(earlier, later)[0] if pair[0].arch == pair[1].arch):
        label = f"{shorten(short_name(new.name), NAME_WIDTH)} ({new.arch})"
        yield from (change.prefixed(f"{label} ") for _, change in work_findings(old, new, new.arch))
        for change in moved_resources(old, new):
            if change.quantity in ("registers", "spill_stores", "spill_loads"):
                yield change.prefixed(f"{label}: ")


def _differing_facts(earlier: CellResult, later: CellResult) -> Iterator[Difference]:
    assert earlier.observed.run and later.observed.run
    # A cell that matched its baseline ran only once, which cannot show what varies from run to run.
    matched = earlier.baseline.run if earlier.stages[Stage.RUN].verdict is Verdict.SAME else None
    yield from compare_runs(later.cell.case, matched or earlier.observed.run, later.observed.run).changes


def _differing_results(earlier: CellResult, later: CellResult) -> Iterator[Difference]:
    assert earlier.observed.buffers and later.observed.buffers
    matched = earlier.baseline.applicable().buffers if earlier.stages[Stage.BUFFERS].verdict is Verdict.SAME else None
    comparison = compare_buffers(matched or earlier.observed.buffers, later.observed.buffers, later.cell.case.buffers)
    yield from comparison.changes
    yield from (replace(remark, severity=Severity.WORK) for remark in comparison.remarks)


CHANGE_KINDS = {
    Stage.BUILD: ChangeKind("New warnings", "new_warnings", _new_warnings),
    Stage.INSPECT: ChangeKind("Registers and spills", "resource_changes", _moved_resources),
    Stage.RUN: ChangeKind("Facts that differ", "differing_facts", _differing_facts),
    Stage.BUFFERS: ChangeKind("Results that differ", "differing_results", _differing_results, against_oldest=True),
}
