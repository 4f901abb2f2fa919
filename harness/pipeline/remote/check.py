"""Checking a project's cells on another machine: build here, run there, and account for every cell."""

from collections.abc import Sequence
from contextlib import closing

from harness.errors import HarnessError, Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.cell import Observation, ends_the_cell
from harness.model.cell import Cell
from harness.model.results import CellResult, Results
from harness.model.verdicts import RUN_STAGES, Stage
from harness.pipeline.check import due_cells, plan_jobs, undeclared_gpu_notes
from harness.pipeline.execute import execute
from harness.pipeline.job import Job, Workspace, missed_by
from harness.pipeline.machine import Machine, Options, open_machine
from harness.pipeline.remote.jobs import Remote, RemoteJobs
from harness.pipeline.remote.messages import Request
from harness.pipeline.remote.slurm import Slurm
from harness.pipeline.remote.ssh import Ssh
from harness.pipeline.result_writer import ResultWriter
from harness.pipeline.resume import resume_notes
from harness.pipeline.staleness import project_notes
from harness.progress import Progress
from harness.project.load import Project
from harness.project.selection import Selection, plan
from harness.stages.registry import stages_of


def find_remote(address: str, progress: Progress) -> Remote:
    if address == "slurm":
        return Slurm(progress)
    if address.startswith("ssh://"):
        return Ssh(address, progress)
    raise UsageError(f"--on cannot reach {address!r}", "write ssh://[USER@]HOST[:PORT] or slurm")


def check_remotely(
    remote: Remote,
    project: Project,
    selection: Selection,
    options: Options,
    request: Request,
    progress: Progress,
    keeper: ResultWriter,
    *,
    resume: bool,
) -> Results:
    """`options` are for the builds here, and `request` for the runs there."""
    cells = plan(project, selection)
    with open_machine(options, progress) as machine, closing(remote):
        fault = _open(remote, progress) if options.reaches(Stage.RUN) else None
        # This machine's own GPUs have no say.
        machine.probed = list(remote.gpus)
        if (due := due_cells(project, cells, machine, probe=list, resume=resume)) is not None:
            request.if_driver_differs = _recorded_on_a_gpu(
                project, [cell for cell in cells if cell.key not in due], options
            )
            due |= request.if_driver_differs
        jobs = plan_jobs(project, selection, cells, machine, due, elsewhere=True)
        keeper.begin([job.cell for job in jobs])
        runnable = [job for job in jobs if _can_run(job, options)]
        with progress.task(f"checking on {remote.name}", len(runnable)) as advance:
            shipment = RemoteJobs(project, runnable, request, progress, advance, keeper.take)
            if runnable:
                fault = fault or _deliver(remote, shipment, machine)
                shipment.give_up(runnable, fault or Unavailable(f"{remote.name} gave no answer for this cell"))
        checked = _account_for(jobs, shipment, machine, keeper)
    notes = project_notes(project) + resume_notes(len(cells) - len(checked) if resume else 0)
    return Results(command=options.command, cells=checked, notes=notes + machine.notes + undeclared_gpu_notes(checked))


def _open(remote: Remote, progress: Progress) -> Unavailable | None:
    """Before the builds, so that a password is asked for at once. They are worth judging even if this fails."""
    try:
        remote.open()
    except Unavailable as fault:
        progress.note(f"nothing can run: {str(fault).splitlines()[0]}")
        return fault
    return None


def _deliver(remote: Remote, shipment: RemoteJobs, machine: Machine) -> Unavailable | None:
    try:
        remote.deliver(shipment, machine.work)
    except Unavailable as fault:
        return fault
    except OSError as error:
        return Unavailable(f"the exchange with {remote.name} broke off: {error}", "fix that and run it again")
    return None


def _recorded_on_a_gpu(project: Project, cells: Sequence[Cell], options: Options) -> frozenset[str]:
    """Another driver would outdate these, which only the far end can judge."""
    store = EvidenceStore(project.root)
    return frozenset(
        cell.key
        for cell in (cells if options.reaches(Stage.RUN) else ())
        if any(record.provenance.gpu for record in store.read(cell.key, unmerged_ok=True).records().values())
    )


def _can_run(job: Job, options: Options) -> bool:
    if not options.reaches(Stage.RUN) or Stage.RUN in job.missed or not job.cell.case.runs:
        return False
    seen = Observation(cell=job.cell, baseline=job.baseline, fingerprints={}, observed=job.built)
    return not (job.built.build and ends_the_cell(seen, Stage.BUILD))


def _account_for(jobs: Sequence[Job], shipment: RemoteJobs, machine: Machine, keeper: ResultWriter) -> list[CellResult]:
    """Jobs that were not sent or not answered have nothing left to run, and their builds are judged here."""
    jobs = [job for job in jobs if job.cell.key not in shipment.up_to_date]
    rest = [job for job in jobs if job.cell.key not in shipment.results]
    for job in rest:
        if error := shipment.given_up.get(job.cell.key):
            _miss_the_runs(job, error, machine.options)
    project = shipment.project
    site = Workspace(root=project.root, limits=project.settings.limits, reports=machine.work)
    results = shipment.results | {result.cell.key: result for result in execute(rest, site, machine, keeper.take)}
    return [results[job.cell.key] for job in jobs]


def _miss_the_runs(job: Job, error: HarnessError, options: Options) -> None:
    stages = (stage for stage in stages_of(job.cell.case) if stage in RUN_STAGES and options.reaches(stage))
    job.missed |= {stage: missed_by(error) for stage in stages}
