// kernels.bundle is this program's .hip_fatbin section, and kernels.txt is `llvm-objdump -d -z` of its code object.
// Built by hipcc 5.2 (clang 15) with -O3 --offload-arch=gfx90a --hipcc-func-supp.
#include <hip/hip_runtime.h>

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ const float* chosen = weights + 1;
__device__ int unread = 7;

__device__ __attribute__((noinline)) float scaled(float x) { return x * *chosen; }

static __global__ void calls(float* data, int n) {
    for (int i = 0; i < n; ++i) data[i] = scaled(data[i]);
}

template <int Padding>
__global__ void __launch_bounds__(64) tiled(float* data) {
    __shared__ float tile[32 + Padding];
    tile[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = tile[31 - threadIdx.x];
}

int main() {
    tiled<1><<<1, 32>>>(nullptr);
    calls<<<1, 1>>>(nullptr, 0);
}
