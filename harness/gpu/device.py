"""A GPU of this machine."""

import hashlib
from dataclasses import dataclass

from harness.evidence.records import GpuIdentity


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """`uuid` is spelled as the vendor's device-selection variable takes it; `driver_api` is like "13.0"."""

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
        """The environment that leaves a program this GPU alone."""
        return {"CUDA_VISIBLE_DEVICES": self.uuid}
