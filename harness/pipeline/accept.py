"""Turning results into baselines, once they are known to be of this checkout."""

from msgspec.structs import replace

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.model.cell import Cell
from harness.model.results import ACCEPT, CellResult, Results
from harness.model.settings import Case
from harness.model.verdicts import Stage, Verdict
from harness.pipeline.keep import keep
from harness.pipeline.staleness import stale_stages
from harness.project.load import Project
from harness.project.targets import find_target
from harness.project.toolkits import find_toolkit
from harness.stages.registry import stages_of


def accept(project: Project, cells: list[CellResult], *, force: bool = False) -> Results:
    """Stores nothing unless every cell is of today's sources."""
    for result in cells:
        if result.verdict is not Verdict.FAILED and not (result.cell.target and not result.cell.target.declared):
            checked_as, result.cell = result.cell.case, _own_cell(project, result.cell)
            _check_settings(result, checked_as)
            _check_origin(project, result)
    keep(EvidenceStore(project.root), cells, facts_must_hold=False, force=force)
    return Results(command=ACCEPT, cells=cells)


def _own_cell(project: Project, cell: Cell) -> Cell:
    """The cell as this project has it: a results file does not get to say where evidence is written."""
    if cell.case.name not in project.cases:
        raise UsageError(f"the results hold the case {cell.case.name!r}, which this project lacks", "run it again")
    toolkit, target = cell.toolkit, cell.target
    if toolkit and toolkit not in project.toolkits:
        name = toolkit.name if toolkit.name in project.settings.toolkit else toolkit.image or toolkit.name
        toolkit = find_toolkit(name, project.settings.toolkit, project.root)
    if target:
        target = find_target(target.name, project.settings.target)
    return replace(cell, case=project.cases[cell.case.name], toolkit=toolkit, target=target)


def _check_settings(result: CellResult, checked_as: Case) -> None:
    """Those that no fingerprint covers, and under which the results could not be this case's baseline."""
    case = result.cell.case
    profiled, to_profile = checked_as.profile, case.profile
    for key, outgrown in (
        ("the toolkit", (Stage.BUILD in stages_of(case)) != bool(result.cell.toolkit)),
        ("gpu", checked_as.gpu != case.gpu),
        ("samples", checked_as.samples < case.samples),
        ("profile.samples", profiled is not None and to_profile is not None and profiled.samples < to_profile.samples),
    ):
        if outgrown:
            raise UsageError(
                f"{key} of {result.cell.title} has changed since it was checked, so nothing was stored",
                "run verify again",
            )


def _check_origin(project: Project, result: CellResult) -> None:
    for stage, record in result.observed.records().items():
        if gap := record.missing_part() or (None if stage in result.stages else "it has no verdict"):
            raise UsageError(f"the {stage} stage of {result.cell.title} is damaged: {gap}", "run it again")
    if stale := stale_stages(project, result.cell, result.observed):
        raise UsageError(
            f"{result.cell.title} was checked with other inputs than this checkout's "
            f"({'; '.join(next(iter(stale.values())))}), so nothing was stored",
            "run verify again, or check out the sources that the results were made from",
        )
