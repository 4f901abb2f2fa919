"""Occupancy against NVIDIA's cuda_occupancy.h, with the limits of each architecture from libcu++."""

import pytest

from harness.model.occupancy import resident_warps
from tests.machine.toolkits.compilers import compiler

# Every number of registers at every block size, and every amount of shared memory in steps of half its granularity.
PROGRAM = r"""
#include <cstdio>
#include <cuda/devices>
#include <cuda_occupancy.h>

void sweep(cuda::arch_traits_t arch) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = arch.compute_capability_major, gpu.computeMinor = arch.compute_capability_minor;
    gpu.maxThreadsPerBlock = 1024, gpu.warpSize = 32, gpu.numSms = 1;
    gpu.maxThreadsPerMultiprocessor = arch.max_threads_per_multiprocessor;
    gpu.regsPerBlock = arch.max_registers_per_block, gpu.regsPerMultiprocessor = arch.max_registers_per_multiprocessor;
    gpu.sharedMemPerBlock = arch.max_shared_memory_per_block;
    gpu.sharedMemPerMultiprocessor = arch.max_shared_memory_per_multiprocessor;
    gpu.sharedMemPerBlockOptin = arch.max_shared_memory_per_block_optin;
    gpu.reservedSharedMemPerBlock = arch.reserved_shared_memory_per_block;
    auto print = [&](int registers, int fixed, int threads, int dynamic) {
        cudaOccFuncAttributes kernel;
        kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.numBlockBarriers = 1;
        kernel.sharedSizeBytes = fixed, kernel.maxDynamicSharedSizeBytes = dynamic;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
        cudaOccDeviceState state;
        cudaOccResult result;
        bool failed = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads, dynamic);
        std::printf("%d%d %d %d %d %d %d\n", gpu.computeMajor, gpu.computeMinor, registers, fixed, threads, dynamic,
                    failed ? -1 : result.activeBlocksPerMultiprocessor * ((threads + 31) / 32));
    };
    for (int threads = 32; threads <= 1024; threads += 32)
        for (int registers = 1; registers <= 255; ++registers) print(registers, 0, threads - registers % 32, 0);
    for (int bytes = 0; bytes <= 232 << 10; bytes += 64) {
        print(16, 0, 32, bytes);
        print(1 + bytes / 64 % 255, bytes % 49152, 1 + bytes / 64 % 1024, bytes - bytes % 49152 + 1);
    }
}

int main() { for (int number : {ARCHITECTURES}) sweep(cuda::arch_traits_for(cuda::arch_id(number))); }
"""
ARCHITECTURES = (50, 52, 53, 60, 61, 62, 70, 75, 80, 86, 87, 88, 89, 90, 100, 103, 107, 110, 120, 121)


def test_occupancy_is_of_whole_blocks():
    assert [resident_warps(arch, 64, 0) for arch in ("sm_75", "sm_86", "sm_90", "gfx90a")] == [32, 32, 32, None]
    assert [resident_warps("sm_90a", registers, 0) for registers in (48, 49, 64, 65)] == [40, 32, 32, 24]
    assert [resident_warps("sm_90", 12, shared, threads=64) for shared in (0, 9216, 25600)] == [64, 50, 18]


@pytest.mark.full
def test_occupancy_is_nvidias_over_the_whole_range(tmp_path):
    source = PROGRAM.replace("ARCHITECTURES", ", ".join(map(str, ARCHITECTURES)))
    newest = compiler("13.5")
    program, _ = newest.build(tmp_path, {"sweep.cu": source})
    rows = [tuple(map(int, line.split())) for line in newest.run([program], tmp_path).stdout.splitlines()]
    assert {row[0] for row in rows} == set(ARCHITECTURES)
    assert {f"sm_{number}" for number in ARCHITECTURES} >= {name.rstrip("af") for name in newest.toolkit.architectures}

    def ours(number, registers, fixed, threads, dynamic):
        as_cuobjdump = fixed + 1024 * (number >= 90 and fixed > 0)
        return resident_warps(f"sm_{number}", registers, as_cuobjdump, threads, dynamic)

    assert (len(rows), [row for row in rows if ours(*row[:-1]) != row[-1]][:10]) == (311_720, [])
