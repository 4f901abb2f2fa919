"""How many warps of a kernel fit on one multiprocessor, from NVIDIA's table of compute capabilities."""

import math

from harness.model.compatibility import capability

# Warps, and KiB of shared memory, for each multiprocessor. A capability that is not listed is like the one before it.
_LIMITS = {
    (5, 0): (64, 64), (5, 2): (64, 96), (5, 3): (64, 64), (6, 1): (64, 96), (6, 2): (64, 64), (7, 0): (64, 96),
    (7, 5): (32, 64), (8, 0): (64, 164), (8, 6): (48, 100), (8, 7): (48, 164), (8, 8): (48, 100), (9, 0): (64, 228),
    (11, 0): (48, 228), (12, 0): (48, 100),
}  # fmt: skip
# A build does not show how a kernel is launched, so blocks are taken to have 256 threads.
_WARPS_IN_A_BLOCK = 8
# A multiprocessor has four register files, and gives each thread a multiple of 8 registers.
_FILES, _REGISTERS_IN_A_FILE, _GRAIN = 4, 16384, 8


def resident_warps(arch: str, registers: int, shared_bytes: int) -> int | None:
    """None for an architecture that is not NVIDIA's."""
    if (has := capability(arch)) is None:
        return None
    most, shared_kib = _LIMITS[max((known for known in _LIMITS if known <= has), default=min(_LIMITS))]
    by_registers = _FILES * (_REGISTERS_IN_A_FILE // (32 * _GRAIN * max(math.ceil(registers / _GRAIN), 1)))
    # The driver keeps 1 KiB of each block for itself from 8.0 on, and from 9.0 the kernel's own figure includes it.
    in_a_block = shared_bytes + (1024 if has[0] == 8 else 0)
    by_shared = shared_kib * 1024 // max(in_a_block, 1) * _WARPS_IN_A_BLOCK
    return min(most, by_registers, by_shared)
