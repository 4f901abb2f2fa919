"""`--on slurm`: batches of cells as jobs, which take their bundle from a shared folder and answer into it."""

import shutil
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness.errors import NotApplicable, Unavailable
from harness.files import state_folder
from harness.model.cell import Target
from harness.model.settings import SlurmSettings
from harness.pipeline.job import Job
from harness.pipeline.remote import slurm_queue
from harness.pipeline.remote.jobs import Remote, RemoteJobs, with_last_lines
from harness.pipeline.remote.messages import Done, Hello, frame, take_message
from harness.pipeline.remote.serve import ANSWERS, BUNDLE, REQUEST
from harness.pipeline.remote.slurm_queue import Status
from harness.progress import Progress
from harness.text import count

_UNSET = SlurmSettings()
# Sites limit how many jobs one user may queue.
_MOST_JOBS = 16
_READ_SECONDS = 0.25
_LONGEST_PAUSE = 30
_OUTAGE_SECONDS = 600
_ABANDONED_SECONDS = 24 * 3600
_HINTS = {
    "TIMEOUT": "raise slurm.minutes, or lower slurm.cells_per_job",
    "OUT_OF_MEMORY": "raise slurm.memory",
}


class Batch(Struct, frozen=True):
    jobs: Sequence[Job]
    settings: SlurmSettings
    attempt: int = 0

    @property
    def needs_gpu(self) -> bool:
        return any(job.cell.case.gpu for job in self.jobs)


def plan_batches(jobs: Sequence[Job], declared: Sequence[Target]) -> tuple[list[Batch], list[Job]]:
    """The batches, and the jobs whose target the cluster is taken not to have.

    Once one target has a slurm table, those with none are left out unless they were asked for by name.
    """
    selected = list(dict.fromkeys(job.cell.target for job in jobs if job.cell.target))
    # Cells that need no particular GPU still need somebody's partition and account.
    host = next((target for target in (*selected, *declared) if target.slurm != _UNSET), None)
    groups: dict[Target | None, list[Job]] = defaultdict(list)
    left_out = []
    for job in jobs:
        target = job.cell.target
        if target and target.slurm != _UNSET:
            groups[target].append(replace(job, required=job.required or _names_a_gpu(target.slurm)))
        elif not target or not job.cell.case.gpu:
            groups[host or next(iter(selected), None)].append(job)
        elif host and not job.required:
            left_out.append(job)
        else:
            groups[target].append(job)
    batches = [
        Batch(group[start : start + settings.cells_per_job], settings)
        for target, group in groups.items()
        for settings in [target.slurm if target else _UNSET]
        for start in range(0, len(group), settings.cells_per_job)
    ]
    return batches, left_out


def _names_a_gpu(settings: SlurmSettings) -> bool:
    """If the table says where the GPU is, a node without it is a fault and no mere skip."""
    return bool(settings.partition or settings.gres or settings.constraint)


@dataclass
class _Submitted:
    id: str
    batch: Batch
    bundle: Path
    folder: Path
    status: Status = field(default_factory=Status)
    read: int = 0
    started: bool = False

    @property
    def name(self) -> str:
        return f"Slurm job {self.id}"


