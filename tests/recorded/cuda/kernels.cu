// Built by nvcc 13.0 with -O3 -arch=sm_90 -fatbin -Xptxas -v, which printed build.log and wrote kernels.fatbin.
// usage.txt is what `cuobjdump -res-usage` and `-xelf all -xptx all` print of it, and kernels.txt is `nvdisasm -c`.
#include <cassert>
#include <cstdio>

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ const float* chosen = weights + 1;

__device__ __noinline__ float scaled(float x) { return x * *chosen; }

template <int Pad>
__global__ void __launch_bounds__(64) tiled(float* data, int n) {
    __shared__ float tile[32 + Pad];
    int unused;
    assert(n > 0);
    tile[threadIdx.x] = scaled(data[threadIdx.x]) + weights[2];
    __syncthreads();
    if (n == 7) printf("seven %f\n", tile[0]);
    data[threadIdx.x] = tile[31 - threadIdx.x];
}

template __global__ void tiled<1>(float*, int);
