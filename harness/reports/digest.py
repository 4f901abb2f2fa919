"""What there is to say about results, whatever the medium: problems, their next commands, and what went unchecked."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from harness.model.cell import Cell
from harness.model.results import CellResult, Finding, Purpose, Results
from harness.model.verdicts import RANK, Stage, Verdict
from harness.model.versions import Version, parse_version
from harness.reports.json_output import tally
from harness.text import count, in_words, shorten

QUIET = (Verdict.SAME, Verdict.SKIPPED)

_FINDINGS_SHOWN = 12
_NAMES_SHOWN = 4
# Each verdict has a shape of its own, so that none depends on colour.
GLYPHS = {
    Verdict.FAILED: "✕",
    Verdict.CHANGED: "≠",
    Verdict.INCOMPLETE: "!",
    Verdict.NEW: "+",
    Verdict.DRIFT: "≈",
    Verdict.SAME: "✓",
    Verdict.SKIPPED: "–",
}


class Block(Struct, frozen=True):
    """Cells that have the same to say."""

    verdict: Verdict
    title: str
    messages: Sequence[str]
    next_steps: Sequence[str]


def word_for(verdict: Verdict, purpose: Purpose) -> str:
    """Where nothing was compared, a cell cannot be called the same."""
    if verdict is Verdict.SAME and (purpose.packs or purpose.from_evidence):
        return "packed" if purpose.packs else "recorded"
    return "never recorded" if verdict is Verdict.SKIPPED and purpose.from_evidence else verdict.value


def counts(results: Results) -> dict[Verdict, str]:
    return {verdict: f"{n:,} {word_for(verdict, results.purpose)}" for verdict, n in tally(results).items()}


def summary(results: Results, shown_counts: Sequence[str] = ()) -> str:
    """`shown_counts` stands in for `counts`, where those are to be decorated."""
    text = (
        f"{count(len(results.cells), 'cell')}: {', '.join(shown_counts or counts(results).values()) or 'nothing to do'}"
    )
    if results.purpose.stores:
        text += f"; {sum(bool(result.stored) for result in results.cells):,} stored"
    return text


def blocks(results: Results, *, verbose: bool = False) -> list[Block]:
    """The gravest first. Cells with nothing to say are left out, unless `verbose`."""
    groups: dict[tuple[Verdict, tuple[str, ...], str], list[CellResult]] = defaultdict(list)
    for result in results.cells:
        verdict = result.verdict
        # Against a revision, what is better or merely different passes, and is the point of the report.
        said = () if verdict in QUIET and not result.against else tuple(messages(result, verbose=verbose))
        if said or verbose:
            groups[verdict, said, result.cell.key if verbose else ""].append(result)
    found = (
        Block(verdict, titles([result.cell for result in group]), said, next_steps(group, results.purpose))
        for (verdict, said, _), group in groups.items()
    )
    return sorted(found, key=lambda block: RANK[block.verdict])


def grouped_findings(result: CellResult) -> list[list[Finding]]:
    """The gravest first, less the cause. A remark, such as a program's last lines, stays with the finding before it."""
    groups: list[list[Finding]] = []
    failed = result.verdict is Verdict.FAILED
    for finding in result.findings:
        # A failed cell cannot be recorded, so that it has no baseline is beside the point.
        if finding.message == result.cause or (failed and finding.verdict is Verdict.NEW):
            continue
        if finding.verdict is None and groups and groups[-1][0].stage is finding.stage:
            groups[-1].append(finding)
        else:
            groups.append([finding])
    return sorted(groups, key=lambda group: RANK[group[0].verdict or Verdict.SKIPPED])


def messages(result: CellResult, *, verbose: bool = False) -> list[str]:
    """Each finding once, after the stages that it was made in; then the cause."""
    stages: dict[str, list[str]] = defaultdict(list)
    for group in grouped_findings(result):
        for finding in group:
            stages[finding.message].append(finding.stage)
    said = [f"{', '.join(dict.fromkeys(names))}: {message}" for message, names in stages.items()]
    if not verbose and len(said) > _FINDINGS_SHOWN + 1:
        said[_FINDINGS_SHOWN:] = [f"and {len(said) - _FINDINGS_SHOWN:,} more; --verbose shows them"]
    return [*said, result.cause] if result.cause else said


def titles(cells: Sequence[Cell]) -> str:
    if len(cells) <= 2:
        return ", ".join(cell.title for cell in cells)
    return f"{count(len(cells), 'cell')} of {_case_names(cells)}"


def _case_names(cells: Sequence[Cell]) -> str:
    names = list(dict.fromkeys(cell.case.name for cell in cells))
    if len(names) > _NAMES_SHOWN:
        names[_NAMES_SHOWN - 1 :] = [f"{len(names) - _NAMES_SHOWN + 1:,} more cases"]
    return in_words(names)


