"""What a container engine must do: supply images, and start one process with its standard streams connected."""

import csv
import io
import os
import select
import shutil
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import ClassVar

from msgspec import Struct, field

from harness.errors import Unavailable
from harness.machine.gpu.device import Gpu, Vendor
from harness.machine.runners.base import CHUNK, STDERR, STDOUT, ready
from harness.progress import Progress
from harness.text import decode_output, last_line, shorten

LABEL = "cuda-evidence"
CDI_DEVICE = "nvidia.com/gpu=all"
# SYS_ADMIN reads the counters. The others let root write the caller's folders, and hand its files back.
PROFILING_CAPABILITIES = ("SYS_ADMIN", "CHOWN", "DAC_OVERRIDE")
# Engines mount a tmpfs noexec unless told otherwise.
TMP_OPTIONS = "rw,exec,mode=1777"
SHARED_MEMORY = "8g"
SECONDS_TO_EXIT = 10


class GpuRoute(Enum):
    """A way to give a container the GPU."""

    NATIVE = "the engine's NVIDIA support"
    CDI = "CDI"
    NODES = "device nodes"


class Bind(Struct, frozen=True, kw_only=True):
    source: Path
    target: Path
    writable: bool = False


class ContainerSpec(Struct, frozen=True, kw_only=True):
    """Besides this, every container has no network, a read-only root, a /tmp and a PID namespace of its own."""

    image: str
    argv: tuple[str, ...]
    binds: tuple[Bind, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # As root with PROFILING_CAPABILITIES; otherwise as the caller with none.
    privileged: bool = False
    gpu: Gpu | None = None
    route: GpuRoute | None = None
    devices: tuple[Path, ...] = ()
    # The groups that are needed to open them.
    device_groups: tuple[int, ...] = ()

    @property
    def needs_tmp(self) -> bool:
        return all(bind.target != Path("/tmp") for bind in self.binds)


class Connection(ABC):
    """The standard streams of a container's main process. Both calls raise OSError or EOFError once it is gone."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        """The number of a stream and some of its bytes; None where nothing came in time."""

    @abstractmethod
    def hang_up(self) -> None:
        """End its input, which ends the container. Any thread may call this at any time."""

    @abstractmethod
    def close(self) -> None:
        """After hanging up, see that the container is gone."""


class Engine(ABC):
    """Faults raise Unavailable."""

    name: str
    gpu_routes: ClassVar[Mapping[Vendor, tuple[GpuRoute, ...]]]
    # Where the NATIVE route puts the driver's libraries, if the loader does not look there by itself.
    native_driver_folder = ""

    @property
    def rootless(self) -> bool:
        """Whether a container is confined to the caller's own rights. An engine with a daemon must ask it."""
        return os.getuid() != 0

    @abstractmethod
    def find_image(self, image: str) -> str | None:
        """The digest of an image that is on this machine."""

    @abstractmethod
    def pull(self, image: str) -> None: ...

    @abstractmethod
    def build_base(self, tag: str) -> None: ...

    @abstractmethod
    def start(self, spec: ContainerSpec) -> Connection: ...


class CommandLineEngine(Engine):
    """One that is driven through the program of its name."""

    def __init__(self, progress: Progress) -> None:
        program = shutil.which(self.name)
        if program is None:
            raise Unavailable(f"{self.name} is not on PATH", "install it, or use --runner host")
        self._program = program
        self._progress = progress

    def call(self, arguments: Sequence[str], action: str, stdin: bytes = b"") -> str:
        """The output of a call that must succeed."""
        done = subprocess.run([self._program, *arguments], input=stdin, capture_output=True)
        if done.returncode:
            reason = shorten(last_line(decode_output(done.stderr)), 400)
            raise Unavailable(f"{self.name} cannot {action}: {reason}", "fix that, or use --runner host")
        return decode_output(done.stdout).strip()

    def connect(
        self, arguments: Sequence[str], env: Mapping[str, str], afterwards: Callable[[], None] = lambda: None
    ) -> Connection:
        return _ClientProcess([self._program, *arguments], env, afterwards)


def mount_option(bind: Bind, read_only: str) -> str:
    """Both Podman and Apptainer read --mount as CSV, so a path may hold commas and colons."""
    fields = ["type=bind", f"source={bind.source}", f"destination={bind.target}"]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields if bind.writable else [*fields, read_only])
    return f"--mount={line.getvalue()}"


class _ClientProcess(Connection):
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], afterwards: Callable[[], None]) -> None:
        self._afterwards = afterwards
        # Unlike a pipe, a socket can be shut by one thread while another writes to it.
        self._input, theirs = socket.socketpair()
        with theirs:
            # A session of its own keeps Ctrl-C from ending the client before it has removed its container.
            self._process = subprocess.Popen(
                argv,
                env=env,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        pipes = {STDOUT: self._process.stdout, STDERR: self._process.stderr}
        self._streams = {pipe.fileno(): stream for stream, pipe in pipes.items() if pipe}

    def send(self, data: bytes) -> None:
        # A client that has ended leaves its reason on standard error, for `receive` to find.
        with suppress(ConnectionError):
            self._input.sendall(data)

    def receive(self, seconds: float) -> tuple[int, bytes] | None:
        for descriptor in ready(self._streams, select.POLLIN, seconds):
            if data := os.read(descriptor, CHUNK):
                return self._streams[descriptor], data
            del self._streams[descriptor]
        if not self._streams:
            raise EOFError
        return None

    def hang_up(self) -> None:
        with suppress(OSError):
            self._input.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.hang_up()
        with self._input, self._process:
            try:
                self._process.communicate(timeout=SECONDS_TO_EXIT)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
        self._afterwards()
