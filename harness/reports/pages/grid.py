"""The `grid` region: how far each toolkit and target is known to get."""

from collections.abc import Sequence

from harness.model.cell import Cell
from harness.model.scope import unmet_capability
from harness.reports.pages.markup import code, paragraphs, plain, table
from harness.reports.pages.reference import Recorded, Reference


def grid(reference: Reference) -> list[str]:
    shown = reference.every_cell()
    entries = {(each.cell.case.name, _toolkit(each.cell), _target(each.cell)): _support(each) for each in shown}
    targets = list(dict.fromkeys(target for _, _, target in entries))
    rows = [
        [code(case), plain(toolkit), *(entries.get((case, toolkit, target), "–") for target in targets)]
        for case, toolkit in dict.fromkeys((case, toolkit) for case, toolkit, _ in entries)
    ]
    reasons = dict.fromkeys(reason for each in shown for reasons in each.stale.values() for reason in reasons)
    note = [f"> **Stale:** since the marked cells were recorded, {plain('; '.join(reasons))}."] if reasons else []
    return paragraphs(table(["Case", "Toolkit", *map(plain, targets)], rows), _expectations(shown), note)


def _expectations(shown: Sequence[Recorded]) -> list[str]:
    """Their words are too long for the table."""
    items = (
        f"- The expected {stage} failure of {code(each.cell.case.name)}: {code(record.expected)}"
        for each in shown
        for stage, record in each.evidence.records().items()
        if record.expected
    )
    return list(dict.fromkeys(items))


def _toolkit(cell: Cell) -> str:
    if cell.toolkit is None:
        return "none"
    return f"CUDA {cell.toolkit.name}" if cell.toolkit.kind == "locked" else cell.toolkit.name


def _target(cell: Cell) -> str:
    if cell.target is None:
        return "any machine"
    return cell.target.name if cell.target.name == cell.target.arch else f"{cell.target.name} ({cell.target.arch})"


def _support(recorded: Recorded) -> str:
    return _furthest(recorded) + (" (**stale**)" if recorded.stale else "")


def _furthest(recorded: Recorded) -> str:
    cell, evidence = recorded.cell, recorded.evidence
    for stage, record in evidence.records().items():
        if record.expected:
            return f"{stage} fails, as expected"
    if evidence.run:
        return "runs"
    if evidence.build:
        return "builds; not run"
    need = unmet_capability(cell.case.needs, cell.target.arch) if cell.target else None
    return f"needs {plain(need)}" if need else "not recorded"
