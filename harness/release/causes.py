"""One project across toolkits: where each case stands, and what its failures have in common."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from harness.model.cell import NO_AXIS
from harness.model.milestones import passed
from harness.model.results import CellResult, Finding
from harness.model.verdicts import Stage, Verdict
from harness.model.versions import Version, parse_version
from harness.release.breaks import Blame
from harness.release.diagnosis import MISSING_INCLUDE, Diagnosis, SourceLine, diagnose, no_headers
from harness.release.missing import NOT_INCLUDED, OF_CUDA, HeaderLookup


class FailureSpread(StrEnum):
    """How a failure is spread over the toolkits."""

    BROKE = "broke"
    OLDER_ONLY = "older only"
    EVERYWHERE = "everywhere"
    # No other toolkit got as far, so there is nothing to compare with.
    ALONE = "alone"


class Occurrence(Struct):
    """One place where a cause shows, in every cell of one case that it shows in."""

    case: str
    diagnosis: Diagnosis
    toolkits: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    # The keys of those cells.
    cells: list[str] = field(default_factory=list)


class FailureCause(Struct, frozen=True):
    """`first` is the oldest toolkit that shows it."""

    pattern: FailureSpread
    first: str = field(name="first_toolkit")
    stage: Stage
    title: str
    blame: Blame
    since: str | None


def toolkit_of(result: CellResult) -> str:
    return result.cell.toolkit.name if result.cell.toolkit else NO_AXIS


def target_of(result: CellResult) -> str:
    return result.cell.target.name if result.cell.target else NO_AXIS


def toolkits_in_order(results: Sequence[CellResult]) -> list[str]:
    """CUDA's from the oldest to the newest, whatever order they were named in; then the rest."""
    versions: dict[str, tuple[bool, bool, Version]] = {}
    for result in results:
        name, spec = toolkit_of(result), result.cell.toolkit
        if name not in versions or not versions[name][2]:
            numbers = parse_version(version_of(result))
            versions[name] = (spec is None or spec.toolchain != "cuda", not numbers, numbers)
    return sorted(versions, key=versions.__getitem__)


def version_of(result: CellResult) -> str:
    build, spec = result.observed.build, result.cell.toolkit
    return (build.provenance.cuda if build else None) or (spec.version if spec else None) or ""


def series_of(results: Sequence[CellResult]) -> list[list[CellResult]]:
    """For each case and target, its cells from the oldest toolkit to the newest."""
    order = toolkits_in_order(results)
    series = defaultdict(list)
    for result in results:
        series[result.cell.case.name, target_of(result)].append(result)
    return [sorted(cells, key=lambda result: order.index(toolkit_of(result))) for cells in series.values()]


def failures_by_cause(
    results: Sequence[CellResult], source_line: SourceLine, lookup: HeaderLookup = no_headers
) -> dict[FailureCause, list[Occurrence]]:
    """New breaks come first, from the oldest toolkit on."""
    found: dict[FailureCause, dict[object, Occurrence]] = defaultdict(dict)
    for series in series_of(results):
        firsts: dict[object, FailureCause] = {}
        for position, result in enumerate(series):
            for stage, diagnosis in failures_of(result, source_line, lookup, series[:position]):
                if (identity := _identity(stage, diagnosis)) not in firsts:
                    pattern = _pattern(series, position, stage, diagnosis)
                    blame = _blame(series[:position], result, diagnosis)
                    firsts[identity] = FailureCause(
                        pattern, toolkit_of(result), stage, diagnosis.title, blame, diagnosis.since
                    )
                _add(found[firsts[identity]], result, diagnosis)
    order = toolkits_in_order(results)
    causes = sorted(found, key=lambda cause: (list(FailureSpread).index(cause.pattern), order.index(cause.first)))
    return {cause: list(found[cause].values()) for cause in causes}


def expected_breaks(
    results: Sequence[CellResult], source_line: SourceLine, lookup: HeaderLookup = no_headers
) -> list[Occurrence]:
    """The errors of builds that failed as their case expects. They decide nothing, but their fixes are worth having."""
    found: dict[object, Occurrence] = {}
    for result in (result for series in series_of(results) for result in series):
        if (build := result.observed.build) and build.expected:
            for diagnosis in diagnose(build.errors, version_of(result), source_line, lookup, build.inputs.files):
                _add(found, result, diagnosis)
    return list(found.values())


