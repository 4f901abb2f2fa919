"""Checking a project's cells on another machine: build here, run there, and account for every cell."""

from collections.abc import Sequence
from contextlib import closing

from harness.errors import HarnessError, Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.cell import GPU_STAGES, Observation, ends_the_cell
from harness.judge.results import CellResult, Results
from harness.pipeline.check import project_notes, stranger_notes, undeclared_targets
from harness.pipeline.execute import execute
from harness.pipeline.job import Job, missed_by
from harness.pipeline.launching import Site
from harness.pipeline.machine import Machine, open_machine
from harness.pipeline.options import Options
from harness.pipeline.prepare import prepare
from harness.pipeline.staleness import outdated_stages
from harness.plan.cell import Cell
from harness.plan.selection import Selection, plan
from harness.progress import Progress
from harness.project.load import Project
from harness.remote.far import Far
from harness.remote.messages import Request
from harness.remote.shipment import Shipment
from harness.remote.slurm import Slurm
from harness.remote.ssh import Ssh
from harness.verdicts import Stage


def find_far(address: str, progress: Progress) -> Far:
    if address == "slurm":
        return Slurm(progress)
    if address.startswith("ssh://"):
        return Ssh(address, progress)
    raise UsageError(f"--on cannot reach {address!r}", "write ssh://[USER@]HOST[:PORT] or slurm")


def check_far(
    far: Far, project: Project, selection: Selection, options: Options, request: Request, progress: Progress
) -> Results:
    """`options` are for the builds here, and `request` for the runs there."""
    cells = plan(project, selection)
    with open_machine(options, progress) as machine, closing(far):
        fault = _open(far, progress) if options.reaches(Stage.RUN) else None
        # This machine's own GPUs have no say.
        machine.probed = list(far.gpus)
        if options.command == "regenerate":
            cells, request.if_driver_differs = _maybe_outdated(project, cells, options)
        elif not selection.targets and (strangers := undeclared_targets(project, cells, machine)):
            cells = plan(project, selection, strangers)
        jobs = prepare(project, cells, machine, required=bool(selection.targets))
        runnable = [job for job in jobs if _can_run(job, options)]
        with progress.task(f"checking on {far.name}", len(runnable)) as advance:
            shipment = Shipment(project, runnable, request, progress, advance)
            if runnable:
                fault = fault or _deliver(far, shipment, machine)
                shipment.give_up(runnable, fault or Unavailable(f"{far.name} gave no answer for this cell"))
        checked = _account_for(jobs, shipment, machine)
    return Results(command=options.command, cells=checked, notes=project_notes(project) + stranger_notes(checked))


def _open(far: Far, progress: Progress) -> Unavailable | None:
    """Before the builds, so that a password is asked for at once. They are worth judging even if this fails."""
    try:
        far.open()
    except Unavailable as fault:
        progress.note(f"nothing can run: {str(fault).splitlines()[0]}")
        return fault
    return None


def _deliver(far: Far, shipment: Shipment, machine: Machine) -> Unavailable | None:
    try:
        far.deliver(shipment, machine.work)
    except Unavailable as fault:
        return fault
    except OSError as error:
        return Unavailable(f"the exchange with {far.name} broke off: {error}", "mend that and run it again")
    return None


def _maybe_outdated(project: Project, cells: Sequence[Cell], options: Options) -> tuple[list[Cell], frozenset[str]]:
    """The cells to build, and those of them that only another driver would outdate, which the far end must judge."""
    edited = outdated_stages(project, cells, probe=list)
    store = EvidenceStore(project.root)
    in_doubt = frozenset(
        cell.key
        for cell in cells
        if options.reaches(Stage.RUN)
        and cell.key not in edited
        and any(record.provenance.gpu for record in store.read(cell.key).records().values())
    )
    return [cell for cell in cells if cell.key in edited or cell.key in in_doubt], in_doubt


def _can_run(job: Job, options: Options) -> bool:
    if not options.reaches(Stage.RUN) or Stage.RUN in job.missed:
        return False
    seen = Observation(cell=job.cell, baseline=job.baseline, fingerprints={}, observed=job.built)
    return not (job.built.build and ends_the_cell(seen, Stage.BUILD))


def _account_for(jobs: Sequence[Job], shipment: Shipment, machine: Machine) -> list[CellResult]:
    """Jobs that were not sent or not answered have nothing left to run, and their builds are judged here."""
    jobs = [job for job in jobs if job.cell.key not in shipment.up_to_date]
    rest = [job for job in jobs if job.cell.key not in shipment.results]
    for job in rest:
        if error := shipment.given_up.get(job.cell.key):
            _miss_the_runs(job, error, machine.options)
    project = shipment.project
    site = Site(root=project.root, limits=project.settings.limits, reports=machine.work)
    results = shipment.results | {result.cell.key: result for result in execute(rest, site, machine)}
    return [results[job.cell.key] for job in jobs]


def _miss_the_runs(job: Job, error: HarnessError, options: Options) -> None:
    job.missed |= {stage: missed_by(error) for stage in GPU_STAGES if options.reaches(stage)}
