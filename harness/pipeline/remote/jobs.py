"""The jobs that were sent away with what has come back for each, and the interface of a place to send them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from harness import __version__
from harness.errors import HarnessError, Unavailable
from harness.files import state_folder, write_atomically
from harness.machine.gpu.device import Gpu
from harness.model.results import CellResult
from harness.model.verdicts import Verdict
from harness.pipeline.job import Job
from harness.pipeline.remote.bundle import ignored_notes, write_bundle
from harness.pipeline.remote.messages import Checked, Done, Hello, Message, Note, Request, UpToDate
from harness.progress import Progress
from harness.project.load import Project
from harness.stages.inputs import fingerprint
from harness.stages.registry import stages_of
from harness.text import decode_output, split_lines

_NEEDING_A_RECORD = (Verdict.SAME, Verdict.NEW, Verdict.DRIFT, Verdict.CHANGED)
_SAME_VERSION = "check that both machines have the same version of cuda-evidence"


@dataclass
class RemoteJobs:
    """A job ends in `results`, `up_to_date` or `given_up`; the first word on it stands."""

    project: Project
    jobs: Sequence[Job]
    request: Request
    progress: Progress
    advance: Callable[[int], None]
    on_result: Callable[[CellResult], None]

    def __post_init__(self) -> None:
        self.results: dict[str, CellResult] = {}
        self.up_to_date: set[str] = set()
        self.given_up: dict[str, HarnessError] = {}
        self._open = {job.cell.key: job for job in self.jobs}
        self._notes: set[str] = set()

    def pack(self, jobs: Sequence[Job], path: Path) -> None:
        write_bundle(path, jobs, self.project.root, self.project.settings.limits)
        for note in ignored_notes(jobs, self.project.root):
            self.progress.note(note)

    def unanswered(self, jobs: Iterable[Job]) -> list[Job]:
        return [job for job in jobs if job.cell.key in self._open]

    def request_for(self, jobs: Iterable[Job]) -> Request:
        """The request for a bundle of these jobs, of which some may have been answered since it was packed."""
        keys = frozenset(job.cell.key for job in jobs)
        in_doubt = self.request.if_driver_differs & keys
        return replace(self.request, if_driver_differs=in_doubt, answered=keys.difference(self._open))

    def give_up(self, jobs: Iterable[Job], error: HarnessError) -> None:
        for job in self.unanswered(jobs):
            self.given_up[job.cell.key] = error
            self._close(job)

    def receive(self, message: Message, sent: Sequence[Job], sender: str) -> None:
        """Take in what the far end that was given `sent` has said."""
        match message:
            case Hello(version) if version != __version__:
                self._note(f"{sender} has cuda-evidence {version}, and this machine has {__version__}")
            case Note(text):
                self._note(f"{sender}: {text}")
            case Checked(result, reports) if job := self._open.get(result.cell.key):
                self._take(job, result, reports, sender)
            case UpToDate(key) if key in self._open and key in self.request.if_driver_differs:
                self.up_to_date.add(key)
                self._close(self._open[key])
            case Done(None):
                self.give_up(sent, Unavailable(f"{sender} gave no answer for this cell", _SAME_VERSION))
            case Done(fault):
                self.give_up(sent, Unavailable(f"{sender} could not check it: {fault}"))

    def _take(self, job: Job, result: CellResult, reports: dict[str, bytes], sender: str) -> None:
        if flaw := _flaw(job, result):
            self.give_up([job], Unavailable(f"the answer of {sender} was refused, since {flaw}", _SAME_VERSION))
            return
        # The records of the baseline are not sent back.
        baseline = replace(job.baseline, unfit=result.baseline.unfit)
        self.results[job.cell.key] = replace(result, cell=job.cell, baseline=baseline, stored=[])
        self._close(job)
        self.on_result(self.results[job.cell.key])
        for name, content in reports.items():
            try:
                write_atomically(state_folder(self.project.root) / "profiles" / job.cell.key / Path(name).name, content)
            except (OSError, ValueError) as error:
                self._note(f"a profiler report of {job.cell.title} could not be kept: {error}")

    def _close(self, job: Job) -> None:
        del self._open[job.cell.key]
        self.advance(1)

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self.progress.note(text)


def _flaw(job: Job, result: CellResult) -> str | None:
    """Why this cannot be the result of that job, if it cannot."""
    if list(result.stages) != stages_of(job.cell.case):
        return "its stages differ from the case's"
    records = result.observed.records()
    for stage, record in records.items():
        if stage not in job.inputs or record.fingerprint != fingerprint(job.inputs[stage]):
            return f"its {stage} stage has a different fingerprint from the one that was sent"
        if gap := record.missing_part():
            return f"its {stage} stage is incomplete: {gap}"
    for stage, outcome in result.stages.items():
        if stage not in records and (outcome.verdict in _NEEDING_A_RECORD or job.built.get(stage)):
            return f"its {stage} stage has a verdict and no record"
    return None


_LINES_QUOTED = 6


class Remote(ABC):
    """Making one checks its address and touches nothing. `open` and `deliver` raise Unavailable on a fault."""

    name: str
    # Known after `open`, where the machine can be asked before anything is built.
    gpus: Sequence[Gpu] = ()

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def deliver(self, remote_jobs: RemoteJobs, work: Path) -> None:
        """Return once every job is answered or given up. `work` is a folder on this machine."""

    @abstractmethod
    def close(self) -> None:
        """Stop all that still runs there, and leave nothing behind."""


def with_last_lines(cause: str, output: bytes) -> str:
    """A fault's cause, followed by the end of what a program printed."""
    lines = [line for line in split_lines(decode_output(output)) if line.strip()]
    return "\n".join([cause, *lines[-_LINES_QUOTED:]])
