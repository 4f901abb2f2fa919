"""A check of a project, step by step."""

from collections.abc import Callable, Sequence

from harness.errors import Unavailable
from harness.files import STATE_FOLDER, state_folder
from harness.machine.gpu.device import Gpu
from harness.model.cell import Cell, Target
from harness.model.results import CellResult, Results
from harness.model.verdicts import Stage
from harness.pipeline.against import jobs_for
from harness.pipeline.execute import execute
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.old_driver import warn_of_old_driver
from harness.pipeline.result_writer import ResultWriter
from harness.pipeline.resume import resume_notes, unfinished_cells
from harness.pipeline.source_lines import SourceLines
from harness.pipeline.staleness import outdated_stages, project_notes, refuse_to_overwrite
from harness.progress import Progress
from harness.project.axes import targets_of, undeclared_target
from harness.project.load import Project
from harness.project.selection import Selection, plan

AfterBuilding = Callable[[Project, Machine, Sequence[Job]], None]


class ThisMachine:
    """Where a check's programs run. A subclass runs them on another machine."""

    def __init__(self, project: Project, machine: Machine) -> None:
        self.project, self.machine = project, machine

    def due(self, cells: Sequence[Cell], *, resume: bool) -> set[str] | None:
        """The keys of the cells to check, for a command that passes over the others."""
        options = self.machine.options
        if resume:
            return unfinished_cells(self.project, cells, options.reaches, self.probe)
        return set(outdated_stages(self.project, cells, self.probe)) if options.policy.only_outdated else None

    def probe(self) -> Sequence[Gpu] | Unavailable:
        """The GPUs whose drivers would outdate evidence."""
        return self.machine.probed

    def run(self, jobs: Sequence[Job], on_result: Callable[[CellResult], None]) -> list[CellResult]:
        root, machine = self.project.root, self.machine
        if any(job.cell.case.gpu for job in jobs) and machine.options.reaches(Stage.TRACE) and machine.gpus:
            state_folder(root)
        workspace = Workspace(root=root, limits=self.project.settings.limits, reports=root / STATE_FOLDER / "profiles")
        return execute(jobs, workspace, machine, on_result)


def check_project(
    project: Project,
    selection: Selection,
    options: Options,
    progress: Progress,
    writer: ResultWriter | None = None,
    *,
    resume: bool = False,
    where: Callable[[Project, Machine], ThisMachine] = ThisMachine,
    after_building: AfterBuilding | None = None,
) -> Results:
    """A whole check. Running a job observes its stages and judges them, and `writer` keeps each result as it comes."""
    writer = writer or ResultWriter(options, progress)
    selected = plan(project, selection)
    with open_machine(options, progress) as machine:
        host = where(project, machine)
        cells = _cells_to_check(selected, selection, host, resume)
        warn_of_old_driver(cells, selection, machine)
        jobs = jobs_for(project, cells, selection, machine)
        if options.policy.records_afresh and not options.force:
            refuse_to_overwrite(project, cells)
        # Before anything is stored: once its new name has evidence, a renamed case looks deleted.
        notes = project_notes(project, any_stale=any(map(_has_new_inputs, jobs)))
        if after_building:
            after_building(project, machine, jobs)
        writer.begin([job.cell for job in jobs])
        lines = SourceLines(project.root, machine)
        checked = host.run(jobs, lambda result: writer.take(lines.add_to(result)))
    notes += resume_notes(len(selected) - len(checked) if resume else 0) + machine.notes + undeclared_gpu_notes(checked)
    return Results(command=options.command, cells=checked, notes=notes)


def _cells_to_check(selected: Sequence[Cell], selection: Selection, host: ThisMachine, resume: bool) -> Sequence[Cell]:
    if (due := host.due(selected, resume=resume)) is not None:
        return [cell for cell in selected if cell.key in due]
    if not selection.targets and (undeclared := _undeclared_targets(host.project, selected, host.machine)):
        return plan(host.project, selection, undeclared)
    return selected


def undeclared_gpu_notes(cells: Sequence[CellResult]) -> list[str]:
    runs = (result.observed.run for result in cells if result.baseline.unfit and not result.baseline.revision)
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


def _has_new_inputs(job: Job) -> bool:
    return any(job.inputs.get(stage, old.inputs) != old.inputs for stage, old in job.baseline.records().items())
