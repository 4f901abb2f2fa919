"""Which profiler metrics are facts, and how far each of the others may move."""

import math
import re
from statistics import median

from harness.judge import bands
from harness.model.metrics import COUNTED, DERIVED, DURATION, THEORETICAL_OCCUPANCY, usual_name
from harness.model.numbers import Band
from harness.model.records import KernelProfile, Metric
from harness.text import lazy_regex

# These describe the machine, the process or the profiler's sampling, and not the kernel.
_CIRCUMSTANTIAL = lazy_regex(
    r"(?:device|profiler|numa|nvlink|c2clink|pcie)__|launch__(?:kernel_name|function_pcs|(?:context|stream|device|graph\w*)_id)"
    r"|.*(?:pcsamp|pmsampling|Triage|_realtime)|Maximum (?:Buffer Size|Sampling Interval)|# Pass Groups|Dropped Samples"
)
_BEYOND_L1 = lazy_regex(r"(?:dram|lts|lrc|fbpa)__|l1tex__m_|.*_lookup_(?:hit|miss)")
_HIT_RATE = lazy_regex(r"hit[ _]rate", re.IGNORECASE)
_STATIC = lazy_regex(r"launch__|sm(?:sp)?__maximum_warps|Block Limit|Theoretical|Waves Per SM|Threads$")
_OVER_TIME = lazy_regex(r"cycle|/s$|pct_of_peak|stall|issue|eligible|active|throughput|busy|bandwidth|%", re.IGNORECASE)

# A move must also exceed these amounts; docs/measured.md gives the noise that they were set against.
_TIME_FLOOR_NS = 3_000
_TRAFFIC_FLOOR_BYTES = 4 << 20
_SECTOR_BYTES = 32
_HIT_RATE_FLOOR = 15.0
_PERCENT_FLOOR = 5.0
_CONFLICTS_PER_WARP_FLOOR = 0.25
_CONFLICT_FLOOR = 64
_CONFLICT_FLOOR_FOR_UNKNOWN_SIZE = 1_000
# Below this, the cost of starting a kernel decides its rates, hit rates, cycles and stalls.
SHORT_KERNEL_NS = 5_000


def is_counted(name: str) -> bool:
    """Whether the metric must match exactly if it was steady in the baseline."""
    return bool(COUNTED.fullmatch(usual_name(name)))


def is_steady(name: str, metric: Metric) -> bool:
    return is_counted(name) and len(metric.samples) > 1 and len(set(metric.samples)) == 1


def is_circumstantial(name: str, metric: Metric) -> bool:
    """Whether the metric describes the machine and not the kernel. Clock rates do, since they are never locked."""
    return metric.unit == "hz" or bool(_CIRCUMSTANTIAL.match(name))


def is_too_short(name: str, metric: Metric, kernel: KernelProfile) -> bool:
    """Whether the metric depends on time, in a kernel too short for that to mean anything."""
    duration = _duration(kernel)
    timed = _OVER_TIME.search(f"{name} {metric.unit}") and not _STATIC.match(name)
    return bool(timed) and duration is not None and duration < SHORT_KERNEL_NS and not is_counted(name)


def band_of(name: str, metric: Metric, kernel: KernelProfile | None = None) -> Band:
    """The values that raise no alarm. Without its `kernel`, the floors that depend on a kernel's size are left out."""
    if is_steady(name, metric):
        return Band(metric.samples[0], metric.samples[0])
    learned = bands.band_of(metric.samples)
    middle, floor = median(metric.samples), _floor(usual_name(name), metric, kernel)
    low = min(learned.low, middle - floor)
    return Band(max(low, 0) if min(metric.samples) >= 0 else low, max(learned.high, middle + floor))


def _floor(name: str, metric: Metric, kernel: KernelProfile | None) -> float:
    if name in DERIVED:
        return _HIT_RATE_FLOOR / 100 if _HIT_RATE.search(name) else _PERCENT_FLOOR / 100
    if name == THEORETICAL_OCCUPANCY or _STATIC.match(name):
        return 0
    if metric.unit == "ns":
        return _TIME_FLOOR_NS
    if _HIT_RATE.search(name):
        return _HIT_RATE_FLOOR
    duration = _duration(kernel) if kernel else None
    # What depends on time is as uncertain as the kernel's duration.
    timing = abs(median(metric.samples)) * _TIME_FLOOR_NS / duration if duration else 0
    if metric.unit == "%":
        return max(_PERCENT_FLOOR, timing)
    if "bank_conflicts" in name:
        warps = _warps(kernel) if kernel else None
        return max(_CONFLICT_FLOOR, warps * _CONFLICTS_PER_WARP_FLOOR) if warps else _CONFLICT_FLOOR_FOR_UNKNOWN_SIZE
    if metric.unit.endswith("/s"):
        return max(timing, _traffic_floor(metric.unit) / duration * 1e9 if duration else 0)
    if _OVER_TIME.search(f"{name} {metric.unit}"):
        return max(timing, 1)
    return _traffic_floor(metric.unit) if _BEYOND_L1.match(name) and ".ratio" not in name else 1


def _traffic_floor(unit: str) -> float:
    return _TRAFFIC_FLOOR_BYTES if unit.startswith("byte") else _TRAFFIC_FLOOR_BYTES / _SECTOR_BYTES


def _duration(kernel: KernelProfile) -> float | None:
    metric = kernel.metrics.get(DURATION) or kernel.metrics.get("Duration")
    return median(metric.samples) if metric and metric.samples else None


def _warps(kernel: KernelProfile) -> float | None:
    sides = [int(side) for size in (kernel.grid, kernel.block) for side in re.findall(r"\d+", size)[:3]]
    return math.prod(sides) / 32 if kernel.grid and kernel.block else None
