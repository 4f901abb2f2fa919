"""The quantities of a trace, and what CUDA's errors mean."""

import math
import re
from typing import NamedTuple

from msgspec.structs import replace

from harness.model.records import Activity, FailedCall, Trace
from harness.text import lazy_regex

DURATION = "duration"
UNIFIED_MEMORY = "unified memory"
TO_DEVICE, TO_HOST, ON_DEVICE, ON_HOST, PEERS = DIRECTIONS = (
    "host to device",
    "device to host",
    "device to device",
    "host to host",
    "peer to peer",
)
# The GPU's timer steps by 32 ns, so a percentage of a very short kernel's time cannot be measured.
LEAST_NANOSECONDS = 100
# If one of these calls fails, work was not done. Other calls are queries, which a correct program may see fail.
_DOES_WORK = lazy_regex("launch|memcpy|memset|alloc|memcreate|synchronize", re.IGNORECASE)
# These answer a question by failing: MPI and UCX ask whether a pointer is the GPU's, and whether there is a context.
_PROBE = lazy_regex(
    r"cu(?:da)?(?:MemRetainAllocationHandle|PointerGetAttribute|MemGet(?:Handle)?(?:For)?AddressRange|MemGetAllocation"
    r"|(?:Mem)?HostGetFlags|CtxGet(?:Device|Id|Flags|ApiVersion)|GetProcAddress)"
)
# By the whole name of the file, or its place in an installed package. A user's libtorch_myops.so is none of them.
_LIBRARY = lazy_regex(
    r"(?:^|/)(lib(?:cublas(?:Lt|Mp)?|cudnn(?:_(?:adv|cnn|ops|graph|heuristic|engines)\w*)?|cufft(?:w|Mp)?|curand"
    r"|cusolver(?:Mg|Mp)?|cusparse(?:Lt)?|cutensor(?:Mg)?|nccl|npp(?:c|s|i(?:al|cc|dei|f|g|m|st|su|tc))|nvjpeg(?:2k)?"
    r"|nvinfer(?:_plugin|_lean|_dispatch)?|torch(?:_cpu|_python|_nvshmem|_cuda(?:_cu|_cpp|_linalg)?)?|c10(?:_cuda)?))"
    r"(?:-[0-9a-f]{8})?\.so[.\d]*$"
    r"|/(?:site|dist)-packages/(?:(cupy|numba|triton)(?:_cuda)?|(jax)(?:lib|_plugins|_cuda\d+_plugin))/.*\.so$"
    r"|/(cupy)_backends/cuda/.*\.so$|/__(triton)_launcher[^/]*$"
)
# After one of these errors the context is unusable, whichever call reported it.
_STICKY = frozenset({226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911})
_BAD_LAUNCH = "a block may have 1,024 threads at most, no size may be 0, and shared memory has a limit"
_ERRORS = {
    1: ("cudaErrorInvalidValue", "a pointer, size or direction is wrong"),
    2: ("cudaErrorMemoryAllocation", "the GPU has too little free memory, or the size is wrong"),
    9: ("cudaErrorInvalidConfiguration", _BAD_LAUNCH),
    12: ("cudaErrorInvalidPitchValue", "the pitch is less than a row's width"),
    13: ("cudaErrorInvalidSymbol", "the symbol is not a __device__ or __constant__ variable"),
    21: ("cudaErrorInvalidMemcpyDirection", "the copy's direction does not match the pointers"),
    98: ("cudaErrorInvalidDeviceFunction", "the kernel was not built for this GPU"),
    101: ("cudaErrorInvalidDevice", "the program is given one GPU, which is device 0"),
    209: ("cudaErrorNoKernelImageForDevice", "the program embeds no code that runs on this GPU"),
    222: ("cudaErrorUnsupportedPtxVersion", "its PTX is newer than the driver"),
    226: ("cudaErrorContained", "an earlier kernel made a bad access to a peer's memory, or the hardware failed"),
    400: ("cudaErrorInvalidResourceHandle", "a stream or event was destroyed, or never created"),
    700: ("cudaErrorIllegalAddress", "an earlier kernel used a bad address, which memcheck can find"),
    701: ("cudaErrorLaunchOutOfResources", "the kernel uses too many registers for a block of this size"),
    702: ("cudaErrorLaunchTimeout", "an earlier kernel ran longer than a GPU with a display allows"),
    710: ("cudaErrorAssert", "an assert failed in an earlier kernel"),
    715: ("cudaErrorIllegalInstruction", "an earlier kernel ran an illegal instruction"),
    716: ("cudaErrorMisalignedAddress", "an earlier kernel used a misaligned address, which memcheck can find"),
    719: ("cudaErrorLaunchFailure", "an earlier kernel trapped or faulted, which memcheck can find"),
    720: ("cudaErrorCooperativeLaunchTooLarge", "the grid has more blocks than the GPU holds at once"),
    721: ("cudaErrorTensorMemoryLeak", "an earlier kernel ended without freeing its tensor memory"),
    810: ("cudaErrorMpsClientTerminated", "the Multi-Process Service ended this client"),
    900: ("cudaErrorStreamCaptureUnsupported", "the call is not allowed while a stream is captured"),
    911: ("cudaErrorExternalDevice", "a device outside the GPU reported an error"),
}


