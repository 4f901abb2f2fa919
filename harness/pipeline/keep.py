"""Which observations become baselines, for `record`, `regenerate` and `accept` alike."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.evidence.store import EvidenceStore
from harness.judge.causes import provenance_differences, same_variant
from harness.model.records import Evidence, StageRecord
from harness.model.results import CellResult, Finding
from harness.model.verdicts import RUN_STAGES, Stage, Verdict
from harness.stages.registry import STAGES, stages_of

RECORDED = "recorded"
_REPLACING = (Verdict.NEW, Verdict.CHANGED, Verdict.DRIFT)


def keep(store: EvidenceStore, cells: Sequence[CellResult], *, facts_must_hold: bool, force: bool = False) -> None:
    """Store what may be stored, and mark it in the results."""
    with store.writing():
        for result in cells:
            if _admit(result, facts_must_hold):
                stored = store.read(result.cell.key)
                records = _replacements(result, stored, force)
                if stored.run and not store.has_transcript(result.cell.key):
                    store.update(result.cell.key, {Stage.RUN: stored.run})
                if records:
                    store.update(result.cell.key, records)
                _mark(result, [stage for stage in Stage if records.get(stage) or _was_kept(result, stage, stored)])


def mark_as_kept(cells: Sequence[CellResult]) -> None:
    """Mark results as `keep` will once they are brought home."""
    for result in cells:
        if _admit(result, facts_must_hold=False):
            _mark(result, [stage for stage, record in _replacements(result, result.baseline, False).items() if record])


def _admit(result: CellResult, facts_must_hold: bool) -> bool:
    if result.verdict is Verdict.FAILED or (result.cell.target and not result.cell.target.declared):
        return False
    if unsteady := [stage for stage, outcome in result.stages.items() if outcome.unsteady]:
        message = (
            "not stored: a steady fact now varies from run to run, which may be a race; "
            "fix it, or say in the case's compare table that it may vary"
        )
        if not any(finding.message == message for finding in result.findings):
            result.findings.append(Finding(stage=unsteady[0], message=message))
        return False
    return not (facts_must_hold and any(outcome.facts_differ for outcome in result.stages.values()))


def _replacements(result: CellResult, stored: Evidence, force: bool) -> dict[Stage, StageRecord | None]:
    records: dict[Stage, StageRecord | None] = {}
    for stage, record in result.observed.records().items():
        old = stored.get(stage)
        if _fit_to_store(result, stage, record, stored) and record != old and (force or _is_news(result, stage, old)):
            records[stage] = record
    wanted = stages_of(result.cell.case)
    # A met expectation ends the cell, so what was once recorded after it no longer holds.
    if ended := [stage for stage, record in result.observed.records().items() if record.expected and stage in records]:
        wanted = wanted[: wanted.index(ended[0]) + 1]
    return records | {stage: None for stage in stored.records() if stage not in wanted}


def _was_kept(result: CellResult, stage: Stage, stored: Evidence) -> bool:
    """By an earlier `accept` of the same results, or by a `record` at the same time."""
    record = result.observed.get(stage)
    return record is not None and record == stored.get(stage) and result.stages[stage].verdict in _REPLACING


def _fit_to_store(result: CellResult, stage: Stage, record: StageRecord, stored: Evidence) -> bool:
    if result.stages[stage].verdict in (Verdict.SKIPPED, Verdict.INCOMPLETE):
        return False
    recorded, present = stored.run and stored.run.provenance.gpu, record.provenance.gpu
    if stage in RUN_STAGES and (result.claims_only or (recorded and present and not same_variant(recorded, present))):
        return False
    return record.sample_count >= STAGES[stage].samples(result.cell.case)


def _is_news(result: CellResult, stage: Stage, old: StageRecord | None) -> bool:
    """Recording what has not changed must leave git clean."""
    record = result.observed.get(stage)
    assert record
    return (
        old is None
        or result.stages[stage].verdict in _REPLACING
        or old != result.baseline.get(stage)
        or (old.fingerprint, old.expected) != (record.fingerprint, record.expected)
        or bool(provenance_differences(old.provenance, record.provenance))
        or old.sample_count < STAGES[stage].samples(result.cell.case)
    )


def _mark(result: CellResult, stages: list[Stage]) -> None:
    """A stage that is the baseline now is `new`; what differed from the old one stays as remarks."""
    result.stored = stages
    for stage in stages:
        outcome = result.stages[stage]
        outcome.stale = False
        if outcome.verdict in _REPLACING:
            outcome.verdict, outcome.reason = Verdict.NEW, RECORDED
    result.findings = [
        replace(finding, verdict=None) if finding.stage in stages else finding
        for finding in result.findings
        if not (finding.stage in stages and finding.verdict is Verdict.NEW)
    ]
