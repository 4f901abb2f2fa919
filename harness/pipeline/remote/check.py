"""Checking a project's cells on another machine: build here, run there, and account for every cell."""

from collections.abc import Callable, Sequence
from contextlib import closing

from harness.errors import Unavailable, UsageError
from harness.evidence.store import EvidenceStore
from harness.judge.verdict import missed_by
from harness.machine.gpu.device import Gpu
from harness.model.cell import Cell
from harness.model.results import CellResult
from harness.model.verdicts import RUN_STAGES, Stage
from harness.pipeline.check import ThisMachine
from harness.pipeline.job import Job
from harness.pipeline.machine import Machine, Options
from harness.pipeline.remote.jobs import Remote, RemoteJobs
from harness.pipeline.remote.messages import Request
from harness.pipeline.remote.slurm import Slurm
from harness.pipeline.remote.ssh import Ssh
from harness.progress import Progress
from harness.project.load import Project
from harness.stages.registry import stages_of


def find_remote(address: str, progress: Progress) -> Remote:
    if address == "slurm":
        return Slurm(progress)
    if address.startswith("ssh://"):
        return Ssh(address, progress)
    raise UsageError(f"--on cannot reach {address!r}", "write ssh://[USER@]HOST[:PORT] or slurm")


class OtherMachine(ThisMachine):
    """The machine's options are for the builds here, and `request` is for the runs there."""

    def __init__(self, remote: Remote, request: Request, project: Project, machine: Machine) -> None:
        super().__init__(project, machine)
        self._remote, self._request = machine.resources.enter_context(closing(remote)), request
        self._fault = self._open() if machine.options.reaches(Stage.RUN) else None
        # This machine's own GPUs have no say.
        machine.probed, machine.runs_elsewhere = list(remote.gpus), True

    def _open(self) -> Unavailable | None:
        """Before the builds, so that a password is asked for at once. They are worth judging even if this fails."""
        try:
            self._remote.open()
        except Unavailable as fault:
            self.machine.progress.note(f"nothing can run: {str(fault).splitlines()[0]}")
            return fault
        return None

    def probe(self) -> Sequence[Gpu]:
        return []

    def due(self, cells: Sequence[Cell], *, resume: bool) -> set[str] | None:
        if (due := super().due(cells, resume=resume)) is None:
            return None
        others = [cell for cell in cells if cell.key not in due]
        self._request.if_driver_differs = _recorded_on_a_gpu(self.project, others, self.machine.options)
        return due | self._request.if_driver_differs

    def run(self, jobs: Sequence[Job], on_result: Callable[[CellResult], None]) -> list[CellResult]:
        """Jobs that were not sent or not answered have nothing left to run, and their builds are judged here."""
        sent = self._send([job for job in jobs if job.can_run(self.machine.options)], on_result)
        jobs = [job for job in jobs if job.cell.key not in sent.up_to_date]
        rest = [job for job in jobs if job.cell.key not in sent.results]
        for job in rest:
            if error := sent.given_up.get(job.cell.key):
                first = Stage.INSPECT if job.cell.case.inspects_loaded_code else Stage.RUN
                runs = (stage for stage in stages_of(job.cell.case) if stage in (first, *RUN_STAGES))
                job.missed |= dict.fromkeys(filter(self.machine.options.reaches, runs), missed_by(error))
        results = sent.results | {result.cell.key: result for result in super().run(rest, on_result)}
        return [results[job.cell.key] for job in jobs]

    def _send(self, jobs: Sequence[Job], on_result: Callable[[CellResult], None]) -> RemoteJobs:
        name, progress = self._remote.name, self.machine.progress
        with progress.task(f"checking on {name}", len(jobs)) as advance:
            sent = RemoteJobs(self.project, jobs, self._request, progress, advance, on_result)
            try:
                if jobs and not self._fault:
                    self._remote.deliver(sent, self.machine.work)
            except Unavailable as fault:
                sent.give_up(jobs, fault)
            except OSError as error:
                cause = f"the exchange with {name} broke off: {error}"
                sent.give_up(jobs, Unavailable(cause, "fix that and run it again"))
            sent.give_up(jobs, self._fault or Unavailable(f"{name} gave no answer for this cell"))
        return sent


def _recorded_on_a_gpu(project: Project, cells: Sequence[Cell], options: Options) -> frozenset[str]:
    """Another driver would outdate these, which only the far end can judge."""
    store = EvidenceStore(project.root)
    return frozenset(
        cell.key
        for cell in (cells if options.reaches(Stage.RUN) else ())
        if any(record.provenance.gpu for record in store.read(cell.key, unmerged_ok=True).records().values())
    )