class Variant(NamedTuple):
    symbol: str
    module: str


def unit_of(quantity: str) -> str:
    return "ns" if quantity == DURATION else "byte" if "bytes" in quantity else ""


def is_fact(activity: Activity, quantity: str) -> bool:
    """Whether the quantity must match exactly if it was steady in the baseline. Page faults depend on timing."""
    return quantity != DURATION and activity.kind != UNIFIED_MEMORY


def library_of(path: str) -> str | None:
    """The name of NVIDIA's or a framework's library at this path; None for the program's own code."""
    found = _LIBRARY.search(path)
    return found and found[found.lastindex or 0]


def is_probe(call: str, code: int) -> bool:
    return code not in _STICKY and bool(_PROBE.match(call))


def is_failure(call: FailedCall) -> bool:
    """A library's own failed call is not a failure: libraries try allocations and launches to see what fits."""
    does_work = bool(_DOES_WORK.search(call.name)) and not is_probe(call.name, call.code)
    return call.code in _STICKY or (call.library is None and does_work)


def error_name(code: int) -> str:
    return f"{_ERRORS[code][0]} ({code})" if code in _ERRORS else f"error {code}"


def likely_cause(call: FailedCall) -> str | None:
    if call.code == 1 and "Launch" in call.name:
        return _BAD_LAUNCH
    return _ERRORS[call.code][1] if call.code in _ERRORS else None


def merge_traces(first: Trace, second: Trace) -> Trace:
    """The runs of both, with the first one's provenance. What a run did not do counts as 0 in it."""

    def joined(old: dict[str, list[int]], new: dict[str, list[int]]) -> dict[str, list[int]]:
        return {
            name: old.get(name, [0] * first.runs * (name != DURATION))
            + new.get(name, [0] * second.runs * (name != DURATION))
            for name in old | new
        }

    activities = []
    old, new = ({(each.kind, each.name): each for each in trace.activities} for trace in (first, second))
    for kind, name in sorted(old | new):
        a, b = (side.get((kind, name)) or Activity(kind=kind, name=name) for side in (old, new))
        activities.append(replace(a, numbers=joined(a.numbers, b.numbers), shapes=joined(a.shapes, b.shapes)))
    calls = {call_key(call): call for call in (*first.failed_calls, *second.failed_calls)}
    counts = joined(*({call_key(call): call.counts for call in trace.failed_calls} for trace in (first, second)))
    return replace(
        first,
        runs=first.runs + second.runs,
        processes=min(first.processes, second.processes),
        activities=activities,
        failed_calls=[replace(call, counts=counts[key]) for key, call in calls.items()],
        gap=first.gap or second.gap,
    )


def call_key(call: FailedCall) -> str:
    return f"{call.name} {call.code} {call.kernel} {call.library}"


def same_within(nanoseconds: float, threshold: float) -> float:
    """How far from 0 the logarithm of a ratio may be, for a kernel of this time to count as the same."""
    return math.log1p(max(threshold, LEAST_NANOSECONDS / nanoseconds))
