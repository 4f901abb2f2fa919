"""The few read-only NVML queries that are needed, by ctypes.

`cuda.bindings.nvml` is absent from cuda-bindings 12.9.4 and 13.0.3, and importing it loads numpy.
"""

import ctypes
import functools
from contextlib import suppress

from harness.machine.gpu.device import Gpu
from harness.model.records import Conditions

_INSUFFICIENT_SIZE = 7
_SM_CLOCK, _MEMORY_CLOCK = 1, 2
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


@functools.cache
def _library() -> ctypes.CDLL:
    """Starting NVML is slow, so it stays open for the life of the process."""
    library = ctypes.CDLL("libnvidia-ml.so.1")
    if library.nvmlInit_v2() != 0:
        raise OSError("NVML did not start")
    return library


def _answers(query: str, *arguments: object, allow: int = 0) -> bool:
    """False where NVML is absent, or cannot answer this query for this GPU."""
    with suppress(OSError, AttributeError):
        return getattr(_library(), query)(*arguments) in (0, allow)
    return False


def _handle(query: str, argument: object) -> ctypes.c_void_p | None:
    handle = ctypes.c_void_p()
    return handle if _answers(query, argument, ctypes.byref(handle)) else None


def _number(query: str, *arguments: object) -> int | None:
    # Wide enough for a mask. A query that writes 32 bits fills its low half: CUDA's hosts are little-endian.
    number = ctypes.c_ulonglong()
    return number.value if _answers(query, *arguments, ctypes.byref(number)) else None


def _process_count(device: ctypes.c_void_p) -> int:
    """0 where the GPU does not say. Given no room for the list, NVML answers with its length."""
    query, count = "nvmlDeviceGetComputeRunningProcesses_v3", ctypes.c_uint(0)
    return count.value if _answers(query, device, ctypes.byref(count), None, allow=_INSUFFICIENT_SIZE) else 0


def driver_version() -> str | None:
    text = ctypes.create_string_buffer(80)
    return text.value.decode() if _answers("nvmlSystemGetDriverVersion", text, len(text)) else None


def read_conditions(gpu: Gpu) -> Conditions | None:
    """None where NVML does not know the GPU. Call it between runs: every process on the GPU counts as another's."""
    if (device := _handle("nvmlDeviceGetHandleByUUID", gpu.uuid.encode())) is None:
        return None
    # A MIG instance is part of a card; any other device is its own.
    card = _handle("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", device) or device
    mask = _number("nvmlDeviceGetCurrentClocksThrottleReasons", card) or 0
    return Conditions(
        sm_clock_mhz=_number("nvmlDeviceGetClockInfo", card, _SM_CLOCK),
        memory_clock_mhz=_number("nvmlDeviceGetClockInfo", card, _MEMORY_CLOCK),
        temperature_c=_number("nvmlDeviceGetTemperature", card, 0),
        throttled=[reason for bit, reason in _THROTTLE_REASONS.items() if mask & bit],
        other_processes=_process_count(device),
    )
