"""Which GPUs this machine has."""

from harness.machine.gpu import amd, nvidia
from harness.machine.gpu.device import Gpu

_PROBES = (nvidia.find_gpus, amd.find_gpus)


def find_gpus() -> list[Gpu]:
    """Empty with no driver or no device. Raises Unavailable where a driver is there but broken."""
    return [gpu for probe in _PROBES for gpu in probe()]
