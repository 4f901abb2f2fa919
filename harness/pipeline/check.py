"""Checking a project's cells on this machine."""

from collections.abc import Callable, Collection, Sequence

from harness.locations import STATE_FOLDER, state_folder
from harness.model.cell import Cell, Target
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage
from harness.pipeline.execute import execute
from harness.pipeline.job import Job
from harness.pipeline.launching import Site
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.prepare import prepare
from harness.pipeline.staleness import outdated_stages, project_notes
from harness.progress import Progress
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.project.targets import targets_of, undeclared_target


def check_project(project: Project, selection: Selection, options: Options, progress: Progress) -> Results:
    cells = plan(project, selection)
    notes = project_notes(project)
    with open_machine(options, progress) as machine:
        jobs = plan_jobs(
            project, selection, cells, machine, lambda: outdated_stages(project, cells, lambda: machine.probed)
        )
        if any(job.cell.case.profile is not None for job in jobs) and options.reaches(Stage.PROFILE) and machine.gpus:
            state_folder(project.root)
        site = Site(root=project.root, limits=project.settings.limits, reports=project.root / STATE_FOLDER / "profiles")
        checked = execute(jobs, site, machine)
    return Results(command=options.command, cells=checked, notes=notes + undeclared_gpu_notes(checked))


def plan_jobs(
    project: Project,
    selection: Selection,
    cells: Sequence[Cell],
    machine: Machine,
    outdated: Callable[[], Collection[str]],
) -> list[Job]:
    """Fit the selected `cells` to the command's purpose and the GPUs at hand, here or elsewhere, and build them."""
    if machine.options.purpose.only_outdated:
        keys = outdated()
        cells = [cell for cell in cells if cell.key in keys]
    elif not selection.targets and (undeclared := _undeclared_targets(project, cells, machine)):
        cells = plan(project, selection, undeclared)
    return prepare(project, cells, machine, required=bool(selection.targets))


def undeclared_gpu_notes(cells: Sequence[CellResult]) -> list[str]:
    runs = (result.observed.run for result in cells if result.claims_only)
    gpus = {(gpu.product, gpu.arch) for run in runs if run and (gpu := run.provenance.gpu)}
    return [
        f'to keep baselines for this GPU, declare it: [target.NAME] with arch = "{arch}" and gpu = "{product}"'
        for product, arch in sorted(gpus)
    ]


def _undeclared_targets(project: Project, cells: Sequence[Cell], machine: Machine) -> list[Target]:
    """The GPU that is present, where no target of the project is."""
    if not machine.options.reaches(Stage.RUN) or not any(cell.case.gpu for cell in cells):
        return []
    if any(targets_of(gpu.product, gpu.arch, project.targets) for gpu in machine.gpus):
        return []
    return [undeclared_target(gpu.product, gpu.arch) for gpu in machine.gpus[:1]]
