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


class NvmlError(Exception):
    """NVML is absent, or cannot answer this query for this GPU."""


class Nvml:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libnvidia-ml.so.1")
        except OSError as error:
            raise NvmlError(error) from error
        self._call("nvmlInit_v2")

    def driver_version(self) -> str:
        text = ctypes.create_string_buffer(80)
        self._call("nvmlSystemGetDriverVersion", text, len(text))
        return text.value.decode()

    def device(self, uuid: str) -> ctypes.c_void_p:
        handle = ctypes.c_void_p()
        self._call("nvmlDeviceGetHandleByUUID", uuid.encode(), ctypes.byref(handle))
        return handle

    def card(self, device: ctypes.c_void_p) -> ctypes.c_void_p:
        """The card that a MIG instance is part of; any other device is its own."""
        handle = ctypes.c_void_p()
        try:
            self._call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", device, ctypes.byref(handle))
        except NvmlError:
            return device
        return handle

    def number(self, name: str, *arguments: object) -> int | None:
        """The answer to a query that writes one number; None where the GPU does not support it."""
        # Wide enough for a mask. A query that writes 32 bits fills its low half: CUDA's hosts are little-endian.
        number = ctypes.c_ulonglong()
        with suppress(NvmlError):
            self._call(name, *arguments, ctypes.byref(number))
            return number.value
        return None

    def process_count(self, device: ctypes.c_void_p) -> int:
        """0 where the GPU does not say. Given no room for the list, NVML answers with its length."""
        query, count = "nvmlDeviceGetComputeRunningProcesses_v3", ctypes.c_uint(0)
        with suppress(NvmlError):
            self._call(query, device, ctypes.byref(count), None, allow=_INSUFFICIENT_SIZE)
            return count.value
        return 0

    def _call(self, name: str, *arguments: object, allow: int = 0) -> None:
        function = getattr(self._library, name, None)
        if function is None or function(*arguments) not in (0, allow):
            raise NvmlError(name)


@functools.cache
def open_nvml() -> Nvml:
    """Starting NVML is slow, so it stays open for the life of the process."""
    return Nvml()


def read_conditions(gpu: Gpu) -> Conditions | None:
    """None where NVML does not know the GPU. Call it between runs: every process on the GPU counts as another's."""
    try:
        nvml = open_nvml()
        device = nvml.device(gpu.uuid)
    except NvmlError:
        return None
    card = nvml.card(device)
    mask = nvml.number("nvmlDeviceGetCurrentClocksThrottleReasons", card) or 0
    return Conditions(
        sm_clock_mhz=nvml.number("nvmlDeviceGetClockInfo", card, _SM_CLOCK),
        memory_clock_mhz=nvml.number("nvmlDeviceGetClockInfo", card, _MEMORY_CLOCK),
        temperature_c=nvml.number("nvmlDeviceGetTemperature", card, 0),
        throttled=[reason for bit, reason in _THROTTLE_REASONS.items() if mask & bit],
        other_processes=nvml.process_count(device),
    )
