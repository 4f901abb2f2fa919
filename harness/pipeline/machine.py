"""What one command uses of this machine: runners, GPUs and a working folder."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from harness.errors import Unavailable
from harness.gpu.device import Gpu
from harness.pipeline.options import Options
from harness.pipeline.workspace import workspace
from harness.plan.cell import Cell
from harness.progress import Progress
from harness.runners.base import Runner


class Machine:
    """Each part is opened on first use, so that work that needs no engine or GPU never asks for one."""

    def __init__(self, options: Options, progress: Progress, work: Path, stack: ExitStack) -> None:
        self.options = options
        self.progress = progress
        self.work = work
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
        from harness.runners.choose import open_runner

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
        from harness.gpu.probe import find_gpus

        try:
            return find_gpus()
        except Unavailable as fault:
            return fault

    @property
    def gpus(self) -> list[Gpu]:
        return [] if isinstance(self.probed, Unavailable) else self.probed


@contextmanager
def open_machine(options: Options, progress: Progress) -> Iterator[Machine]:
    with workspace() as work, ExitStack() as stack:
        yield Machine(options, progress, work, stack)
