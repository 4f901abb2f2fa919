"""The profiler of each toolchain."""

from harness.profilers.base import Profiler
from harness.profilers.ncu import Ncu

PROFILERS: dict[str, Profiler] = {
    "cuda": Ncu(),
}
