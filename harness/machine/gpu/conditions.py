"""The state of a GPU that could explain a moved measurement."""

from collections.abc import Callable

from harness.machine.gpu.device import Gpu
from harness.machine.gpu.nvml import MEMORY_CLOCK, SM_CLOCK, NvmlError, open_nvml
from harness.model.records import Conditions

# The bits of nvmlClocksEventReasons, less 0x1: an idle GPU is not held back.
_THROTTLE_REASONS = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
    0x100: "display clocks",
}


def read_conditions(gpu: Gpu) -> Conditions | None:
    """None where NVML does not know the GPU. Call it between runs: every process on the GPU counts as another's."""
    try:
        nvml = open_nvml()
        device = nvml.device(gpu.uuid)
    except NvmlError:
        return None
    card = nvml.card(device)
    mask = _if_supported(lambda: nvml.throttle_mask(card)) or 0
    return Conditions(
        sm_clock_mhz=_if_supported(lambda: nvml.clock_mhz(card, SM_CLOCK)),
        memory_clock_mhz=_if_supported(lambda: nvml.clock_mhz(card, MEMORY_CLOCK)),
        temperature_c=_if_supported(lambda: nvml.temperature_c(card)),
        throttled=[reason for bit, reason in _THROTTLE_REASONS.items() if mask & bit],
        other_processes=_if_supported(lambda: nvml.process_count(device)) or 0,
    )


def _if_supported(query: Callable[[], int]) -> int | None:
    try:
        return query()
    except NvmlError:
        return None
