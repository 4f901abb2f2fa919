"""NVIDIA GPUs as the CUDA driver shows them, which honours CUDA_VISIBLE_DEVICES. No context is created."""

import ctypes
import re
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.errors import Unavailable
from harness.machine.gpu import nvml
from harness.machine.gpu.device import DRIVER_LIBRARY, Gpu, device_nodes
from harness.model.machine_errors import MACHINE_ERRORS

_FEATURE_ATTRIBUTES = {
    "cluster-launch": "CLUSTER_LAUNCH",
    "concurrent-managed-access": "CONCURRENT_MANAGED_ACCESS",
    "cooperative-launch": "COOPERATIVE_LAUNCH",
    "managed-memory": "MANAGED_MEMORY",
    "mapped-memory": "CAN_MAP_HOST_MEMORY",
    "memory-pools": "MEMORY_POOLS_SUPPORTED",
    "pageable-memory-access": "PAGEABLE_MEMORY_ACCESS",
}
_INVALID_VALUE, _STUB_LIBRARY, _NO_DEVICE = 1, 34, 100
_FAULTS = {code: (error.cause, error.remedy) for code, error in MACHINE_ERRORS.items()} | {
    # Later in a program this error is the program's own, but not while the driver starts.
    101: ("CUDA_VISIBLE_DEVICES names a device that does not exist", "fix or unset it"),
}


def find_gpus() -> list[Gpu]:
    try:
        ctypes.CDLL(DRIVER_LIBRARY)
    except OSError:
        return []
    try:
        from cuda.bindings import driver

        (status,) = driver.cuInit(0)
        if status == _NO_DEVICE or (status == _STUB_LIBRARY and not device_nodes()):
            return []
        _check(status)
        count = _value(driver.cuDeviceGetCount())
        return [_describe(driver, _value(driver.cuDeviceGet(index))) for index in range(count)]
    except (ImportError, RuntimeError) as error:
        raise Unavailable(
            f"cuda-bindings cannot use this driver: {error}", "install the cuda-bindings of the driver's CUDA version"
        ) from error


def _describe(driver: Any, device: Any) -> Gpu:
    def attribute(name: str) -> int:
        key = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        status, value = driver.cuDeviceGetAttribute(key, device)
        # A driver older than an attribute calls it invalid.
        return 0 if status == _INVALID_VALUE else int(_value((status, value)))

    product = _value(driver.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(errors="replace").strip()
    # The first version of the call gives a MIG instance its parent's UUID. Bindings 13 have only the second.
    get_uuid = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    identifier = uuid.UUID(bytes=bytes(_value(get_uuid(device)).bytes))
    api = _value(driver.cuDriverGetVersion())
    return Gpu(
        uuid=f"{'MIG' if 'MIG' in product.split() else 'GPU'}-{identifier}",
        product=product,
        arch=f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}",
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        driver=nvml.driver_version() or _module_version(),
        driver_api=f"{api // 1000}.{api % 1000 // 10}",
        features=frozenset(feature for feature, name in _FEATURE_ATTRIBUTES.items() if attribute(name)),
    )


def _module_version() -> str:
    with suppress(OSError):
        if found := re.search(rb"\b\d{3,}(\.\d+)+\b", Path("/proc/driver/nvidia/version").read_bytes()):
            return found[0].decode()
    return "unknown"


def _value(answer: tuple[Any, Any]) -> Any:
    status, value = answer
    _check(status)
    return value


def _check(status: Any) -> None:
    if status != 0:
        meaning, remedy = _FAULTS.get(int(status), ("the GPU driver failed", "see whether nvidia-smi works"))
        raise Unavailable(f"{meaning} ({status.name}, {int(status)})", remedy)
