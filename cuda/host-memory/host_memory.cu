// Copies to and from the GPU, out of pageable and pinned host memory.
//
//   nvcc -std=c++17 -O3 -arch=native host_memory.cu -o host-memory -lcuda

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

inline void check(CUresult status, const char* call) {
    if (status != CUDA_SUCCESS) {
        const char* reason;
        if (cuGetErrorString(status, &reason) != CUDA_SUCCESS) reason = "unknown driver status";
        std::fprintf(stderr, "%s: %s\n", call, reason);
        std::exit(EXIT_FAILURE);
    }
}

constexpr int kCount = 1 << 24;
constexpr size_t kBytes = kCount * sizeof(int);
constexpr int kThreads = 256;

// Changes the data between the two copies, so that the check passes only if both really happened.
__global__ void negate(int* values) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    values[i] = -values[i];
}

// The best rate of several copies, in GB/s. The host's clock also counts the staging that the driver does.
double copyRate(void* to, const void* from, cudaMemcpyKind direction) {
    constexpr int kTimedCopies = 5;
    double best = INFINITY;
    for (int i = 0; i <= kTimedCopies; ++i) {
        const auto start = std::chrono::steady_clock::now();
        CHECK(cudaMemcpy(to, from, kBytes, direction));
        CHECK(cudaDeviceSynchronize());
        const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        if (i > 0) best = std::min(best, seconds.count());
    }
    return kBytes / best / 1e9;
}

void roundTrip(const char* label, int* host, int* device) {
    std::iota(host, host + kCount, 0);
    const double up = copyRate(device, host, cudaMemcpyHostToDevice);
    negate<<<kCount / kThreads, kThreads>>>(device);
    CHECK(cudaGetLastError());
    const double down = copyRate(host, device, cudaMemcpyDeviceToHost);
    for (int i = 0; i < kCount; ++i) {
        if (host[i] != -i) {
            std::fprintf(stderr, "FAILED: %s holds %d at index %d\n", label, host[i], i);
            std::exit(EXIT_FAILURE);
        }
    }
    std::printf("%14s to device   %6.2f GB/s\n", label, up);
    std::printf("%14s from device %6.2f GB/s\n", label, down);
}

int main() {
    // The runtime's first call also makes the context that the driver API needs below.
    int* device;
    CHECK(cudaMalloc(&device, kBytes));
    CHECK(cudaMemset(device, 0, kBytes));
    negate<<<kCount / kThreads, kThreads>>>(device);  // warm-up
    CHECK(cudaGetLastError());
    std::printf("each copy moves %zu MiB\n", kBytes >> 20);

    // snippet: allocations
    std::vector<int> pageable(kCount);
    roundTrip("pageable", pageable.data(), device);

    int* pinned;
    CHECK(cudaMallocHost(&pinned, kBytes));
    roundTrip("cudaMallocHost", pinned, device);
    CHECK(cudaFreeHost(pinned));

    void* pinnedByDriver;
    CHECK(cuMemAllocHost(&pinnedByDriver, kBytes));
    roundTrip("cuMemAllocHost", static_cast<int*>(pinnedByDriver), device);
    CHECK(cuMemFreeHost(pinnedByDriver));
    // end snippet

    std::printf("all results match the CPU reference\n");
    CHECK(cudaFree(device));
}
