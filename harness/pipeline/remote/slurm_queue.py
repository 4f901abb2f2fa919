"""Submitting, watching and cancelling Slurm jobs. Nothing here needs accounting."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness.errors import Unavailable
from harness.model.settings import SlurmSettings
from harness.pipeline.remote.jobs import with_last_lines

_PROGRAMS = ("sbatch", "srun", "squeue", "scancel")
_SECONDS_TO_ANSWER = 120
_ENDINGS = {
    "BOOT_FAIL": "lost its node",
    "CANCELLED": "was cancelled",
    "COMPLETED": "ended",
    "DEADLINE": "missed its deadline",
    "FAILED": "failed",
    "NODE_FAIL": "lost its node",
    "OUT_OF_MEMORY": "ran out of memory",
    "PREEMPTED": "was pre-empted",
    "TIMEOUT": "ran out of time",
}
# Slurm accepts such a job, and then leaves it pending for good.
_HOPELESS = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig", "BadConstraints", "PerJob")


class Status(Struct, frozen=True):
    state: str = ""
    reason: str = ""

    @property
    def ending(self) -> str | None:
        """How the job ended, if it has. One that Slurm no longer lists has no state."""
        return _ENDINGS.get(self.state) if self.state else "was lost"

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and any(word in self.reason for word in _HOPELESS)


def require_slurm() -> None:
    if importlib.util.find_spec("submitit") is None:
        raise Unavailable("--on slurm needs submitit", "install it with: pip install 'cuda-evidence[slurm]'")
    if absent := next((program for program in _PROGRAMS if not shutil.which(program)), None):
        raise Unavailable(f"Slurm's {absent} is not on PATH", "run this on one of the cluster's login nodes")


def submit(folder: Path, name: str, settings: SlurmSettings, *, needs_gpu: bool) -> str:
    """Have a node serve the request in `folder`. Gives the job's id."""
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError

    # Two execs make the far end the batch script's own process, so that Slurm's signals reach it and it can clean up.
    executor = SlurmExecutor(folder, python=f"exec {shlex.quote(sys.executable)}")
    gres = "gpu:1" if settings.gres is None and needs_gpu else settings.gres
    executor.update_parameters(
        job_name=name,
        partition=settings.partition,
        gres=gres or None,
        time=settings.minutes,
        account=settings.account,
        qos=settings.qos,
        constraint=settings.constraint,
        cpus_per_task=settings.cpus,
        mem=settings.memory,
        wckey=None,
        use_srun=False,
        stderr_to_stdout=True,
        # A retry is ours to make, of the unanswered cells alone.
        additional_parameters={"no-requeue": True, "chdir": str(folder)},
    )
    argv = [sys.executable, "-m", "harness", "serve", "--folder", str(folder)]
    try:
        return str(executor.submit(os.execv, sys.executable, argv).job_id)
    except FailedJobError as error:
        cause = "Slurm refused the job; check the target's slurm table"
        raise Unavailable(with_last_lines(cause, str(error).encode(errors="replace"))) from error


def read_log(folder: Path) -> bytes:
    """What a job printed, less submitit's own remarks."""
    lines = (line for path in folder.glob("*_log.out") for line in path.read_bytes().splitlines(keepends=True))
    return b"".join(line for line in lines if not line.startswith(b"submitit INFO"))


def statuses(ids: Collection[str]) -> dict[str, Status]:
    """From squeue, since submitit's own watcher asks sacct, which many clusters lack."""
    answer = _call(["squeue", "--noheader", "--all", "--states=all", "--format=%i %T %r", f"--jobs={','.join(ids)}"])
    if answer.returncode and b"Invalid job id" not in answer.stderr:
        raise Unavailable(with_last_lines("Slurm does not answer", answer.stderr))
    rows = (line.split(maxsplit=2) for line in answer.stdout.decode(errors="replace").splitlines())
    listed = {row[0]: Status(*row[1:]) for row in rows if row}
    return {job: listed.get(job, Status()) for job in ids}


def cancel(*selection: str) -> None:
    """Where Slurm cannot be reached, the time limit ends the job."""
    with suppress(Unavailable):
        _call(["scancel", *selection])


def _call(argv: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    # Such variables would hide jobs from squeue, or make scancel ask first.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        return subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS_TO_ANSWER)
    except subprocess.TimeoutExpired as error:
        raise Unavailable(f"Slurm's {argv[0]} did not answer in {_SECONDS_TO_ANSWER} s") from error
