"""A command's working folder, which the next command removes if this one is killed."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.errors import Unavailable
from harness.locations import cache_folder
from harness.machine.runners.choose import refuse_windows

# A folder this young may not have been locked by its maker yet.
_GRACE_SECONDS = 60


@contextmanager
def workspace() -> Iterator[Path]:
    """It lies in the cache, since /tmp is often small or forbids programs."""
    refuse_windows()
    import fcntl

    parent = cache_folder() / "work"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
    except OSError as error:
        raise Unavailable(
            f"cannot write in the cache folder {parent}: {error.strerror}", "name another in CUDA_EVIDENCE_CACHE"
        ) from error
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            _remove_abandoned(parent)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    import fcntl

    for folder in parent.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _GRACE_SECONDS and folder.stat().st_uid == os.getuid():
                with (folder / "lock").open("a") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
