// The program behind the recorded traces. Its argument chooses what it does, and it checks no error.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

__global__ void fill(float* p) { p[blockIdx.x * blockDim.x + threadIdx.x] = 1.0f; }

template <int Tag>
__global__ void spin(float* p, int rounds) {
    float x = threadIdx.x;
    for (int i = 0; i < rounds; ++i) x = fmaf(x, 0.999f, 1.0f);
    p[threadIdx.x] = x;
}

__global__ void unused(float* p) { *p = 0; }

int main(int, char** argv) {
    const std::string mode = argv[1];
    float *device, *pinned, *pageable = static_cast<float*>(calloc(1, 1 << 20));
    if (mode == "first-call-allocates") cudaMalloc(&device, size_t(1) << 50);
    if (mode == "first-call-launches") fill<<<1, 2048>>>(nullptr);
    cudaMalloc(&device, 1 << 24);
    cudaMallocHost(&pinned, 1 << 20);

    nvtxRangePushA("upload");
    cudaMemcpy(device, mode == "pageable" ? pageable : pinned, 1 << 20, cudaMemcpyHostToDevice);
    nvtxRangePop();
    if (mode != "no-fill") fill<<<64, mode == "bad-launch" ? 2048 : mode == "narrow" ? 128 : 256>>>(device);
    for (int i = 0; i < 5; ++i) spin<0><<<1, 128>>>(device, mode == "slower" ? 115000 : 100000);
    spin<1><<<1, 32>>>(device, 10);
    cudaStreamQuery(0);
    cudaMemcpy(pageable, device, 1 << 10, cudaMemcpyDeviceToHost);

    if (mode == "bad-copy") cudaMemcpy(device, pageable, size_t(1) << 40, cudaMemcpyDeviceToDevice);
    if (mode == "bad-query") cudaSetDevice(7);
    if (mode == "bad-address") fill<<<1, 32>>>(nullptr);
    if (mode == "million")
        for (int i = 0; i < 1000000; ++i) fill<<<1 + i % 1000, 32>>>(device);
    if (mode == "threads") std::thread([&] { fill<<<64, 256>>>(device); }).join();
    if (mode == "graph") {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t runnable;
        cudaStreamCreate(&stream);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
        fill<<<64, 256, 0, stream>>>(device);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&runnable, graph, 0);
        for (int i = 0; i < 3; ++i) cudaGraphLaunch(runnable, stream);
    }
    if (mode == "no-wait")
        for (int i = 0; i < 3; ++i) spin<0><<<1, 128>>>(device, 100000000);
    else
        cudaDeviceSynchronize();
    if (mode == "reset") cudaDeviceReset();
    std::puts("finished");
    std::fflush(stdout);
    if (mode == "quick-exit") _exit(0);
}
