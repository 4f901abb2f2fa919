"""Stored evidence in the form of results, so that it can be reported. Nothing is built or run."""

from harness.errors import NotApplicable, Unavailable
from harness.evidence.store import EvidenceStore
from harness.judge.cell import judge_cell
from harness.judge.observation import Observation
from harness.judge.verdict import missed_by
from harness.model.cell import Cell
from harness.model.records import Evidence
from harness.model.results import POLICIES, REPORT, CellResult, Results, StageResult
from harness.model.verdicts import ENDING_STAGES, Stage
from harness.pipeline.staleness import stale_stages
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.stages.registry import stages_of

_NOTE = "these are the recorded baselines and not a fresh check; to check them, run: cuda-evidence verify"


def recorded_results(project: Project, selection: Selection) -> Results:
    store = EvidenceStore(project.root)
    cells = [_recorded(project, cell, store.read(cell.key)) for cell in plan(project, selection)]
    if not any(result.observed.records() for result in cells):
        remedy = "run `cuda-evidence record`, or give a check's results with --results FILE"
        raise Unavailable("no evidence is stored for what is selected", remedy)
    return Results(command=REPORT, cells=cells, notes=[_NOTE])


def _recorded(project: Project, cell: Cell, stored: Evidence) -> CellResult:
    """A stored stage is `same` unless it is wrong in itself, as where it breaks one of today's claims."""
    evidence = stored.only(stages_of(cell.case))
    runners = [record.provenance.runner for record in evidence.records().values()]
    seen = Observation(
        cell=cell,
        observed=evidence,
        policy=POLICIES[REPORT],
        missed=_absent(cell, evidence),
        runner=next(filter(None, reversed(runners)), None),
        stale=stale_stages(project, cell, evidence),
    )
    return judge_cell(seen)


def _absent(cell: Cell, evidence: Evidence) -> dict[Stage, StageResult]:
    absent, reason = {}, "never recorded"
    for stage in stages_of(cell.case):
        if (record := evidence.get(stage)) is None:
            absent[stage] = missed_by(NotApplicable(reason))
        elif record.expected and stage in ENDING_STAGES:
            reason = f"the {stage} failed as expected"
    return absent
