"""`record --resume`: which cells still need recording, given the evidence and an earlier results file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness.errors import UsageError
from harness.evidence.store import EvidenceStore
from harness.model.cell import Cell
from harness.model.records import Evidence
from harness.model.results import CellResult
from harness.model.verdicts import ENDING_STAGES, Stage
from harness.pipeline.job import Job
from harness.pipeline.keep import as_own, keep, storable
from harness.pipeline.machine import Machine
from harness.pipeline.results_file import read_results
from harness.pipeline.staleness import Probe, driver_change, stale_stages
from harness.project.load import Project
from harness.stages.inputs import fingerprint
from harness.stages.registry import STAGES, stages_of
from harness.text import count

Reaches = Callable[[Stage], bool]


def earlier_results(path: Path | None) -> list[CellResult]:
    """The cells that got anywhere in the run that wrote this file, if one did."""
    if path is None or not path.is_file() or not path.stat().st_size:
        return []
    results = read_results(path)
    # Going on from a check would store what it found changed, with nobody having accepted that.
    if not results.policy.records_afresh:
        raise UsageError(
            f"{path} holds the results of {results.command}, and --resume goes on only from those of record",
            "name another file, or leave out --resume",
        )
    return [result for result in results.cells if result.observed.records()]


def catch_up(project: Project, earlier: Sequence[CellResult]) -> list[CellResult]:
    """Store the earlier results that this checkout lacks, as a fresh clone does. Gives those of today's inputs."""
    store, current = EvidenceStore(project.root), []
    for result in earlier:
        try:
            own = as_own(project, result)
        except UsageError:
            continue
        current.append(result)
        # Evidence that was recorded in full since then is newer.
        stored = store.read(own.cell.key, unmerged_ok=True)
        is_untouched = stored.records() == own.baseline.records()
        if is_untouched or not _is_done(project, own.cell, stored, lambda _: True, probe=list):
            keep(store, [own], facts_must_hold=False)
    return current


def unfinished_cells(project: Project, cells: Sequence[Cell], reaches: Reaches, probe: Probe) -> set[str]:
    store = EvidenceStore(project.root)
    return {
        cell.key
        for cell in cells
        if not _is_done(project, cell, store.read(cell.key, unmerged_ok=True), reaches, probe)
    }


def _is_done(project: Project, cell: Cell, evidence: Evidence, reaches: Reaches, probe: Probe) -> bool:
    return _is_whole(cell, evidence, reaches, probe) and not stale_stages(project, cell, evidence)


def unfinished_jobs(jobs: Sequence[Job], earlier: Sequence[CellResult], machine: Machine) -> list[Job]:
    """Those of a bundle for which neither the baseline nor an earlier result is whole and current."""
    seen = {result.cell.key: storable(result) for result in earlier}

    def is_done(job: Job, evidence: Evidence) -> bool:
        whole = _is_whole(job.cell, evidence, machine.options.reaches, lambda: machine.probed)
        return whole and _fits(job, evidence)

    return [job for job in jobs if not (is_done(job, job.baseline) or is_done(job, seen.get(job.cell.key, Evidence())))]


def still_current(jobs: Sequence[Job], earlier: Sequence[CellResult]) -> list[CellResult]:
    """Without the results that the bundle has with other inputs, for which `accept` would refuse the whole file."""
    by_key = {job.cell.key: job for job in jobs}
    return [each for each in earlier if each.cell.key not in by_key or _fits(by_key[each.cell.key], each.observed)]


def _fits(job: Job, evidence: Evidence) -> bool:
    records = evidence.records().items()
    return all(
        stage in job.inputs and record.fingerprint == fingerprint(job.inputs[stage]) for stage, record in records
    )


def _is_whole(cell: Cell, evidence: Evidence, reaches: Reaches, probe: Probe) -> bool:
    """Every stage was observed, with all its samples, and under the driver that is here."""
    for stage in filter(reaches, stages_of(cell.case)):
        record = evidence.get(stage)
        if record is None or record.provenance.imported or record.sample_count < STAGES[stage].samples(cell.case):
            return False
        if driver_change(record, probe):
            return False
        if record.expected and stage in ENDING_STAGES:
            break
    return True


def resume_notes(passed_over: int) -> list[str]:
    return [f"--resume skipped {count(passed_over, 'cell')} that had been recorded in full"] if passed_over else []