def _selecting(cells: Sequence[Cell]) -> str:
    """The arguments that select these cells, or a few more."""
    names = list(dict.fromkeys(cell.case.name for cell in cells))
    words = names if len(names) <= _NAMES_SHOWN else []
    if len(cells) == 1 and (toolkit := cells[0].toolkit):
        words += ["--toolkit", toolkit.name]
    return f" {shlex.join(words)}" if words else ""


def next_steps(results: Sequence[CellResult], purpose: Purpose) -> list[str]:
    """Commands for cells that share a verdict, each after a word for what it does."""
    first, selected = results[0], _selecting([result.cell for result in results])
    if first.verdict in QUIET or purpose.packs:
        return []
    if first.against:
        worse = first.verdict in (Verdict.FAILED, Verdict.CHANGED)
        return [f"again: cuda-evidence verify{selected} --against {shlex.quote(first.against)}"] * worse
    if first.verdict is Verdict.FAILED:
        return [f"again: cuda-evidence verify{selected}"]
    if first.verdict is Verdict.INCOMPLETE:
        return ["more: cuda-evidence doctor"]
    if first.stored or first.claims_only:
        return []
    keep = f"cuda-evidence accept{selected}"
    if first.verdict is Verdict.NEW:
        return [f"record: cuda-evidence record{selected}", f"or keep this run: {keep}"]
    keepable = not any(outcome.unsteady for outcome in first.stages.values())
    return [f"look: cuda-evidence diff{selected}"] + [f"keep: {keep}"] * keepable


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
        yield f"{count(len(timings), 'kernel')} timed in turns: {counted}"
    if stale := [result for result in results.cells if result.stale]:
        # A failed or changed cell has its own next command.
        refresh = any(result.verdict not in (Verdict.FAILED, Verdict.CHANGED) for result in stale)
        advice = "; refresh with: cuda-evidence regenerate" if refresh else ""
        yield f"stale: {titles([result.cell for result in stale])}, recorded from other inputs{advice}"
    if free := [result.cell for result in results.cells if _could_pin_seeds(result)]:
        yield f"free seeds, as recorded, in {titles(free)}; to pin them: cuda-evidence record"
    yield from (f"note: {note}" for note in results.notes)


def _could_pin_seeds(result: CellResult) -> bool:
    runs = (result.baseline.run, result.observed.run)
    is_static = result.observed.build and not result.observed.build.libraries
    return result.cell.case.pins_seeds and not is_static and all(run and run.seeds == "free" for run in runs)


def _skips(cells: Sequence[CellResult]) -> Iterator[str]:
    skips: dict[str, tuple[set[Stage], dict[str, Cell]]] = defaultdict(lambda: (set(), {}))
    for result in cells:
        for stage, outcome in result.stages.items():
            if outcome.verdict is Verdict.SKIPPED and result.verdict is not Verdict.FAILED:
                stages, skipped = skips[outcome.reason]
                stages.add(stage)
                skipped[result.cell.key] = result.cell
    for reason, (stages, skipped) in skips.items():
        yield f"skipped {in_words([s for s in Stage if s in stages])} in {titles(list(skipped.values()))}: {reason}"


class Column(NamedTuple):
    """A missing axis is empty."""

    target: str
    toolkit: str

    @property
    def title(self) -> str:
        return " · ".join(filter(None, self)) or "any machine"


class Matrix(NamedTuple):
    columns: list[Column]
    rows: dict[str, dict[Column, CellResult]]


def column_of(cell: Cell) -> Column:
    toolkit = cell.toolkit
    name = "" if toolkit is None else f"CUDA {toolkit.name}" if toolkit.kind == "locked" else toolkit.name
    return Column(cell.target.name if cell.target else "", name)


def matrix_of(cells: Sequence[CellResult]) -> Matrix:
    rows: dict[str, dict[Column, CellResult]] = defaultdict(dict)
    for result in cells:
        rows[result.cell.case.name][column_of(result.cell)] = result
    columns = sorted({column for row in rows.values() for column in row}, key=_column_order)
    return Matrix(columns, dict(sorted(rows.items(), key=lambda row: min(map(_gravity, row[1].values())))))


def caveats(result: CellResult) -> list[str]:
    """What a verdict alone would leave unsaid."""
    run = result.stages.get(Stage.RUN)
    not_run = run and run.verdict is Verdict.SKIPPED and result.verdict not in (Verdict.SKIPPED, Verdict.FAILED)
    return ["not run"] * bool(not_run) + ["stale"] * result.stale


def _gravity(result: CellResult) -> tuple[int, bool]:
    return min(RANK[result.verdict], RANK[Verdict.SAME]), not result.stale


def _column_order(column: Column) -> tuple[bool, str, Version, str]:
    return not column.target, column.target, parse_version(column.toolkit), column.toolkit
