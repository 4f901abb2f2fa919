"""The two ends of a bundle's journey: packing a project's cells, and checking them on the far machine."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness.judge.cell import Observation, judge_cell
from harness.model.records import Evidence
from harness.model.results import PACK, CellResult, Results
from harness.pipeline.check import undeclared_gpu_notes
from harness.pipeline.execute import execute
from harness.pipeline.job import Job
from harness.pipeline.launching import Site
from harness.pipeline.machine import Options, open_machine
from harness.pipeline.prepare import prepare
from harness.pipeline.remote.bundle import Manifest, open_bundle, write_bundle
from harness.progress import Progress
from harness.project.load import Project
from harness.project.selection import Selection, narrow, plan


def pack(
    project: Project, selection: Selection, options: Options, progress: Progress, path: Path
) -> tuple[Manifest, Results]:
    """The results say how the builds went; baselines are judged where the bundle runs."""
    cells = plan(project, selection)
    with open_machine(options, progress) as machine:
        jobs = prepare(project, cells, machine, required=bool(selection.targets))
        manifest = write_bundle(path, jobs, project.root, project.settings.limits)
    return manifest, Results(command=PACK, cells=[_build_result(job) for job in jobs])


def _build_result(job: Job) -> CellResult:
    built = job.built
    result = judge_cell(Observation(cell=job.cell, baseline=built, fingerprints={}, observed=built, missed=job.missed))
    findings = [finding for finding in result.findings if finding.message != result.cause]
    return replace(result, runner=job.runner, baseline=Evidence(), findings=findings, cause="", unchecked=[], claims=[])


def check_bundle(path: Path, selection: Selection, options: Options, progress: Progress, reports: Path) -> Results:
    with open_machine(options, progress) as machine:
        manifest = open_bundle(path, machine.work / "bundle")
        jobs = _selected(manifest.jobs, selection)
        site = Site(root=Path(manifest.root), limits=manifest.limits, reports=reports, is_bundle=True)
        cells = execute(jobs, site, machine)
    return Results(command=options.command, cells=cells, notes=undeclared_gpu_notes(cells))


def _selected(jobs: Sequence[Job], selection: Selection) -> list[Job]:
    keys = {cell.key for cell in narrow([job.cell for job in jobs], selection)}
    return [replace(job, required=job.required or bool(selection.targets)) for job in jobs if job.cell.key in keys]
