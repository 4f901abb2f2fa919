"""What differs from one toolkit to the next in cases that work with both."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from harness.judge.build import format_diagnostic
from harness.judge.device_code import resource_changes
from harness.judge.run import judge_run
from harness.model.milestones import passed
from harness.model.records import Diagnostic
from harness.model.results import CellResult, Finding
from harness.model.verdicts import PerStage, Stage, Verdict
from harness.release.causes import series_of, toolkit_of


class ChangeKind(NamedTuple):
    """`title` heads these changes in text, and `key` holds them in JSON."""

    title: str
    key: str
    find: Callable[[CellResult, CellResult], Iterator[Diagnostic]]


class Change(Struct, frozen=True):
    """Seen in `result`, against the nearest older toolkit that got as far."""

    stage: Stage
    kind: ChangeKind
    earlier: str
    result: CellResult
    message: str
    file: str | None = None
    line: int | None = None


def changes_between_toolkits(results: Sequence[CellResult]) -> list[Change]:
    return [
        Change(stage, kind, toolkit_of(earlier), later, difference.message, difference.file, difference.line)
        for stage in Stage
        if (kind := CHANGE_KINDS[stage])
        for series in series_of(results)
        for earlier, later in pairwise(result for result in series if passed(result, stage))
        for difference in kind.find(earlier, later)
    ]


def with_changes(results: Sequence[CellResult], changes: Sequence[Change], *, strict: bool) -> list[CellResult]:
    """The cells with their changes as findings. These decide nothing, except that a differing fact does if `strict`."""
    cells = {result.cell.key: result for result in results}
    for change in changes:
        result = cells[change.result.cell.key]
        verdict = Verdict.CHANGED if strict and change.stage is Stage.RUN else None
        message = f"against {change.earlier}: {change.message}"
        finding = Finding(stage=change.stage, message=message, verdict=verdict, file=change.file, line=change.line)
        outcome = result.stages[change.stage]
        if verdict and outcome.verdict is not verdict:
            outcome = replace(outcome, verdict=verdict, reason=message)
        stages = result.stages | {change.stage: outcome}
        cells[result.cell.key] = replace(result, findings=[*result.findings, finding], stages=stages)
    return list(cells.values())


def _new_warnings(earlier: CellResult, later: CellResult) -> Iterator[Diagnostic]:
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
            message = format_diagnostic(warning).partition("\n")[0]
            yield Diagnostic(message=message, file=warning.file, line=warning.line)


def _first_line(warning: Diagnostic) -> str:
    return warning.message.partition("\n")[0]


def _moved_resources(earlier: CellResult, later: CellResult) -> Iterator[Diagnostic]:
    assert earlier.observed.inspect and later.observed.inspect
    for change in resource_changes(earlier.observed.inspect, later.observed.inspect):
        yield Diagnostic(message=str(change))


def _differing_facts(earlier: CellResult, later: CellResult) -> Iterator[Diagnostic]:
    assert earlier.observed.run and later.observed.run
    # A cell that matched its baseline ran only once, which cannot show what varies from run to run.
    matched = earlier.baseline.run if earlier.stages[Stage.RUN].verdict is Verdict.SAME else None
    for finding in judge_run(later.cell.case, later.observed.run, matched or earlier.observed.run, ()).findings:
        if finding.verdict is Verdict.CHANGED:
            yield Diagnostic(message=finding.message)


CHANGE_KINDS: PerStage[ChangeKind | None] = PerStage(
    build=ChangeKind("New warnings", "new_warnings", _new_warnings),
    inspect=ChangeKind("Registers and spills", "resource_changes", _moved_resources),
    run=ChangeKind("Facts that differ", "differing_facts", _differing_facts),
    trace=None,
    profile=None,
    sanitize=None,
)
