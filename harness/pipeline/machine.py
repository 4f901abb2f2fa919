"""What one command uses of this machine: runners, GPUs and a working folder."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.errors import Unavailable
from harness.machine.gpu import probe
from harness.machine.gpu.device import Gpu
from harness.machine.runners.base import Runner
from harness.machine.runners.choose import open_runner
from harness.machine.workspace import workspace
from harness.model.cell import Cell
from harness.model.results import Purpose, purpose_of
from harness.model.verdicts import ALL_STAGES, LAST_STAGE, Stage
from harness.progress import Progress


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a command wants its cells checked."""

    command: str
    runner: str = "auto"
    jobs: int = 1
    use_cache: bool = True
    # The last stage to observe.
    until: Stage = LAST_STAGE
    deny: frozenset[str] = frozenset()

    @property
    def purpose(self) -> Purpose:
        return purpose_of(self.command)

    def reaches(self, stage: Stage) -> bool:
        return ALL_STAGES.index(stage) <= ALL_STAGES.index(self.until)

    @property
    def why_stopped(self) -> str:
        return "left out by " + ("--build-only" if self.until is Stage.INSPECT else f"--until {self.until}")


class Machine:
    """Each part is opened on first use, so that work that needs no engine or GPU never asks for one."""

    def __init__(self, options: Options, progress: Progress, work: Path, stack: ExitStack) -> None:
        self.options = options
        self.progress = progress
        self.work = work
        # The only part of it that a program may write in.
        self.runs = work / "runs"
        self._stack = stack
        self._runners: dict[str, Runner | Unavailable] = {}
        self._opening = threading.Lock()

    def runner_for(self, cell: Cell) -> Runner:
        """Raises Unavailable where the engine that was asked for is missing."""
        name = self.options.runner
        # A system toolkit is the host's, and so are the tools that a plain command calls.
        if cell.toolkit.kind == "system" if cell.toolkit else name == "auto":
            name = "host"
        with self._opening:
            if name not in self._runners:
                self._runners[name] = self._open(name)
        if isinstance(runner := self._runners[name], Unavailable):
            raise Unavailable(runner.cause, runner.remedy)
        return runner

    def _open(self, name: str) -> Runner | Unavailable:
        try:
            runner = open_runner(name, self.progress)
        except Unavailable as fault:
            return fault
        self._stack.callback(runner.close)
        return runner

    def stop(self) -> None:
        """End all that is running, so that waiting threads return."""
        for runner in self._runners.values():
            if isinstance(runner, Runner):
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
    with workspace() as work, ExitStack() as stack:
        yield Machine(options, progress, work, stack)
