"""How many warps of a kernel fit on one multiprocessor. The tests hold this to NVIDIA's cuda_occupancy.h."""

from harness.model.compatibility import capability

# Warps, blocks and KiB of shared memory for each multiprocessor. An unlisted capability is like the one before it.
_LIMITS = {
    (5, 0): (64, 32, 64), (5, 2): (64, 32, 96), (5, 3): (64, 32, 64), (6, 1): (64, 32, 96), (6, 2): (64, 32, 64),
    (7, 0): (64, 32, 96), (7, 5): (32, 16, 64), (8, 0): (64, 32, 164), (8, 6): (48, 16, 100), (8, 7): (48, 16, 164),
    (8, 8): (48, 16, 100), (8, 9): (48, 24, 100), (9, 0): (64, 32, 228), (10, 1): (48, 24, 228),
    (10, 3): (64, 32, 228), (10, 7): (32, 16, 228), (11, 0): (48, 24, 228), (12, 0): (48, 24, 100),
}  # fmt: skip
_REGISTERS, _REGISTER_GRAIN, _RESERVED_BYTES = 65536, 256, 1024


def resident_warps(arch: str, registers: int, shared_bytes: int, threads: int = 256, dynamic: int = 0) -> int | None:
    """`shared_bytes` is static shared memory as cuobjdump gives it. None for an architecture that is not NVIDIA's."""
    if (has := capability(arch)) is None:
        return None
    most_warps, blocks, shared_kib = _LIMITS[max((known for known in _LIMITS if known <= has), default=min(_LIMITS))]
    warps, for_a_warp = -(-threads // 32), _round_up(max(registers, 1) * 32, _REGISTER_GRAIN)
    # The driver keeps 1 KiB of each block from 8.0 on. From 9.0, a figure that is not 0 includes it.
    static = max(shared_bytes, _RESERVED_BYTES) if has[0] >= 9 else shared_bytes + _RESERVED_BYTES * (has[0] == 8)
    shared = _round_up(max(static + dynamic, 1), 128 if has[0] >= 8 else 256)
    most_registers = _REGISTERS // 2 if has in ((5, 3), (6, 2)) else _REGISTERS
    if for_a_warp * _round_up(warps, 4) > most_registers or (has[0] < 7 and shared > 48 << 10):
        return 0
    files = 2 if has == (6, 0) else 4
    by_registers = _REGISTERS // files // for_a_warp * files
    return warps * min(blocks, min(most_warps, by_registers) // warps, (shared_kib << 10) // shared)


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