def with_diagnoses(result: CellResult, source_line: SourceLine, lookup: HeaderLookup = no_headers) -> CellResult:
    """The cell with each known break, and each independent error that it lacks, where every report will show them."""
    shown = {(finding.file, finding.line) for finding in result.findings}
    known = [
        Finding(stage=stage, message=str(diagnosis), file=diagnosis.file, line=diagnosis.line)
        for stage, diagnosis in failures_of(result, source_line, lookup)
        if diagnosis.rule or (diagnosis.file, diagnosis.line) not in shown
    ]
    return replace(result, findings=[*result.findings, *known]) if known else result


def failures_of(
    result: CellResult, source_line: SourceLine, lookup: HeaderLookup, older: Sequence[CellResult] = ()
) -> Iterator[tuple[Stage, Diagnosis]]:
    """`older` are the same case's cells with older toolkits."""
    build = result.observed.build
    for stage, outcome in result.stages.items():
        if outcome.verdict is not Verdict.FAILED:
            continue
        if stage is Stage.BUILD and build and build.exit != 0 and build.errors:
            # A kernel that an older toolkit could not link either is missing for some other reason than CUDA 13's.
            is_new = not any(each.observed.build and each.observed.build.errors == build.errors for each in older[:1])
            files = build.inputs.files if is_new else ()
            yield from (
                (stage, each) for each in diagnose(build.errors, version_of(result), source_line, lookup, files)
            )
            continue
        findings = [each for each in result.findings if each.stage is stage]
        remarks = "\n".join(each.message for each in findings if each.verdict is None)
        for each in findings:
            if each.verdict is Verdict.FAILED:
                diagnosis = Diagnosis(
                    rule=None, title=each.message, blame=Blame.SOURCE, file=each.file, line=each.line, message=remarks
                )
                yield stage, diagnosis


def _identity(stage: Stage, diagnosis: Diagnosis) -> object:
    """Compilers reword their errors, so an unknown one is told by its place; a run's failure, less its numbers."""
    if diagnosis.rule is None and diagnosis.file and diagnosis.line:
        return stage, diagnosis.file, diagnosis.line
    return stage, re.sub(r"\d+\.\d+", "", diagnosis.title)


def _pattern(series: Sequence[CellResult], position: int, stage: Stage, diagnosis: Diagnosis) -> FailureSpread:
    before, after = series[:position], series[position + 1 :]
    if any(passed(result, stage) for result in before):
        return FailureSpread.BROKE
    if any(passed(result, stage) for result in after):
        return FailureSpread.OLDER_ONLY
    tried = [result for result in series if result.observed.get(stage) is not None]
    # A known break is one even where an older toolkit fails for another reason, or where no other was tried.
    if diagnosis.since and (len(tried) == 1 or tried[0] is not series[position]):
        return FailureSpread.BROKE
    return FailureSpread.EVERYWHERE if len(tried) > 1 else FailureSpread.ALONE


def _blame(before: Sequence[CellResult], result: CellResult, diagnosis: Diagnosis) -> Blame:
    """An unknown error is the host compiler's if that spoke, of nothing of CUDA's, and its forerunner did not mind."""
    build = result.observed.build
    accepted = [earlier.observed.build for earlier in before if passed(earlier, Stage.BUILD)]
    if not build or build.exit == 0 or not accepted or diagnosis.rule not in (None, MISSING_INCLUDE, NOT_INCLUDED):
        return diagnosis.blame
    host_compiler = build.provenance.host_compiler
    if diagnosis.rule == NOT_INCLUDED or any(
        each and each.provenance.host_compiler == host_compiler for each in accepted
    ):
        return Blame.CUDA
    if diagnosis.rule or OF_CUDA.search(diagnosis.message) or (diagnosis.file or "<").startswith("<"):
        return diagnosis.blame
    tools = {error.tool for error in build.errors if (error.file, error.line) == (diagnosis.file, diagnosis.line)}
    return Blame.HOST_COMPILER if tools == {"host"} else diagnosis.blame


def _add(occurrences: dict[object, Occurrence], result: CellResult, diagnosis: Diagnosis) -> None:
    case = result.cell.case.name
    place = (case, diagnosis.file, diagnosis.line, diagnosis.replacement)
    occurrence = occurrences.setdefault(place, Occurrence(case, diagnosis))
    occurrence.cells.append(result.cell.key)
    for names, name in ((occurrence.toolkits, toolkit_of(result)), (occurrence.targets, target_of(result))):
        if name not in names:
            names.append(name)
