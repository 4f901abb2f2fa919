"""The profiler of each toolchain."""

from harness.profilers.base import Profiler
from harness.profilers.ncu import Ncu
from harness.profilers.rocprof import Rocprof

PROFILERS: dict[str, Profiler] = {
    "cuda": Ncu(),
    "hip": Rocprof(),
}
