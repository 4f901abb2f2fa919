// What managed.cu and mapped.cu have in common: the kernel, the explicit baseline, the table and the checks.

#pragma once

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

constexpr int kCount = (16 << 20) + 611;  // not a multiple of the block, so the bounds check matters
constexpr size_t kBytes = kCount * sizeof(float);
constexpr int kThreads = 256;
constexpr int kDevice = 0;

// snippet: kernel
__global__ void vectorAdd(const float* a, const float* b, float* sum, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}
// end snippet

struct Vectors {
    float *a, *b, *sum;
};

inline void launch(Vectors v) {
    vectorAdd<<<(kCount + kThreads - 1) / kThreads, kThreads>>>(v.a, v.b, v.sum, kCount);
    CHECK(cudaGetLastError());
}

// Two ramps whose sums need rounding. The result starts as a value that no sum has.
inline void fill(Vectors v) {
    for (int i = 0; i < kCount; ++i) {
        v.a[i] = 0.1f * i;
        v.b[i] = 1.0f / (1 + i % 1000);
        v.sum[i] = -1;
    }
}

struct HostVectors {
    std::vector<float> a, b, sum;

    HostVectors() : a(kCount), b(kCount), sum(kCount) { fill({a.data(), b.data(), sum.data()}); }
};

inline int attribute(cudaDeviceAttr which) {
    int value;
    CHECK(cudaDeviceGetAttribute(&value, which, kDevice));
    return value;
}

// snippet: paradigm
inline const char* paradigm() {
    if (!attribute(cudaDevAttrManagedMemory)) return "no unified memory";
    if (!attribute(cudaDevAttrConcurrentManagedAccess)) return "limited unified memory";
    if (!attribute(cudaDevAttrPageableMemoryAccess)) return "full unified memory, for managed allocations only";
    if (!attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables)) return "full unified memory, software coherence";
    return "full unified memory, hardware coherence";
}
// end snippet

inline void describeDevice() {
    std::printf("managedMemory: %d\n", attribute(cudaDevAttrManagedMemory));
    std::printf("concurrentManagedAccess: %d\n", attribute(cudaDevAttrConcurrentManagedAccess));
    std::printf("pageableMemoryAccess: %d\n", attribute(cudaDevAttrPageableMemoryAccess));
    std::printf("pageableMemoryAccessUsesHostPageTables: %d\n",
                attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables));
    std::printf("paradigm: %s\n\n", paradigm());
}

// Milliseconds that the default stream takes over `work`.
template <typename Work>
float timeOnce(Work work) {
    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    CHECK(cudaEventRecord(start));
    work();
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    float ms;
    CHECK(cudaEventElapsedTime(&ms, start, stop));
    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(stop));
    return ms;
}

inline float timeOneLaunch(Vectors v) {
    return timeOnce([&] { launch(v); });
}

inline float timeMeanLaunch(Vectors v) {
    constexpr int kWarmUps = 3, kTimedLaunches = 10;
    for (int i = 0; i < kWarmUps; ++i) launch(v);
    const float ms = timeOnce([&] {
        for (int i = 0; i < kTimedLaunches; ++i) launch(v);
    });
    return ms / kTimedLaunches;
}

inline void printRow(const char* label, float ms) { std::printf("%-36s %9.4f ms\n", label, ms); }

// The baseline: device memory and copies by hand. Leaves its result in host.sum and returns the mean launch time.
inline float runExplicit(HostVectors& host) {
    Vectors device;
    for (float** array : {&device.a, &device.b, &device.sum}) CHECK(cudaMalloc(array, kBytes));
    CHECK(cudaMemcpy(device.a, host.a.data(), kBytes, cudaMemcpyDefault));
    CHECK(cudaMemcpy(device.b, host.b.data(), kBytes, cudaMemcpyDefault));
    const float ms = timeMeanLaunch(device);
    CHECK(cudaMemcpy(host.sum.data(), device.sum, kBytes, cudaMemcpyDefault));
    for (float* array : {device.a, device.b, device.sum}) CHECK(cudaFree(array));
    return ms;
}

inline void requireSameBits(const char* what, const float* left, const float* right) {
    if (std::memcmp(left, right, kBytes) != 0) {
        std::fprintf(stderr, "FAILED: %s differ\n", what);
        std::exit(EXIT_FAILURE);
    }
}

// `host` holds the explicit result, and `other` the result from the memory under study.
inline void requireAgreement(const HostVectors& host, const float* other) {
    std::vector<float> reference(kCount);
    for (int i = 0; i < kCount; ++i) reference[i] = host.a[i] + host.b[i];
    requireSameBits("the explicit result and the CPU reference", host.sum.data(), reference.data());
    requireSameBits("the second result and the CPU reference", other, reference.data());
    requireSameBits("the two results", host.sum.data(), other);
    std::printf("\nboth results match the CPU reference and each other, bit for bit\n");
}
