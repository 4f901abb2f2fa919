"""A release check as text, and the keys that it adds to the JSON of its cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from harness.judge.breaks import Blame
from harness.judge.release import (
    Cause,
    Occurrence,
    Pattern,
    Standing,
    standing_of,
    target_of,
    toolkit_of,
    toolkits_in_order,
)
from harness.judge.toolkit_changes import CHANGE_KINDS, Change
from harness.model.cell import NO_AXIS
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage, Verdict
from harness.text import count, shorten, split_lines, visible

_LOUD = (Standing.BUILD_FAILED, Standing.FAILED, Standing.CHANGED, Standing.INCOMPLETE)
_CHANGES_SHOWN_FOR_A_CASE = 3
_MOST_LISTED = 3


class Release(Struct, frozen=True):
    results: Results
    failures: Mapping[Cause, Sequence[Occurrence]]
    changes: Sequence[Change]


def release_text(release: Release, *, verbose: bool) -> str:
    cells = release.results.cells
    sections = [
        _grid(cells),
        *_change_sections(release.changes, None if verbose else _CHANGES_SHOWN_FOR_A_CASE),
        *_failure_sections(release.failures, cells),
        _against_baselines(cells),
        _gaps(cells, verbose=verbose),
        [*release.results.notes, *_totals(cells)],
    ]
    return "\n\n".join("\n".join(visible(line.rstrip()) for line in section) for section in sections if section)


def release_document(release: Release) -> dict[str, object]:
    cells = release.results.cells
    changes: dict[str, list[object]] = {kind.key: [] for stage in Stage if (kind := CHANGE_KINDS[stage])}
    for change in release.changes:
        result = change.result
        cell = {"case": result.cell.case.name, "toolkit": toolkit_of(result), "target": target_of(result)}
        changes[change.kind.key].append(cell | {"against": change.earlier, "message": change.message})
    return {
        "toolkits": toolkits_in_order(cells),
        "grid": {
            case: {toolkit: _standing(results) for toolkit, results in row.items()}
            for case, row in _by_case_and_toolkit(cells).items()
        },
        "causes": [_cause_document(cause, occurrences) for cause, occurrences in release.failures.items()],
        **changes,
    }


def _cause_document(cause: Cause, occurrences: Sequence[Occurrence]) -> dict[str, object]:
    return {
        "title": cause.title,
        "pattern": cause.pattern,
        "first_toolkit": cause.first,
        "stage": cause.stage,
        "blame": cause.blame,
        "since": cause.since,
        "places": [
            {"case": each.case, "toolkits": each.toolkits, "targets": each.targets}
            | {key: getattr(each.diagnosis, key) for key in ("file", "line", "message", "replacement", "history")}
            for each in occurrences
        ],
    }


def _by_case_and_toolkit(cells: Sequence[CellResult]) -> dict[str, dict[str, list[CellResult]]]:
    rows: dict[str, dict[str, list[CellResult]]] = defaultdict(lambda: defaultdict(list))
    for result in cells:
        rows[result.cell.case.name][toolkit_of(result)].append(result)
    return rows


def _standing(results: Sequence[CellResult]) -> Standing:
    return min(map(standing_of, results), key=list(Standing).index)


def _column(toolkit: str) -> str:
    return "no toolkit" if toolkit == NO_AXIS else toolkit


def _grid(cells: Sequence[CellResult]) -> list[str]:
    from tabulate import tabulate

    def entry(results: Sequence[CellResult]) -> str:
        standing = _standing(results)
        targets = [target_of(result) for result in results if standing_of(result) is standing]
        word = standing.upper() if standing in _LOUD else standing
        return word if len(targets) == len(results) else f"{word} ({', '.join(targets)})"

    toolkits = toolkits_in_order(cells)
    rows = [
        [case, *(entry(row[toolkit]) if toolkit in row else "" for toolkit in toolkits)]
        for case, row in _by_case_and_toolkit(cells).items()
    ]
    return tabulate(rows, ["case", *map(_column, toolkits)], disable_numparse=True).split("\n")


def _change_sections(changes: Sequence[Change], most: int | None) -> Iterator[list[str]]:
    sections: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for change in changes:
        title = f"{change.kind.title}, {change.earlier} → {toolkit_of(change.result)}"
        sections[title][change.result.cell.case.name][shorten(change.message)] = None
    for title, by_case in sections.items():
        lines = [title]
        for case, messages in by_case.items():
            lines += [f"  {case}: {message}" for message in list(messages)[:most]]
            if most and len(messages) > most:
                lines.append(f"  {case}: and {len(messages) - most:,} more, which --verbose lists")
        yield lines


def _failure_sections(
    failures: Mapping[Cause, Sequence[Occurrence]], cells: Sequence[CellResult]
) -> Iterator[list[str]]:
    sections: dict[str, list[str]] = defaultdict(list)
    for cause, occurrences in failures.items():
        cases = count(len({each.case for each in occurrences}), "case")
        first = "" if cause.first == NO_AXIS else f", first with {cause.first}"
        since = f"; since CUDA {cause.since}" if cause.since else ""
        lines = [f"  {cause.title} ({cases} at the {cause.stage} stage{first}{since})"]
        by_replacement = defaultdict(list)
        for each in occurrences:
            by_replacement[each.diagnosis.replacement].append(each)
        for replacement, places in by_replacement.items():
            for each in places:
                lines.append(f"    {_place(each)}")
                if cause.stage is not Stage.BUILD:
                    lines += [f"      {line}" for line in split_lines(each.diagnosis.message)]
            lines += [f"    fix: {replacement}"] if replacement else []
            lines += [f"    headers: {history}"] if (history := places[0].diagnosis.history) else []
        if cause.pattern is Pattern.BROKE and cause.stage is Stage.BUILD and cause.blame is Blame.SOURCE:
            lines.append("    not a known break: CUDA or the host compiler that comes with it may be the cause")
        sections[_heading(cause, cells)] += lines
    for heading, lines in sections.items():
        yield [heading, *lines]
    if fixable := {each.case for places in failures.values() for each in places if each.diagnosis.fixable}:
        yield [
            f"`cuda-evidence fix` has edits for {count(len(fixable), 'case')}, and proves them before it prints a patch"
        ]


def _heading(cause: Cause, cells: Sequence[CellResult]) -> str:
    if cause.blame is Blame.HOST_COMPILER and cause.pattern is not Pattern.EVERYWHERE:
        return f"Fails with the host compiler of {cause.first}{_host_compiler(cause.first, cells)}, not because of CUDA"
    if cause.blame is Blame.GLIBC:
        return f"Fails with the glibc beside {cause.first}, not because of CUDA"
    return {
        Pattern.BROKE: f"Broke in {cause.first}",
        Pattern.OLDER_ONLY: "Fails with older toolkits only",
        Pattern.EVERYWHERE: "Fails everywhere",
        Pattern.ALONE: "Fails, with no other toolkit to compare",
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


def _against_baselines(cells: Sequence[CellResult]) -> list[str]:
    lines = [
        f"  {result.cell.title}: {finding.message}"
        for result in cells
        for finding in result.findings
        if finding.verdict in (Verdict.CHANGED, Verdict.DRIFT) and result.baseline.get(finding.stage)
    ]
    return ["Differs from its baseline", *lines] if lines else []


def _gaps(cells: Sequence[CellResult], *, verbose: bool) -> list[str]:
    """The first stage that each cell did not reach, unless a failure stopped it."""
    cases: dict[tuple[Verdict, Stage, str], Counter[str]] = defaultdict(Counter)
    for result in cells:
        if standing_of(result) not in (Standing.BUILD_FAILED, Standing.FAILED, Standing.EXPECTED):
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
        lines.append(f"  {len(unchecked):,} items, such as claims and varying results, which --verbose lists")
    return ["Not checked", *lines] if lines else []


def _totals(cells: Sequence[CellResult]) -> Iterator[str]:
    rows = _by_case_and_toolkit(cells).values()
    for toolkit in toolkits_in_order(cells):
        standings = Counter(_standing(row[toolkit]) for row in rows if toolkit in row)
        parts = ", ".join(
            f"{standings[standing]:,} {standing}" for standing in reversed(Standing) if standings[standing]
        )
        yield f"{_column(toolkit)}{_host_compiler(toolkit, cells)}, {count(standings.total(), 'case')}: {parts}"
