"""The one account of results that every format draws on: what ran, what is wrong, and what went unchecked."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from harness.errors import ExitStatus
from harness.model.cell import Cell, axis_names
from harness.model.results import CellResult, CommandPolicy, Finding, Results, Section, cell_status, exit_status
from harness.model.verdicts import RANK, Stage, Verdict
from harness.reports.labels import GLYPHS, IMPORTED_BASELINE, Label, caveats, label_of, rests_on_import
from harness.reports.next_steps import next_steps
from harness.text import count, in_words, shorten, visible

STALE = "sources or settings have changed since the baseline was recorded"
_QUIET = (Verdict.SAME, Verdict.SKIPPED)
_FINDINGS_SHOWN = 12
_NAMES_SHOWN = 4
_IMPORTED_NOTE = "the baseline is imported: it is the author's own transcript, which the harness did not observe"


def tally(results: Results) -> dict[Label, int]:
    numbers, order = Counter(label_of(result, results.policy) for result in results.cells), list(GLYPHS)
    return dict(sorted(numbers.items(), key=lambda each: (order.index(each[0].tone), each[0].word)))


def summary(results: Results, paint: Callable[[str, Label], str] = lambda text, _: text) -> str:
    """One line, such as `4 cells: 2 same, 2 built only; 2 ran on h100, and nothing ran on t4`."""
    counts = ", ".join(paint(f"{number:,} {label.word}", label) for label, number in tally(results).items())
    parts = [f"{count(len(results.cells), 'cell')}: {counts or 'nothing to do'}"]
    if results.policy.stores:
        parts.append(f"{sum(bool(result.stored) for result in results.cells):,} stored")
    if imported := sum(IMPORTED_BASELINE in caveats(each, results.policy) for each in results.cells if each.imported):
        parts.append(f"{imported:,} with an imported baseline")
    return "; ".join(filter(None, [*parts, what_ran(results)]))


def what_ran(results: Results, of_total: str = "") -> str:
    """Empty where every cell ran."""
    ran = [result.cell for result in results.cells if result.ran]
    if len(ran) == len(results.cells):
        return ""
    if not ran:
        return "nothing ran"
    used = _gpus(ran)
    idle = [name for name in _gpus([result.cell for result in results.cells]) if name not in used]
    where = f" on {in_words(used)}" if all(cell.target and cell.case.gpu for cell in ran) else ""
    if idle and not any(cell.case.gpu for cell in ran):
        where = " without a GPU"
    return visible(f"{len(ran):,}{of_total} ran{where}" + (f", and nothing ran on {' or '.join(idle)}" if idle else ""))


def _gpus(cells: Sequence[Cell]) -> list[str]:
    return list(dict.fromkeys(cell.target.name for cell in cells if cell.target and cell.case.gpu))


def headline(results: Results, *, strict: bool) -> str:
    """One sentence that agrees with the exit status, and claims no more than was checked."""
    status, verdicts = exit_status(results, strict=strict), {result.verdict for result in results.cells}
    ran = what_ran(results, f" of {count(len(results.cells), 'cell')}")
    if status is not ExitStatus.OK:
        return "Something is wrong or has changed" if status is ExitStatus.PROBLEM else "Not everything was checked"
    if results.policy.from_evidence:
        return f"Recorded baselines: {ran}" if ran else "Recorded baselines"
    if verdicts <= {Verdict.SKIPPED}:
        return "Nothing was checked"
    if Verdict.DRIFT in verdicts:
        return "Every fact held, but some measurements drifted"
    if not any(result.ran for result in results.cells):
        return "No problem was found, but nothing ran"
    return f"No problem was found: {ran}" if ran else "No problem was found"


def subject(results: Results, mark_up: Callable[[str], str] = str) -> str:
    """What the report is of, such as `verify against main`. `mark_up` marks up the revision."""
    revisions = filter(None, (result.baseline.revision for result in results.cells))
    against = next((f" against {mark_up(revision)}" for revision in revisions), "")
    return "recorded baselines" if results.policy.from_evidence else re.sub(r"\W", " ", results.command) + against


class CellGroup(Struct, frozen=True):
    """Cells that have the same findings, and are reported together."""

    verdict: Verdict
    label: Label
    title: str
    messages: Sequence[str]
    next_steps: Sequence[str]


def blocks(results: Results, *, verbose: bool = False) -> list[CellGroup]:
    """The most severe first. Cells with no findings are left out, unless `verbose`."""
    groups: dict[tuple[Verdict, Label, tuple[str, ...], str], list[CellResult]] = defaultdict(list)
    for result in _outside_sections(results):
        # Against a revision, what is better or merely different passes, and is the point of the report.
        is_news = result.baseline.revision or not _is_quiet(result, results.policy) or _remarks_on_results(result)
        said = tuple(messages(result, results.policy, verbose=verbose)) if is_news else ()
        if said or verbose:
            label = label_of(result, results.policy)
            groups[result.verdict, label, said, result.cell.key if verbose else ""].append(result)
    found = (
        CellGroup(verdict, label, titles([result.cell for result in group]), said, next_steps(group, results))
        for (verdict, label, said, _), group in groups.items()
    )
    return sorted(found, key=lambda block: RANK[block.verdict])


def problems(results: Results) -> list[CellResult]:
    """The cells that need attention, the most severe first. A new cell is one only if it needed a baseline."""
    found = [
        result
        for result in _outside_sections(results)
        if result.verdict not in _QUIET
        if result.verdict is not Verdict.NEW or cell_status(result, results.policy, strict=False) is not ExitStatus.OK
    ]
    return sorted(found, key=lambda result: RANK[result.verdict])


def _remarks_on_results(result: CellResult) -> bool:
    """Rounding and uninitialised memory pass, and are worth knowing of."""
    return any(finding.stage is Stage.BUFFERS and finding.difference for finding in result.findings)


def _is_quiet(result: CellResult, policy: CommandPolicy) -> bool:
    return result.verdict in _QUIET or (result.verdict is Verdict.NEW and policy.across_toolkits)


def _outside_sections(results: Results) -> list[CellResult]:
    """The cells whose verdict no section explains."""
    explained = {(key, each.verdict) for each in results.sections for entry in each.entries for key in entry.cells}
    return [result for result in results.cells if not explained or (result.cell.key, result.verdict) not in explained]


def section_lines(section: Section) -> Iterator[str]:
    for entry in section.entries:
        yield entry.text
        yield from (("    " if detail.kind == "output" else "  ") + detail.text for detail in entry.details)


def grouped_findings(result: CellResult, policy: CommandPolicy) -> list[list[Finding]]:
    """The worst first, without the cause."""
    # A failed cell cannot be recorded, and a release needs no baseline, so there it is no news that one is missing.
    hides_new = result.verdict is Verdict.FAILED or policy.across_toolkits
    groups = (
        [each for each in group if each.message != result.cause and not (hides_new and each.verdict is Verdict.NEW)]
        for group in result.ranked_findings()
    )
    return list(filter(None, groups))


def messages(result: CellResult, policy: CommandPolicy, *, verbose: bool = False) -> list[str]:
    """Each finding once, after the stages that it was made in; then the cause."""
    stages: dict[str, list[str]] = defaultdict(list)
    for group in grouped_findings(result, policy):
        for finding in group:
            stages[finding.message].append(finding.stage)
    said = [f"{', '.join(dict.fromkeys(names))}: {message}" for message, names in stages.items()]
    if not verbose and len(said) > _FINDINGS_SHOWN + 1:
        said[_FINDINGS_SHOWN:] = [f"and {len(said) - _FINDINGS_SHOWN:,} more; --verbose shows them"]
    return [*said, *closing_lines(result)]


def closing_lines(result: CellResult) -> list[str]:
    """What to know of the baseline when reading a cell's findings."""
    return [result.cause] * bool(result.cause) + [_IMPORTED_NOTE] * rests_on_import(result)


