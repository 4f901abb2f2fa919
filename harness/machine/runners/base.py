"""The interface of a runner. A mount has the same path inside as outside, so an argv suits every runner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu


class Mount(Struct, frozen=True):
    path: Path
    writable: bool = False


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """Where a command runs. No image means the base image; commands with equal sandboxes may share a container."""

    image: str | None = None
    mounts: tuple[Mount, ...] = ()
    gpu: Gpu | None = None
    # Grants what reading the GPU's counters takes.
    profiling: bool = False


@dataclass(frozen=True, kw_only=True)
class Command:
    """`env` is laid over a minimal environment (or the image's own); nothing of the caller's comes along."""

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
