"""The commands that a report offers for a problem. One that stores evidence selects no other cell."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness.model.cell import Cell, axis_names
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage, Verdict

_MOST_NAMES = 4


def next_steps(group: Sequence[CellResult], results: Results) -> list[str]:
    """For cells of `results` that share a verdict. Each command follows a word for what it does."""
    first, cells = group[0], [result.cell for result in group]
    if first.verdict in (Verdict.SAME, Verdict.SKIPPED) or results.policy.packs:
        return []
    command = "release" if results.policy.across_toolkits else "verify"
    again = f"again: cuda-evidence {command}{_roughly(cells)}"
    if first.baseline.revision:
        is_worse = first.verdict in (Verdict.FAILED, Verdict.CHANGED)
        is_unrun = all(Stage.RUN in each.stages and each.stages[Stage.RUN].verdict is Verdict.SKIPPED for each in group)
        stop = " --build-only" if is_unrun and first.verdict is Verdict.CHANGED else ""
        return [f"{again} --against {shlex.quote(first.baseline.revision)}{stop}"] * is_worse
    if first.verdict is Verdict.FAILED:
        return [again]
    if first.verdict is Verdict.INCOMPLETE:
        return ["more: cuda-evidence doctor"]
    # A release check is not saved, so diff and accept would act on an earlier verify.
    if first.stored or first.baseline.unfit or results.policy.across_toolkits:
        return []
    selections = _exactly(group, results)
    keep = [f"cuda-evidence accept{each}" for each in selections]
    if first.verdict is Verdict.NEW:
        # Naming a target makes its GPU required, unless nothing is to run.
        stop = "" if any(result.ran for result in group) else " --build-only"
        record = [f"record: cuda-evidence record{each}{stop * ('--target' in each)}" for each in selections]
        return [*record, *(f"or keep this run: {each}" for each in keep)]
    look = [f"look: cuda-evidence diff{each}" for each in selections]
    is_steady = not any(outcome.unsteady for outcome in first.stages.values())
    return [*look, *(f"keep: {each}" for each in keep if is_steady)]


def _roughly(cells: Sequence[Cell]) -> str:
    """Arguments that select these cells and perhaps more, for a command that stores nothing."""
    names, _, toolkits = axis_names(cells).values()
    return _format(names if len(names) <= _MOST_NAMES else [], toolkits=toolkits if len(cells) == 1 else [])


def _exactly(group: Sequence[CellResult], results: Results) -> list[str]:
    """Arguments that select these cells and no other, in one command where that can be done."""
    cells = [result.cell for result in group]
    names, targets, toolkits = axis_names(cells).values()
    # The other cells, whose baselines a command that names no case could replace.
    safe = (Verdict.SKIPPED, Verdict.NEW) if group[0].verdict is Verdict.NEW else (Verdict.SKIPPED,)
    keys = {cell.key for cell in cells}
    at_stake = (
        cell
        for cell in (each.cell for each in results.cells if each.verdict not in safe and each.cell.key not in keys)
        if not targets or not cell.target or cell.target.name in targets
        if not toolkits or not cell.toolkit or cell.toolkit.name in toolkits
    )
    if len(names) > _MOST_NAMES and not any(at_stake):
        return [_format([], targets, toolkits)]
    if len(cells) == len(names) * max(len(targets), 1) * max(len(toolkits), 1):
        return [_format(names, targets, toolkits)]
    columns = defaultdict(list)
    for cell in cells:
        columns[cell.target, cell.toolkit].append(cell)
    return [_format(*axis_names(each).values()) for each in columns.values()]


def _format(names: Iterable[str], targets: Iterable[str] = (), toolkits: Iterable[str] = ()) -> str:
    words = [*names, *(word for name in targets for word in ("--target", name))]
    words += [word for name in toolkits for word in ("--toolkit", name)]
    return f" {shlex.join(words)}" if words else ""