class Slurm(Remote):
    name = "Slurm"

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._waiting: deque[tuple[Batch, Path]] = deque()
        self._submitted: dict[str, _Submitted] = {}
        self._folder: Path | None = None

    def open(self) -> None:
        slurm_queue.require_slurm()

    def deliver(self, remote_jobs: RemoteJobs, work: Path) -> None:
        batches, left_out = plan_batches(remote_jobs.jobs, remote_jobs.project.targets)
        remote_jobs.give_up(left_out, NotApplicable("its target has no slurm table, though other targets have one"))
        folder = self._folder = _shared_folder(remote_jobs.project.root)
        # All are packed now and kept for retries, since the checkout may be edited while jobs wait.
        for number, batch in enumerate(batches):
            bundle = folder / f"{number}.bundle"
            remote_jobs.pack(batch.jobs, bundle)
            self._waiting.append((batch, bundle))
        began = heard = next_look = time.monotonic()
        while self._waiting or self._submitted:
            while self._waiting and len(self._submitted) < _MOST_JOBS:
                self._submit(*self._waiting.popleft(), remote_jobs)
            time.sleep(_READ_SECONDS)
            for job in list(self._submitted.values()):
                self._read(job, remote_jobs)
            if self._submitted and (now := time.monotonic()) >= next_look:
                # The controller serves everyone, so a long wait asks it seldom.
                next_look = now + min(1 + (now - began) / 10, _LONGEST_PAUSE)
                folder.touch()
                try:
                    self._look(remote_jobs)
                    heard = now
                except Unavailable:
                    if now - heard > _OUTAGE_SECONDS:
                        raise

    def close(self) -> None:
        if self._submitted:
            slurm_queue.cancel(*self._submitted)
            self._progress.note(f"cancelled {count(len(self._submitted), 'Slurm job')}")
        if self._folder:
            # Ctrl-C may have come between sbatch's work and its answer.
            slurm_queue.cancel(f"--name={self._folder.name}")
            shutil.rmtree(self._folder, ignore_errors=True)

    def _submit(self, batch: Batch, bundle: Path, remote_jobs: RemoteJobs) -> None:
        folder = Path(tempfile.mkdtemp(prefix="job-", dir=bundle.parent))
        (folder / BUNDLE).symlink_to(bundle)
        (folder / REQUEST).write_bytes(frame(remote_jobs.request_for(batch.jobs)))
        # NFS remembers for a while that a file was absent.
        (folder / ANSWERS).touch()
        try:
            job_id = slurm_queue.submit(folder, bundle.parent.name, batch.settings, needs_gpu=batch.needs_gpu)
        except Unavailable as refusal:
            remote_jobs.give_up(batch.jobs, refusal)
            return
        self._submitted[job_id] = _Submitted(job_id, batch, bundle, folder)
        self._progress.note(
            f"submitted Slurm job {job_id} with {count(len(remote_jobs.unanswered(batch.jobs)), 'cell')}"
        )

    def _read(self, job: _Submitted, remote_jobs: RemoteJobs) -> None:
        # Opened anew each time, which is what makes NFS look for more.
        with (job.folder / ANSWERS).open("rb") as answers:
            answers.seek(job.read)
            buffer = bytearray(answers.read())
        end = job.read + len(buffer)
        # A part that is still being written may read as damaged. If it stays so, its cells are never answered.
        with suppress(Unavailable):
            while message := take_message(buffer):
                job.read = end - len(buffer)
                job.started |= isinstance(message, Hello)
                remote_jobs.receive(message, job.batch.jobs, job.name)
                if isinstance(message, Done):
                    self._submitted.pop(job.id, None)

    def _look(self, remote_jobs: RemoteJobs) -> None:
        for job_id, status in slurm_queue.statuses(self._submitted).items():
            job = self._submitted[job_id]
            # Of several partitions, the reason may concern only one.
            if status.hopeless and "," not in (job.batch.settings.partition or ""):
                slurm_queue.cancel(self._submitted.pop(job_id).id)
                cause = f"{job.name} could never start ({status.reason})"
                remote_jobs.give_up(job.batch.jobs, Unavailable(cause, "check the target's slurm table"))
            elif status.ending:
                self._read(job, remote_jobs)
                self._submitted.pop(job_id, None)
                self._retry(job, status, remote_jobs)
            elif status != job.status and status.state == "PENDING" and status.reason != "None":
                self._progress.note(f"{job.name} is waiting ({status.reason})")
            job.status = status

    def _retry(self, job: _Submitted, status: Status, remote_jobs: RemoteJobs) -> None:
        batch, cause = job.batch, f"{job.name} {status.ending}"
        if not (rest := remote_jobs.unanswered(batch.jobs)):
            return
        if batch.attempt < batch.settings.retries:
            self._progress.note(f"{cause}; trying {count(len(rest), 'cell')} again")
            self._waiting.append((replace(batch, attempt=batch.attempt + 1), job.bundle))
            return
        hint = _HINTS.get(status.state, "run it again")
        if status.state == "FAILED" and not job.started:
            hint = "check that the nodes share the project's folder and this Python"
        log = slurm_queue.read_log(job.folder)
        remote_jobs.give_up(rest, Unavailable(with_last_lines(f"{cause} before it answered; {hint}", log)))


def _shared_folder(root: Path) -> Path:
    """A new folder for one command's jobs. Those of killed commands, which nobody touches any more, are removed."""
    parent = state_folder(root) / "slurm"
    if unfit := sorted(set(str(parent)) & set("%\\\n")):
        raise Unavailable(f"Slurm cannot write to a path that holds {unfit[0]!r}", "move the project")
    parent.mkdir(exist_ok=True)
    for folder in parent.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder)
    return Path(tempfile.mkdtemp(prefix="cuda-evidence-", dir=parent))
