"""Checking a project's cells on this machine, and the half of that which needs no GPU: from cells to jobs."""

import os
from collections.abc import Collection, Sequence
from functools import partial

from harness.errors import HarnessError, NotApplicable, Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.files import STATE_FOLDER, state_folder
from harness.machine.toolkits.toolkit import Toolkit
from harness.model.cell import Cell, Target
from harness.model.records import Evidence
from harness.model.results import CellResult, Results, policy_of
from harness.model.scope import unmet_capability
from harness.model.settings import Case
from harness.model.verdicts import RUN_STAGES, Stage
from harness.pipeline.against import paired_jobs
from harness.pipeline.execute import execute
from harness.pipeline.injection import Injector
from harness.pipeline.job import Job, Workspace, missed_by
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.old_driver import warn_of_old_driver
from harness.pipeline.result_writer import ResultWriter
from harness.pipeline.resume import resume_notes, unfinished_cells
from harness.pipeline.staleness import Probe, outdated_stages, project_notes
from harness.progress import Progress
from harness.project.axes import targets_of, undeclared_target
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.stages.building.batch import Toolkits, build_cells
from harness.stages.building.builders import builder_for
from harness.stages.building.stage import Built
from harness.stages.inputs import build_inputs, data_files
from harness.stages.registry import STAGES, stage_inputs, stages_of


def check_project(
    project: Project,
    selection: Selection,
    options: Options,
    progress: Progress,
    keeper: ResultWriter | None = None,
    *,
    resume: bool = False,
) -> Results:
    cells, keeper = plan(project, selection), keeper or ResultWriter(options.command, progress)
    notes = project_notes(project)
    with open_machine(options, progress) as machine:
        due = due_cells(project, cells, machine, lambda: machine.probed, resume=resume)
        jobs = plan_jobs(project, selection, cells, machine, due)
        if any(job.cell.case.gpu for job in jobs) and options.reaches(Stage.TRACE) and machine.gpus:
            state_folder(project.root)
        site = Workspace(
            root=project.root, limits=project.settings.limits, reports=project.root / STATE_FOLDER / "profiles"
        )
        keeper.begin([job.cell for job in jobs])
        checked = execute(jobs, site, machine, keeper.take)
    notes += resume_notes(len(cells) - len(checked) if resume else 0)
    return Results(command=options.command, cells=checked, notes=notes + machine.notes + undeclared_gpu_notes(checked))


def due_cells(
    project: Project, cells: Sequence[Cell], machine: Machine, probe: Probe, *, resume: bool
) -> set[str] | None:
    """The keys of the cells to check, for a command that passes over the others."""
    if resume:
        return unfinished_cells(project, cells, machine.options.reaches, probe)
    return set(outdated_stages(project, cells, probe)) if policy_of(machine.options.command).only_outdated else None


def plan_jobs(
    project: Project,
    selection: Selection,
    cells: Sequence[Cell],
    machine: Machine,
    due: Collection[str] | None,
    *,
    elsewhere: bool = False,
) -> list[Job]:
    """Fit the selected `cells` to the command's purpose and the GPUs at hand, here or elsewhere, and build them."""
    if due is not None:
        cells = [cell for cell in cells if cell.key in due]
    elif not selection.targets and (undeclared := _undeclared_targets(project, cells, machine)):
        cells = plan(project, selection, undeclared)
    warn_of_old_driver(cells, selection, machine)
    return jobs_for(project, cells, machine, required=bool(selection.targets), elsewhere=elsewhere)


def jobs_for(
    project: Project, cells: Sequence[Cell], machine: Machine, *, required: bool, elsewhere: bool
) -> list[Job]:
    """With their baselines, which are stored ones or another revision's."""
    build = partial(prepare, machine=machine, required=required, elsewhere=elsewhere)
    return paired_jobs(project, cells, machine, build) if machine.options.against else build(project, cells)


def undeclared_gpu_notes(cells: Sequence[CellResult]) -> list[str]:
    runs = (result.observed.run for result in cells if result.claims_only and not result.against)
    gpus = {(gpu.product, gpu.arch) for run in runs if run and (gpu := run.provenance.gpu)}
    return [
        f'to keep baselines for this GPU, declare it: [target.NAME] with arch = "{arch}" and gpu = "{product}"'
        for product, arch in sorted(gpus)
    ]


