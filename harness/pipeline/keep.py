"""Which observations become baselines, for `record`, `regenerate` and `accept` alike."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.causes import same_variant
from harness.judge.verdict import UNLIKE_BASELINE, as_recorded
from harness.model.cell import Cell
from harness.model.numbers import CHANGE_FACTOR
from harness.model.provenance import provenance_differences
from harness.model.records import Evidence, Run, StageRecord
from harness.model.results import ACCEPT, CellResult, Finding, Results
from harness.model.settings import Case
from harness.model.verdicts import ENDING_STAGES, RUN_STAGES, Stage, Verdict
from harness.pipeline.error_lines import error_lines
from harness.pipeline.staleness import refuse_to_overwrite, stale_stages
from harness.project.axes import find_target, find_toolkit
from harness.project.load import Project
from harness.readers.units import Dimension, unit_named
from harness.stages.registry import STAGES, stages_of


def keep(
    store: EvidenceStore, cells: Sequence[CellResult], *, facts_must_hold: bool, force: bool = False
) -> list[CellResult]:
    """Store what may be stored. Gives the results with that marked."""
    with store.writing():
        return [_refused(result, facts_must_hold) or _store(store, result, force) for result in cells]


def _store(store: EvidenceStore, result: CellResult, force: bool) -> CellResult:
    stored, observed = store.read(result.cell.key, unmerged_ok=True), result.observed.records().items()
    located = {stage.value: replace(record, error_lines=error_lines(store.root, record)) for stage, record in observed}
    result = replace(result, observed=replace(result.observed, **located))
    records = _replacements(result, stored, force)
    if stored.run and not store.has_transcript(result.cell.key):
        store.update(result.cell.key, {Stage.RUN: stored.run})
    if records:
        store.update(result.cell.key, records)
    return as_recorded(result, [stage for stage in Stage if records.get(stage) or _was_kept(result, stage, stored)])


def as_kept(result: CellResult) -> CellResult:
    """The result as `keep` will give it once it is accepted in the checkout."""
    stages = [stage for stage, record in _replacements(result, result.baseline, False).items() if record]
    return _refused(result, facts_must_hold=False) or as_recorded(result, stages)


def storable(result: CellResult) -> Evidence:
    """The stages that `record` would store of a result, were there no baseline."""
    if _refused(result, facts_must_hold=False):
        return Evidence()
    records = result.observed.records().items()
    return result.observed.only(
        [stage for stage, record in records if _fit_to_store(result, stage, record, Evidence())]
    )


def _refused(result: CellResult, facts_must_hold: bool) -> CellResult | None:
    """The result with a remark on why it may not be stored; None if it may."""
    if result.verdict is Verdict.FAILED or (result.cell.target and not result.cell.target.declared):
        return result
    if stages := [stage for stage, outcome in result.stages.items() if outcome.unsteady]:
        why = (
            "a result that was steady now varies from run to run, which may be a race; "
            "fix it, or say in the case's compare or buffers table that it may vary"
        )
    elif stages := [stage for stage, outcome in result.stages.items() if outcome.facts_differ and facts_must_hold]:
        why = "more than times and rates differ; if that is intended, store it with `accept`"
    elif stages := [each.stage for each in result.findings if facts_must_hold and _is_far_slower(each)]:
        why = f"a time or a rate is more than {CHANGE_FACTOR:g}× worse; if that is intended, store it with `accept`"
    else:
        return None
    remark = Finding(stage=stages[0], message=f"not stored: {why}")
    return result if remark in result.findings else replace(result, findings=[*result.findings, remark])


def _is_far_slower(finding: Finding) -> bool:
    """A number whose unit does not show which way is better may be slower."""
    move = finding.difference
    if not (finding.verdict and move and move.timed and move.factor > CHANGE_FACTOR):
        return False
    unit, rose = unit_named(move.unit or ""), (move.new or 0) > (move.old or 0)
    better = (Dimension.RATE,) if rose else (Dimension.TIME, Dimension.CYCLES)
    return unit is None or unit.dimension not in better


def _replacements(result: CellResult, stored: Evidence, force: bool) -> dict[Stage, StageRecord | None]:
    records: dict[Stage, StageRecord | None] = {}
    for stage, record in result.observed.records().items():
        old = stored.get(stage)
        if (
            _fit_to_store(result, stage, record, stored)
            and record != old
            and (force or _needs_storing(result, stage, old))
        ):
            records[stage] = record
    wanted = stages_of(result.cell.case)
    # A met expectation ends the cell, so what was once recorded after it no longer holds, unless a claim needed it.
    met = (stage for stage, record in result.observed.records().items() if record.expected and stage in records)
    if ended := [stage for stage in met if stage in ENDING_STAGES]:
        wanted = [*wanted[: wanted.index(ended[0]) + 1], *result.observed.records()]
        wanted = [stage for stage in wanted if stage is not Stage.INSPECT or result.observed.build]
    return records | {stage: None for stage in stored.records() if stage not in wanted}


def _was_kept(result: CellResult, stage: Stage, stored: Evidence) -> bool:
    """Whether it was stored by an earlier `accept` of the same results, or by a `record` at the same time."""
    record = result.observed.get(stage)
    return record is not None and record == stored.get(stage) and result.stages[stage].verdict in UNLIKE_BASELINE


def _fit_to_store(result: CellResult, stage: Stage, record: StageRecord, stored: Evidence) -> bool:
    if result.stages[stage].verdict in (Verdict.SKIPPED, Verdict.INCOMPLETE):
        return False
    recorded, present = stored.run and stored.run.provenance.gpu, record.provenance.gpu
    if (stage in RUN_STAGES or present) and (
        result.baseline.unfit or (recorded and present and not same_variant(recorded, present))
    ):
        return False
    return record.sample_count >= STAGES[stage].samples(result.cell.case)


def _needs_storing(result: CellResult, stage: Stage, old: StageRecord | None) -> bool:
    """Recording what has not changed must leave git clean."""
    record = result.observed.get(stage)
    assert record
    return (
        old is None
        or old.provenance.imported
        or result.stages[stage].verdict in UNLIKE_BASELINE
        or old != result.baseline.get(stage)
        or (old.fingerprint, old.expected, old.error_lines) != (record.fingerprint, record.expected, record.error_lines)
        or (isinstance(old, Run) and isinstance(record, Run) and old.seeds != record.seeds)
        or bool(provenance_differences(old.provenance, record.provenance))
        or old.sample_count < STAGES[stage].samples(result.cell.case)
    )


def accept(project: Project, cells: list[CellResult], *, force: bool = False) -> Results:
    """Stores nothing unless every cell is of today's sources."""
    own = [as_own(project, result) for result in cells]
    if not force:
        refuse_to_overwrite(project, [result.cell for result in own if not _refused(result, facts_must_hold=False)])
    return Results(command=ACCEPT, cells=keep(EvidenceStore(project.root), own, facts_must_hold=False, force=force))


def as_own(project: Project, result: CellResult) -> CellResult:
    """A result from a file, as one of this project's. Raises UsageError if it could be stored and is out of date."""
    if result.verdict is Verdict.FAILED or (result.cell.target and not result.cell.target.declared):
        return result
    own = replace(result, cell=_own_cell(project, result.cell))
    _check_settings(own, result.cell.case)
    _check_origin(project, own)
    return own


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
    """Refuses results if a setting has changed that affects the baseline but is in no fingerprint."""
    case = result.cell.case
    profiled, to_profile = checked_as.profile, case.profile
    for key, outgrown in (
        ("the toolkit", (Stage.BUILD in stages_of(case) or bool(case.toolkits)) != bool(result.cell.toolkit)),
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
            f"{result.cell.title} was checked with different inputs from this checkout's "
            f"({'; '.join(next(iter(stale.values())))}), so nothing was stored",
            "run verify again, or check out the sources that the results were made from",
        )
