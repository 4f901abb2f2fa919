"""Stored evidence in the form of results, so that it can be reported. Nothing is built or run."""

from harness.errors import Unavailable
from harness.evidence.store import EvidenceStore
from harness.judge.cell import Observation, judge_cell
from harness.model.cell import Cell
from harness.model.records import Evidence
from harness.model.results import REPORT, CellResult, Finding, Results, StageResult
from harness.model.verdicts import ENDING_STAGES, Stage, Verdict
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
    seen = Observation(
        cell=cell, baseline=Evidence(), fingerprints={}, observed=evidence, missed=_absent(cell, evidence)
    )
    result = judge_cell(seen)
    result.findings = [finding for finding in result.findings if finding.verdict is not Verdict.NEW]
    stale = stale_stages(project, cell, evidence) if evidence.records() else {}
    for stage, record in result.observed.records().items():
        if result.stages[stage].verdict is Verdict.NEW:
            reason = f"failed as expected: {record.expected}" if record.expected else ""
            result.stages[stage] = StageResult(verdict=Verdict.SAME, reason=reason)
        if stage in stale:
            result.stages[stage].stale = True
            result.findings.append(Finding(stage=stage, message=f"stale: {'; '.join(stale[stage])}"))
        result.runner = record.provenance.runner or result.runner
    return result


def _absent(cell: Cell, evidence: Evidence) -> dict[Stage, StageResult]:
    absent, reason = {}, "never recorded"
    for stage in stages_of(cell.case):
        if (record := evidence.get(stage)) is None:
            absent[stage] = StageResult(verdict=Verdict.SKIPPED, reason=reason)
        elif record.expected and stage in ENDING_STAGES:
            reason = f"the {stage} failed as expected"
    return absent
