"""A GPU of this machine."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from harness.machine.gpu import driver_files
from harness.model.records import GpuIdentity

Vendor = Literal["nvidia", "amd"]


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """An NVIDIA GPU; another vendor's overrides how a program reaches it.

    `uuid` is spelled as the vendor's device-selection variable takes it. `driver_api` is like "13.0", or empty.
    """

    vendor: ClassVar[Vendor] = "nvidia"

    uuid: str
    product: str
    arch: str
    multiprocessors: int
    driver: str
    driver_api: str
    features: frozenset[str] = frozenset()

    @property
    def identity(self) -> GpuIdentity:
        digest = hashlib.sha256(self.uuid.encode()).hexdigest()[:12]
        return GpuIdentity(product=self.product, arch=self.arch, multiprocessors=self.multiprocessors, uuid_hash=digest)

    @property
    def selection(self) -> dict[str, str]:
        """The environment that leaves a program this GPU alone. Raises Unavailable where the caller may not use it."""
        return {"CUDA_VISIBLE_DEVICES": self.uuid}

    def device_nodes(self) -> list[Path]:
        return driver_files.device_nodes()

    def driver_libraries(self) -> dict[str, Path]:
        """What a container needs of this machine's, by the names that the loader asks for."""
        return driver_files.driver_libraries()

    def counters_need_root(self) -> bool:
        return not driver_files.counters_are_open()
