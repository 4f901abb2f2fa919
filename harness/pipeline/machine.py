"""What one command uses of this machine: runners, GPUs and a working folder."""

import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from harness.errors import Unavailable, tried_once
from harness.files import cache_folder
from harness.machine.gpu import probe
from harness.machine.gpu.device import Gpu
from harness.machine.runners.base import Runner
from harness.machine.runners.choose import open_runner, refuse_windows
from harness.model.cell import Cell
from harness.model.results import CommandPolicy, policy_of
from harness.model.scope import normalize_feature
from harness.model.verdicts import ALL_STAGES, LAST_STAGE, Stage
from harness.progress import Progress
from harness.project.tables import located
from harness.stages.registry import stages_of

# A folder this young may not have been locked by its maker yet.
_GRACE_SECONDS = 60


class Options(Struct, frozen=True, kw_only=True):
    """How a command wants its cells checked."""

    command: str
    runner: str = "auto"
    jobs: int = 1
    use_cache: bool = True
    # The last stage to observe.
    until: Stage = LAST_STAGE
    deny: frozenset[str] = frozenset()
    # The git revision that is the baseline.
    against: str | None = None
    # Check, or store, even what seems to need none of it.
    force: bool = False
    # What is worse than at that revision was reviewed.
    approved: bool = False

    @property
    def policy(self) -> CommandPolicy:
        return policy_of(self.command)

    def reaches(self, stage: Stage) -> bool:
        return ALL_STAGES.index(stage) <= ALL_STAGES.index(self.until)

    @property
    def why_stopped(self) -> str:
        return "left out by " + ("--build-only" if self.until is Stage.INSPECT else f"--until {self.until}")


def denied_features(given: Iterable[str]) -> frozenset[str]:
    """Those of --deny, and this machine's own."""
    words = re.findall(r"[^\s,]+", " ".join([os.environ.get("CUDA_EVIDENCE_DENY", ""), *given]))
    with located("--deny or CUDA_EVIDENCE_DENY"):
        return frozenset(map(normalize_feature, words))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Machine:
    """Each part is opened on first use, so that work that needs no engine or GPU never asks for one."""

    def __init__(self, options: Options, progress: Progress, work: Path, stack: ExitStack) -> None:
        self.options = options
        self.progress = progress
        self.work = work
        # Whether the jobs that are prepared here will run on another machine.
        self.runs_elsewhere = False
        # Remarks on the whole command, gathered along the way.
        self.notes: list[str] = []
        # The only part of it that a program may write in.
        self.runs = work / "runs"
        # What is closed when the command ends.
        self.resources = stack
        self._runners: list[Runner] = []
        self._runner_named = tried_once(self._open)
        # What came of each `setup`.
        self.sides: dict[str, object] = {}
        self.setting_up = threading.Lock()

    def scratch_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="copy-", dir=self.work))

    def runner_for(self, cell: Cell) -> Runner:
        """Raises Unavailable where the engine that was asked for is missing."""
        name = self.options.runner
        # A system toolkit is the host's, and so are the tools that a plain command calls.
        kind = cell.toolkit.kind if cell.toolkit else None
        if kind == "system" or (name == "auto" and kind != "image" and Stage.BUILD not in stages_of(cell.case)):
            name = "host"
        return self._runner_named(name)

    def _open(self, name: str) -> Runner:
        self._runners.append(runner := open_runner(name, self.progress))
        self.resources.callback(runner.close)
        return runner

    def stop(self) -> None:
        """End all that is running, so that waiting threads return."""
        for runner in self._runners:
            runner.close()

    @cached_property
    def probed(self) -> list[Gpu] | Unavailable:
        try:
            return probe.find_gpus()
        except Unavailable as fault:
            return fault

    @property
    def gpus(self) -> list[Gpu]:
        return [] if isinstance(self.probed, Unavailable) else self.probed


@contextmanager
def open_machine(options: Options, progress: Progress) -> Iterator[Machine]:
    with working_folder() as work, ExitStack() as stack:
        yield Machine(options, progress, work, stack)


@contextmanager
def working_folder() -> Iterator[Path]:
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
