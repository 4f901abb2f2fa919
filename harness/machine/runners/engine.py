"""What a container engine must do: supply images, and start one process with its standard streams connected."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import ClassVar

from msgspec import Struct, field

from harness.machine.gpu.device import Gpu, Vendor
from harness.machine.runners.base import Mount

LABEL = "cuda-evidence"
CDI_DEVICE = "nvidia.com/gpu=all"
# SYS_ADMIN reads the counters. The others let root write the caller's folders, and hand its files back.
PROFILING_CAPABILITIES = ("SYS_ADMIN", "CHOWN", "DAC_OVERRIDE")
# Engines mount a tmpfs noexec unless told otherwise.
TMP_OPTIONS = "rw,exec,mode=1777"
SHARED_MEMORY = "8g"


class GpuRoute(Enum):
    """A way to give a container the GPU."""

    NATIVE = "the engine's NVIDIA support"
    CDI = "CDI"
    NODES = "device nodes"


class Bind(Struct, frozen=True, kw_only=True):
    source: Path
    target: Path
    writable: bool = False

    @classmethod
    def of(cls, mount: Mount) -> "Bind":
        return cls(source=mount.path, target=mount.path, writable=mount.writable)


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
    # The groups that opening them takes.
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
    @abstractmethod
    def rootless(self) -> bool:
        """Whether a container is confined to the caller's own rights."""

    @abstractmethod
    def find_image(self, image: str) -> str | None:
        """The digest of an image that is on this machine."""

    @abstractmethod
    def pull(self, image: str) -> None: ...

    @abstractmethod
    def build_base(self, tag: str) -> None: ...

    @abstractmethod
    def start(self, spec: ContainerSpec) -> Connection: ...
