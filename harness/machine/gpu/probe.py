"""Which GPUs this machine has."""

from harness.machine.gpu import amd, nvidia
from harness.machine.gpu.device import Gpu


def find_gpus() -> list[Gpu]:
    """Empty with no driver or no device. Raises Unavailable where a driver is there but broken."""
    return [*nvidia.find_gpus(), *amd.find_gpus()]
