"""The far end of `--on`: take a bundle, check it, and answer for each cell as it ends."""

import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from harness import __version__
from harness.errors import HarnessError, Unavailable, UsageError
from harness.files import read_bytes
from harness.judge.causes import same_variant
from harness.machine.gpu import probe
from harness.machine.gpu.device import Gpu
from harness.model.results import CellResult
from harness.model.verdicts import Verdict
from harness.pipeline.execute import execute
from harness.pipeline.job import Job, Workspace
from harness.pipeline.machine import Machine, Options, cores, denied_features, open_machine, working_folder
from harness.pipeline.remote.bundle import open_bundle
from harness.pipeline.remote.messages import (
    Channel,
    Checked,
    Chunk,
    Closed,
    Done,
    Hello,
    Message,
    Note,
    Request,
    UpToDate,
    frame,
    take_message,
)
from harness.pipeline.staleness import driver_change
from harness.progress import Progress

# The files of a folder that both ends can see.
REQUEST, BUNDLE, ANSWERS = "request", "bundle", "answers"
_LARGEST_REPORT = 256 << 20
_SIGNAL_LAG_SECONDS = 1

Send = Callable[[Message], None]


class _Relay(Progress):
    def __init__(self, send: Send) -> None:
        self._send = send

    def note(self, message: str) -> None:
        self._send(Note(message))


class _AnswerFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._sending = threading.Lock()
        self._stopped = False

    def send(self, message: Message) -> None:
        # Slurm signals a job's processes one by one. A program that it reached first must not count as crashed.
        if isinstance(message, Checked) and message.result.verdict is Verdict.FAILED:
            time.sleep(_SIGNAL_LAG_SECONDS)
        if not self._stopped:
            # On NFS, closing a file is what lets other machines see it.
            with self._sending, self._path.open("ab") as answers:
                answers.write(frame(message))

    def stop(self, *_: object) -> None:
        self._stopped = True
        raise KeyboardInterrupt


def serve_stream() -> None:
    """Over standard input and output. Losing them stops the work as Ctrl-C would."""
    channel = Channel(0, os.dup(1))
    os.dup2(2, 1)

    def send(message: Message) -> None:
        # A hang-up is acted on in one place, so that nothing breaks into the clean-up that follows it.
        with suppress(Closed):
            channel.send(message)

    def work() -> None:
        with working_folder() as folder:
            request = _receive(channel, folder / BUNDLE)
            threading.Thread(target=_interrupt_on_hangup, args=(channel,), daemon=True).start()
            _check(folder / BUNDLE, request, send)

    with channel.beating():
        _converse(work, send)


def serve_folder(folder: Path) -> None:
    """Through files, for a batch job."""
    request = take_message(bytearray(read_bytes(folder / REQUEST)))
    if not isinstance(request, Request):
        raise UsageError(f"{folder} holds no request", "`--on slurm` makes such a folder")
    answers = _AnswerFile(folder / ANSWERS)
    signal.signal(signal.SIGTERM, answers.stop)
    _converse(lambda: _check(folder / BUNDLE, request, answers.send), answers.send)


def _converse(work: Callable[[], None], send: Send) -> None:
    gpus: list[Gpu] = []
    with suppress(Unavailable):  # each cell that needs a GPU will say why there is none
        gpus = probe.find_gpus()
    send(Hello(__version__, gpus))
    try:
        work()
    except (HarnessError, OSError) as error:
        send(Done(fault=str(error)))
    else:
        send(Done())


def _receive(channel: Channel, path: Path) -> Request:
    with path.open("wb") as bundle:
        while not isinstance(message := channel.receive(), Request):
            if isinstance(message, Chunk):
                bundle.write(message.data)
    return message


def _interrupt_on_hangup(channel: Channel) -> None:
    # With no terminal, sshd sends no signal when the connection goes.
    with suppress(Unavailable):
        while True:
            channel.receive()
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _check(bundle: Path, request: Request, send: Send) -> None:
    workers, deny = request.jobs or cores(), denied_features(request.deny)
    options = Options(command=request.command, runner=request.runner, jobs=workers, until=request.until, deny=deny)
    with open_machine(options, _Relay(send)) as machine:
        manifest = open_bundle(bundle, machine.work / "bundle")
        reports = machine.work / "profiles"
        unpacked = Workspace(root=Path(manifest.root), limits=manifest.limits, reports=reports, is_bundle=True)
        jobs = [job for job in manifest.jobs if job.cell.key not in request.answered]
        in_doubt = (job for job in jobs if job.cell.key in request.if_driver_differs)
        current = {job.cell.key for job in in_doubt if _is_up_to_date(job, machine)}
        for key in current:
            send(UpToDate(key))

        def answer(result: CellResult) -> None:
            files = _read_reports(reports / result.cell.key, send)
            send(Checked(replace(result, baseline=result.baseline.only(())), files))

        execute([job for job in jobs if job.cell.key not in current], unpacked, machine, answer)


def _is_up_to_date(job: Job, machine: Machine) -> bool:
    records = job.baseline.records().values()
    if any(driver_change(record, lambda: machine.probed) for record in records):
        return False
    # A machine that should have the GPU and has not cannot vouch for its driver.
    recorded = [gpu for record in records if (gpu := record.provenance.gpu)]
    return not job.required or any(same_variant(gpu.identity, each) for gpu in machine.gpus for each in recorded)


def _read_reports(folder: Path, send: Send) -> dict[str, bytes]:
    files = [path for path in folder.glob("*") if path.is_file()]
    if sum(path.stat().st_size for path in files) > _LARGEST_REPORT:
        send(Note(f"a profiler report of more than {_LARGEST_REPORT >> 20} MiB is not sent back"))
        return {}
    return {path.name: path.read_bytes() for path in files}
