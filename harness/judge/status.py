"""From verdicts to a command's exit status."""

from harness.errors import ExitStatus, gravest
from harness.model.results import CellResult, Purpose, Results
from harness.model.verdicts import Verdict


def exit_status(results: Results, *, strict: bool) -> ExitStatus:
    return gravest(cell_status(cell, results.purpose, strict=strict) for cell in results.cells)


def cell_status(cell: CellResult, purpose: Purpose, *, strict: bool) -> ExitStatus:
    """Every stage counts: a `new` that is excused must not hide a drift under `--strict`."""
    verdicts = {stage.verdict for stage in cell.stages.values()}
    if verdicts & {Verdict.FAILED, Verdict.CHANGED} or (strict and Verdict.DRIFT in verdicts):
        return ExitStatus.PROBLEM
    lacks_baseline = Verdict.NEW in verdicts and purpose.needs_baseline and not cell.claims_only
    if Verdict.INCOMPLETE in verdicts or lacks_baseline or (strict and cell.stale):
        return ExitStatus.INCOMPLETE
    return ExitStatus.OK
