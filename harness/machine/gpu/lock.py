"""One timed program on a GPU at a time, across threads, processes and users."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu
from harness.progress import Progress

_FOLDER_VARIABLE = "CUDA_EVIDENCE_LOCKS"


@contextmanager
def hold_gpu(gpu: Gpu, progress: Progress) -> Iterator[None]:
    """The kernel releases the lock when its holder dies."""
    import fcntl  # Windows has none, and must still be able to import this module

    # Not TMPDIR, which differs between users and between a scheduler's jobs.
    path = Path(os.environ.get(_FOLDER_VARIABLE) or "/tmp") / f"cuda-evidence-gpu-{gpu.identity.uuid_hash}.lock"
    try:
        _create(path)
        # Another user's file in a sticky folder opens only without O_CREAT (fs.protected_regular).
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise Unavailable(
            f"cannot open the GPU's lock {path}: {error.strerror}",
            f"set {_FOLDER_VARIABLE} to a local folder that all of the GPU's users can write",
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress.note(f"waiting for the {gpu.product}, which another run is using")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _create(path: Path) -> None:
    """The file is never removed: a waiter would then hold a lock that newcomers cannot see."""
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o444)