def titles(cells: Sequence[Cell]) -> str:
    if len(cells) <= 2:
        return ", ".join(cell.title for cell in cells)
    return f"{count(len(cells), 'cell')} of {_case_names(cells)}"


def _case_names(cells: Sequence[Cell]) -> str:
    names = axis_names(cells)["case"]
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1:,} more cases"]
    return in_words(names)


def remarks(results: Results, *, verbose: bool = False) -> Iterator[str]:
    yield from _skips(results.cells)
    unchecked = [(result.cell, text) for result in results.cells for text in result.unchecked]
    if verbose:
        yield from (f"unchecked in {cell.title}: {text}" for cell, text in unchecked)
    elif unchecked:
        yield (
            f"unchecked: {count(len(unchecked), 'item')} in {_case_names([cell for cell, _ in unchecked])}, "
            f"such as {shorten(unchecked[0][1], 100)}; --verbose lists them"
        )
    if timings := [timing for result in results.cells for timing in result.timings]:
        outcomes = Counter(timing.outcome for timing in timings)
        counted = ", ".join(f"{n:,} {outcome}" for outcome, n in outcomes.items())
        yield f"{count(len(timings), 'kernel')} timed in both revisions: {counted}"
    if stale := [result for result in results.cells if result.stale]:
        # A failed or changed cell has its own next command.
        refresh = any(result.verdict not in (Verdict.FAILED, Verdict.CHANGED) for result in stale)
        advice = "; refresh with: cuda-evidence regenerate" if refresh else ""
        yield f"stale: {titles([result.cell for result in stale])}: {STALE}{advice}"
    for lack in dict.fromkeys(lack for result in results.cells for lack in result.lacks):
        yield f"the baseline of {titles([result.cell for result in results.cells if lack in result.lacks])} {lack}"
    yield from imported_remark(results)
    yield from (f"note: {note}" for note in results.notes)


def imported_remark(results: Results) -> Iterator[str]:
    if cells := [result.cell for result in results.cells if rests_on_import(result)]:
        yield (
            f"imported: the baseline of {titles(cells)} is the author's own transcript, "
            "which the harness did not observe; replace it with: cuda-evidence record"
        )


def _skips(cells: Sequence[CellResult]) -> Iterator[str]:
    skips: dict[tuple[str, bool], tuple[set[Stage], dict[str, Cell]]] = defaultdict(lambda: (set(), {}))
    for result in cells:
        for stage, outcome in result.stages.items():
            if outcome.verdict is Verdict.SKIPPED and result.verdict is not Verdict.FAILED:
                stages, skipped = skips[outcome.reason, result.ran]
                stages.add(stage)
                skipped[result.cell.key] = result.cell
    for (reason, _), (stages, skipped) in skips.items():
        yield f"skipped {in_words([s for s in Stage if s in stages])} in {titles(list(skipped.values()))}: {reason}"
