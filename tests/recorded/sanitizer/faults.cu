// One planted fault for each argument, for recording the sanitizer's output.
#include <cstdio>
#include <cstdlib>
#include <string>

__global__ void sound(int* data) { data[threadIdx.x] = 1; }

template <int Offset>
__global__ void overrun(int* data) {
    data[threadIdx.x + Offset] = 1;
}

__device__ __noinline__ int fetch(const int* data, int index) { return data[index]; }

__global__ void nested(int* data) { data[0] = fetch(data, 40); }

__global__ void library(int* data) { atomicAdd(data + 40, 1); }

__global__ void race(int* data) {
    __shared__ int cells[64];
    cells[threadIdx.x] = threadIdx.x;
    data[threadIdx.x % 32] = cells[63 - threadIdx.x];
}

__global__ void unset(int* data) { data[threadIdx.x] += 1; }

__global__ void diverge(int* data) {
    if (threadIdx.x <= 16) __syncwarp(0xffff);
    data[threadIdx.x] = 1;
}

int main(int, char** argv) {
    std::string mode = argv[1];
    if (mode == "host") return 0;
    int *data, copy[32];
    cudaMalloc(&data, sizeof copy);
    if (mode == "overrun") overrun<4><<<1, 32>>>(data);
    else if (mode == "nested") nested<<<1, 1>>>(data);
    else if (mode == "library") library<<<1, 1>>>(data);
    else if (mode == "race") race<<<1, 64>>>(data);
    else if (mode == "unset") unset<<<1, 4>>>(data);
    else if (mode == "diverge") diverge<<<1, 32>>>(data);
    else if (mode == "copy") cudaMemcpy(copy, data, sizeof copy, cudaMemcpyDeviceToHost);
    else sound<<<1, 32>>>(data);
    std::printf("finished: %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
    if (mode == "crash") std::abort();
    return mode == "fail" ? 3 : 0;
}
