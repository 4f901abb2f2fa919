"""The interface of a runner. A mount has the same path inside as outside, so an argv suits every runner."""

import select
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu

STDOUT, STDERR = 1, 2
CHUNK = 1 << 16
COULD_NOT_START = 127


class Mount(Struct, frozen=True):
    path: Path
    writable: bool = False


class Sandbox(Struct, frozen=True, kw_only=True):
    """Where a command runs. No image means the base image; commands with equal sandboxes may share a container."""

    image: str | None = None
    mounts: tuple[Mount, ...] = ()
    gpu: Gpu | None = None
    # Grants the privileges that are needed to read the GPU's counters.
    profiling: bool = False


class Command(Struct, frozen=True, kw_only=True):
    """`env` is laid over a minimal environment (or the image's own); none of the caller's variables is passed."""

    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: Path | None = None
    timeout: float = 60
    output_limit: int = 8 << 20


class Completed(Struct, frozen=True, kw_only=True):
    """`exit` is None where a signal (named like "SIGSEGV") or a limit ended it; 127 where it could not start."""

    exit: int | None
    signal: str | None = None
    timed_out: bool = False
    overflowed: bool = False
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def ending(self) -> str:
        return self.signal or f"exit status {self.exit}"


class RunnerClosed(Unavailable):
    def __init__(self, cause: str = "the run was stopped before this command could finish", remedy: str = "") -> None:
        super().__init__(cause, remedy)


class Runner(ABC):
    """Safe to use from several threads."""

    name: str

    @abstractmethod
    def run(self, command: Command, sandbox: Sandbox) -> Completed:
        """Run to its end, leaving no process behind. Raises Unavailable where the engine fails."""

    def image_id(self, image: str | None, /) -> str | None:
        """The digest of an image, which is fetched or built first if need be; None where images are not used."""
        return None

    @abstractmethod
    def close(self) -> None:
        """End all that is still running, and refuse to start more."""


class Output:
    """Starts the command's clock. Each stream keeps its first `output_limit` bytes."""

    def __init__(self, command: Command) -> None:
        self._limit = command.output_limit
        self._deadline = time.monotonic() + command.timeout
        self._streams = {STDOUT: bytearray(), STDERR: bytearray()}
        self.overflowed = False

    @property
    def seconds_left(self) -> float:
        return max(0, self._deadline - time.monotonic())

    @property
    def within_limits(self) -> bool:
        return not self.overflowed and self.seconds_left > 0

    def add(self, stream: int, data: bytes) -> None:
        kept = self._streams[stream]
        room = self._limit - len(kept)
        kept += data[:room]
        self.overflowed |= len(data) > room

    def completed(self, returncode: int | None) -> Completed:
        """`returncode` is negative for a signal, as in subprocess, and None where a limit stopped the command."""
        stopped = Completed(exit=None, stdout=bytes(self._streams[STDOUT]), stderr=bytes(self._streams[STDERR]))
        if self.overflowed or returncode is None:
            return replace(stopped, overflowed=self.overflowed, timed_out=not self.overflowed)
        if returncode < 0:
            return replace(stopped, signal=_signal_name(-returncode))
        return replace(stopped, exit=returncode)


def ready(descriptors: Iterable[int], event: int, seconds: float) -> list[int]:
    """Waits until one of them has the event or is hung up, and gives all that do."""
    events = select.poll()
    for descriptor in descriptors:
        events.register(descriptor, event)
    return [descriptor for descriptor, _ in events.poll(seconds * 1000)]


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
