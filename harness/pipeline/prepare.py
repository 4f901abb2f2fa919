"""The half that needs no GPU: from cells to jobs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness.errors import HarnessError, NotApplicable, Unavailable, UsageError
from harness.evidence.records import Evidence
from harness.evidence.store import EvidenceStore
from harness.pipeline.job import Job, missed_by
from harness.pipeline.machine import Machine
from harness.plan.cell import Cell
from harness.plan.scope import unmet_capability
from harness.plan.selection import stages_of
from harness.project.load import Project
from harness.project.schema import Case
from harness.stages.inputs import data_files, stage_inputs
from harness.verdicts import Stage

if TYPE_CHECKING:
    from harness.stages.built import Built


def prepare(project: Project, cells: Sequence[Cell], machine: Machine, *, required: bool) -> list[Job]:
    """All that could be a usage error is read before the first slow step."""
    store = EvidenceStore(project.root)
    cases = {cell.case.name: cell.case for cell in cells}
    data = {name: _checked_files(project, case) for name, case in cases.items()}
    jobs = [
        Job(cell=cell, baseline=_baseline(store, cell), data=data[cell.case.name], required=required) for cell in cells
    ]
    for job in jobs:
        _rule_out(job, machine)
    _build(project, [job for job in jobs if job.cell.case.compiled and not job.missed], machine)
    for job in jobs:
        if (build := job.built.build) or not job.cell.case.compiled:
            job.inputs = stage_inputs(project.root, job.cell, build.inputs if build else None, job.data)
    return jobs


def _baseline(store: EvidenceStore, cell: Cell) -> Evidence:
    return Evidence() if cell.target and not cell.target.declared else store.read(cell.key)


def _checked_files(project: Project, case: Case) -> list[str]:
    for name in (*case.sources, *([case.stdin] if case.stdin else [])):
        if not (project.root / case.folder / name).is_file():
            raise UsageError(
                f"{case.file}: case {case.name}: there is no file {name}",
                "paths are relative to the file that names them",
            )
    return data_files(project.root, case)


def _rule_out(job: Job, machine: Machine) -> None:
    case, target = job.cell.case, job.cell.target
    try:
        # Code that needs a newer GPU often does not even compile for this one.
        if target and (need := unmet_capability(case.needs, target.arch)):
            raise NotApplicable(f"it needs {need}, and {target.name} is {target.arch}")
        if case.compiled:
            job.runner = machine.runner_for(job.cell).name
    except (NotApplicable, Unavailable) as error:
        job.missed = {stage: missed_by(error) for stage in stages_of(case)}


def _build(project: Project, jobs: Sequence[Job], machine: Machine) -> None:
    if not jobs:
        return
    from harness.stages.build import build_cells

    options = machine.options
    outcomes = build_cells(
        [job.cell for job in jobs],
        root=project.root,
        runner_for=machine.runner_for,
        work=machine.work,
        jobs=options.jobs,
        use_cache=options.use_cache,
        inspect=options.reaches(Stage.INSPECT),
        limits=project.settings.limits,
        progress=machine.progress,
    )
    for job in jobs:
        outcome = outcomes[job.cell.key]
        if isinstance(outcome, HarnessError):
            job.missed = {stage: missed_by(outcome) for stage in stages_of(job.cell.case)}
        else:
            _take(job, outcome)


def _take(job: Job, built: "Built") -> None:
    job.built.build = built.build
    if isinstance(built.inspect, HarnessError):
        job.missed[Stage.INSPECT] = missed_by(built.inspect)
    else:
        job.built.inspect = built.inspect
    job.program = str(built.program) if built.program else None
    if built.program and job.cell.case.build:
        job.companions = sorted(path.name for path in built.program.parent.iterdir() if path != built.program)
    job.image = built.toolkit.image
    job.mounts = [str(mount.path) for mount in built.toolkit.mounts]
    job.library_path = [str(folder) for folder in built.toolkit.runtime_dirs]
