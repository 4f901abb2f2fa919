"""A release check as sections for every report, as text, and as the keys that it adds to the JSON of its cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct, to_builtins

from harness.model.cell import NO_AXIS
from harness.model.milestones import Milestone, milestone_of
from harness.model.results import CellResult, Detail, Results, Section, SectionItem
from harness.model.verdicts import Stage, Verdict
from harness.release.breaks import Blame
from harness.release.causes import FailureCause, FailureSpread, Occurrence, target_of, toolkit_of, toolkits_in_order
from harness.release.toolkit_changes import CHANGE_KINDS, Change
from harness.reports import digest
from harness.text import count, shorten, split_lines, text_table, visible

_LOUD = (Milestone.BUILD_FAILED, Milestone.FAILED, Milestone.CHANGED, Milestone.INCOMPLETE)
_CHANGES_SHOWN_FOR_A_CASE = 3
_MOST_LISTED = 3


class Release(Struct, frozen=True):
    results: Results
    failures: Mapping[FailureCause, Sequence[Occurrence]]
    changes: Sequence[Change]
    expected: Sequence[Occurrence] = ()


def release_sections(release: Release) -> list[Section]:
    """The most severe first, with nothing left out."""
    return [*_problems(release), *_expected_section(release), *_change_sections(release.changes, None)]


def _problems(release: Release) -> list[Section]:
    return [*_failure_sections(release), *_against_baselines(release.results.cells)]


def release_text(release: Release, *, verbose: bool) -> str:
    """The failures come near the end, where the reader looks first."""
    results, cells = release.results, release.results.cells
    changes = _change_sections(release.changes, None if verbose else _CHANGES_SHOWN_FOR_A_CASE)
    sections = [*changes, *_expected_section(release), *_problems(release)]
    paragraphs = [
        _grid(cells),
        *([section.title, *(f"  {line}" for line in digest.section_lines(section))] for section in sections),
        _gaps(cells, verbose=verbose),
        [*digest.imported_remark(results), *results.notes, *_totals(cells), digest.summary(results)],
    ]
    return "\n\n".join("\n".join(visible(line.rstrip()) for line in lines) for lines in paragraphs if lines)


def release_document(release: Release) -> dict[str, object]:
    cells, failures = release.results.cells, release.failures
    changes: dict[str, list[object]] = {kind.key: [] for kind in CHANGE_KINDS.values()}
    for change in release.changes:
        result = change.result
        cell = {"case": result.cell.case.name, "toolkit": toolkit_of(result), "target": target_of(result)}
        changes[change.kind.key].append(cell | {"against": change.earlier, "message": str(change.difference)})
    return {
        "toolkits": toolkits_in_order(cells),
        "grid": {
            case: {toolkit: _milestone(results) for toolkit, results in row.items()}
            for case, row in _by_case_and_toolkit(cells).items()
        },
        "causes": [to_builtins(cause) | {"places": list(map(_place_document, at))} for cause, at in failures.items()],
        "expected_failures": [_place_document(each) | {"title": each.diagnosis.title} for each in release.expected],
        **changes,
    }


def _place_document(place: Occurrence) -> dict[str, object]:
    details = {key: getattr(place.diagnosis, key) for key in ("file", "line", "message", "replacement", "history")}
    return {"case": place.case, "toolkits": place.toolkits, "targets": place.targets, **details}


def _by_case_and_toolkit(cells: Sequence[CellResult]) -> dict[str, dict[str, list[CellResult]]]:
    rows: dict[str, dict[str, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for result in cells:
        rows[result.cell.case.name][toolkit_of(result)].append(result)
    return rows


def _milestone(results: Sequence[CellResult]) -> Milestone:
    return min(map(milestone_of, results), key=list(Milestone).index)


def _column(toolkit: str) -> str:
    return "no toolkit" if toolkit == NO_AXIS else toolkit


def _grid(cells: Sequence[CellResult]) -> list[str]:
    def entry(results: Sequence[CellResult]) -> str:
        milestone = _milestone(results)
        targets = [target_of(result) for result in results if milestone_of(result) is milestone]
        word = milestone.upper() if milestone in _LOUD else milestone
        return word if len(targets) == len(results) else f"{word} ({', '.join(targets)})"

    toolkits = toolkits_in_order(cells)
    rows = [
        [case, *(entry(row[toolkit]) if toolkit in row else "" for toolkit in toolkits)]
        for case, row in _by_case_and_toolkit(cells).items()
    ]
    return text_table(rows, ["case", *map(_column, toolkits)]).split("\n")


def _change_sections(changes: Sequence[Change], most: int | None) -> Iterator[Section]:
    sections: dict[str, dict[str, dict[str, list[str]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for change in changes:
        title, cell = f"{change.kind.title}, {change.earlier} → {toolkit_of(change.result)}", change.result.cell
        sections[title][cell.case.name][shorten(str(change.difference))].append(cell.key)
    for title, by_case in sections.items():
        entries = []
        for case, messages in by_case.items():
            entries += [SectionItem(f"{case}: {message}", keys) for message, keys in messages.items()][:most]
            if most and len(messages) > most:
                entries.append(SectionItem(f"{case}: and {len(messages) - most:,} more; --verbose lists them", []))
        yield Section(title, entries)


def _failure_sections(release: Release) -> Iterator[Section]:
    sections: dict[str, list[SectionItem]] = defaultdict(list)
    for cause, places in release.failures.items():
        cases = count(len({each.case for each in places}), "case")
        first = "" if cause.first == NO_AXIS else f", first with {cause.first}"
        since = f"; since CUDA {cause.since}" if cause.since else ""
        text = f"{cause.title} ({cases} at the {cause.stage} stage{first}{since})"
        entry = _entry(text, places, with_output=cause.stage is not Stage.BUILD)
        if cause.pattern is FailureSpread.BROKE and cause.stage is Stage.BUILD and cause.blame is Blame.SOURCE:
            remark = "not a known break: CUDA or the host compiler that comes with it may be the cause"
            entry.details.append(Detail("remark", remark))
        sections[_heading(cause, release.results.cells)].append(entry)
    yield from (Section(heading, entries, Verdict.FAILED) for heading, entries in sections.items())
    if fixable := [each for places in release.failures.values() for each in places if each.diagnosis.fixable]:
        cases = count(len({each.case for each in fixable}), "case")
        text = f"`cuda-evidence fix` has edits for {cases}, and proves them before it prints a patch"
        yield Section("Automatic fixes", [SectionItem(text, [key for each in fixable for key in each.cells])])


def _expected_section(release: Release) -> Iterator[Section]:
    by_title = defaultdict(list)
    for each in release.expected:
        since = f" (since CUDA {each.diagnosis.since})" if each.diagnosis.since else ""
        by_title[each.diagnosis.title + since].append(each)
    if by_title:
        yield Section("Failed to build, as expected", [_entry(title, places) for title, places in by_title.items()])


def _entry(text: str, places: Sequence[Occurrence], *, with_output: bool = False) -> SectionItem:
    """Each fix follows the places that it is for."""
    by_fix, details = defaultdict(list), []
    for each in places:
        by_fix[each.diagnosis.replacement].append(each)
    for fix, group in by_fix.items():
        for each in group:
            details.append(Detail("place", _place(each), each.cells[0]))
            details += [Detail("output", line) for line in split_lines(each.diagnosis.message) if with_output]
        details += [Detail("fix", f"fix: {fix}")] if fix else []
        details += [Detail("remark", f"headers: {history}")] if (history := group[0].diagnosis.history) else []
    return SectionItem(text, [key for each in places for key in each.cells], details)


def _heading(cause: FailureCause, cells: Sequence[CellResult]) -> str:
    if cause.blame is Blame.HOST_COMPILER and cause.pattern is not FailureSpread.EVERYWHERE:
        return f"Fails with the host compiler of {cause.first}{_host_compiler(cause.first, cells)}, not because of CUDA"
    if cause.blame is Blame.GLIBC:
        return f"Fails with the glibc beside {cause.first}, not because of CUDA"
    return {
        FailureSpread.BROKE: f"Broke in {cause.first}",
        FailureSpread.OLDER_ONLY: "Fails with older toolkits only",
        FailureSpread.EVERYWHERE: "Fails everywhere",
        FailureSpread.ALONE: "Fails, with no other toolkit to compare",
    }[cause.pattern]


def _host_compiler(toolkit: str, cells: Sequence[CellResult]) -> str:
    builds = (result.observed.build for result in cells if toolkit_of(result) == toolkit)
    names = dict.fromkeys(name for build in builds if build and (name := build.provenance.host_compiler))
    return f" ({', '.join(names)})" if names else ""


def _place(occurrence: Occurrence) -> str:
    diagnosis = occurrence.diagnosis
    place = ":".join(str(part) for part in (diagnosis.file, diagnosis.line) if part)
    axes = (", ".join(names) for names in (occurrence.targets, occurrence.toolkits) if names != [NO_AXIS])
    cells = " · ".join([occurrence.case, *axes])
    return f"{place}  {cells}" if place else cells


def _against_baselines(cells: Sequence[CellResult]) -> Iterator[Section]:
    entries = [
        SectionItem(f"{result.cell.title}: {finding.message}", [result.cell.key])
        for result in cells
        for finding in result.findings
        if finding.verdict in (Verdict.CHANGED, Verdict.DRIFT) and result.baseline.get(finding.stage)
    ]
    if entries:
        yield Section("Differs from its baseline", entries, Verdict.CHANGED)


def _gaps(cells: Sequence[CellResult], *, verbose: bool) -> list[str]:
    """The first stage that each cell did not reach, unless a failure stopped it."""
    cases: dict[tuple[Verdict, Stage, str], Counter[str]] = defaultdict(Counter)
    for result in cells:
        if milestone_of(result) not in (Milestone.BUILD_FAILED, Milestone.FAILED, Milestone.EXPECTED):
            for verdict in (Verdict.INCOMPLETE, Verdict.SKIPPED):
                if stage := next((stage for stage, each in result.stages.items() if each.verdict is verdict), None):
                    cases[verdict, stage, result.stages[stage].reason][result.cell.case.name] += 1
                    break
    lines = []
    for (verdict, stage, reason), names in cases.items():
        named = ", ".join(names) if len(names) <= _MOST_LISTED else count(len(names), "case")
        lines.append(f"  {stage} {verdict} in {count(names.total(), 'cell')} ({named}): {reason}")
    unchecked = list(
        dict.fromkeys(f"  {result.cell.case.name}: {text}" for result in cells for text in result.unchecked)
    )
    if verbose or len(unchecked) <= _MOST_LISTED:
        lines += unchecked
    else:
        lines.append(f"  {len(unchecked):,} items, such as claims and results that vary; --verbose lists them")
    return ["Not checked", *lines] if lines else []


def _totals(cells: Sequence[CellResult]) -> Iterator[str]:
    rows = _by_case_and_toolkit(cells).values()
    for toolkit in toolkits_in_order(cells):
        milestones = Counter(_milestone(row[toolkit]) for row in rows if toolkit in row)
        parts = ", ".join(
            f"{milestones[milestone]:,} {milestone}" for milestone in reversed(Milestone) if milestones[milestone]
        )
        yield f"{_column(toolkit)}{_host_compiler(toolkit, cells)}, {count(milestones.total(), 'case')}: {parts}"