def _undeclared_targets(project: Project, cells: Sequence[Cell], machine: Machine) -> list[Target]:
    """The GPU that is present, where no target of the project is."""
    if not machine.options.reaches(Stage.RUN) or not any(cell.case.gpu and cell.case.runs for cell in cells):
        return []
    if any(targets_of(gpu.product, gpu.arch, project.targets) for gpu in machine.gpus):
        return []
    return [undeclared_target(gpu.product, gpu.arch) for gpu in machine.gpus[:1]]


def prepare(
    project: Project, cells: Sequence[Cell], machine: Machine, *, required: bool, elsewhere: bool = False
) -> list[Job]:
    """All that could be a usage error is read before the first slow step."""
    store = EvidenceStore(project.root)
    cases = {cell.case.name: cell.case for cell in cells}
    data = {name: _checked_files(project, case) for name, case in cases.items()}
    jobs = [
        Job(
            cell=cell,
            baseline=Evidence() if machine.options.against else _baseline(store, cell, machine),
            data=data[cell.case.name],
            required=required,
        )
        for cell in cells
    ]
    for job in jobs:
        _rule_out(job, machine)
    compiled = {name for name, case in cases.items() if Stage.BUILD in stages_of(case)}
    used = _build(project, [job for job in jobs if job.cell.case.name in compiled and not job.missed], machine)
    toolkits = Toolkits(project.root, machine.runner_for, machine.progress)
    injector = Injector(project, machine, elsewhere=elsewhere)
    for job in jobs:
        cell = job.cell
        if build := job.built.build:
            if job.program and cell.case.runs:
                injector.equip(job, used[cell.key])
            job.inputs = stage_inputs(project.root, cell, build.inputs, job.data)
        elif cell.case.name not in compiled:
            lends = cell.toolkit and not job.missed and machine.options.reaches(Stage.RUN)
            injector.equip(job, _lend_toolkit(job, toolkits) if lends else None)
            given = build_inputs(project.root, cell, ()) if cell.toolkit else None
            job.inputs = stage_inputs(project.root, cell, given, job.data)
    return jobs


def _lend_toolkit(job: Job, toolkits: Toolkits) -> Toolkit | None:
    """A command that names toolkits runs with each as the machine's CUDA."""
    try:
        toolkit = toolkits.for_cell(job.cell).toolkit
    except HarnessError as error:
        job.missed = {stage: missed_by(error) for stage in stages_of(job.cell.case)}
        return None
    _use_toolkit(job, toolkit)
    job.toolkit_env = toolkit.as_the_machines(job.cell.case.env.get("PATH") or os.environ.get("PATH", os.defpath))
    return toolkit


def _baseline(store: EvidenceStore, cell: Cell, machine: Machine) -> Evidence:
    if cell.target and not cell.target.declared:
        return Evidence()
    policy = policy_of(machine.options.command)
    return store.read(cell.key, unmerged_ok=policy.stores and not policy.only_outdated)


def _checked_files(project: Project, case: Case) -> list[str]:
    for name in (*builder_for(case).required_files(), *([case.stdin] if case.stdin else [])):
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
        if job.cell.toolkit:
            job.runner = machine.runner_for(job.cell).name
    except (NotApplicable, Unavailable) as error:
        job.missed = {stage: missed_by(error) for stage in stages_of(case)}


def _build(project: Project, jobs: Sequence[Job], machine: Machine) -> dict[str, Toolkit]:
    """Gives the toolkit of each cell that was built."""
    if not jobs:
        return {}
    options = machine.options
    # What is to become a baseline is read afresh.
    verified = () if policy_of(options.command).stores else jobs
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
        baselines={job.cell.key: job.baseline.inspect for job in verified if job.baseline.inspect},
    )
    for job in jobs:
        outcome = outcomes[job.cell.key]
        if isinstance(outcome, HarnessError):
            job.missed = {stage: missed_by(outcome) for stage in stages_of(job.cell.case)}
        else:
            _take(job, outcome)
    return {key: outcome.toolkit for key, outcome in outcomes.items() if isinstance(outcome, Built)}


def _take(job: Job, built: Built) -> None:
    for stage in stages_of(job.cell.case):
        try:
            if stage not in RUN_STAGES:
                setattr(job.built, stage, STAGES[stage].observe(built, job.built))
        except HarnessError as error:
            job.missed[stage] = missed_by(error)
    if built.program:
        job.program, job.companions = str(built.program), built.companions
    _use_toolkit(job, built.toolkit)


def _use_toolkit(job: Job, toolkit: Toolkit) -> None:
    job.image = toolkit.image
    job.mounts = [str(mount.path) for mount in toolkit.mounts]
    job.library_path = [str(folder) for folder in toolkit.runtime_dirs]
