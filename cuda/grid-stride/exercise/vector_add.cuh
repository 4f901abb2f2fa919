// The exercise: complete addGridStride and fillTheDevice, build explicit.cu beside this file, and hand this file in.

#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

// Correct, but one thread does all the work.
__global__ void addAlone(const int* x, int* y, size_t n) {
    for (size_t i = 0; i < n; ++i) y[i] += x[i];
}

// Do the same with a grid of any size.
__global__ void addGridStride(const int* x, int* y, size_t n) {
    // Your code goes here.
}

struct Launch {
    void (*kernel)(const int*, int*, size_t);
    int blocks;
    int threads;
};

// Choose as many blocks as the device can hold at once.
inline Launch fillTheDevice() {
    return {addGridStride, 1, 1};
}

struct Job {
    Launch launch;
    size_t n;
};

inline Job readArguments(int argc, char** argv) {
    if (argc == 3) {
        char* end;
        const long long n = std::strtoll(argv[2], &end, 10);
        if (*end == '\0' && n > 0 && n <= INT_MAX) {
            if (std::strcmp(argv[1], "exercise") == 0) return {{addAlone, 1, 1}, static_cast<size_t>(n)};
            if (std::strcmp(argv[1], "solution") == 0) return {fillTheDevice(), static_cast<size_t>(n)};
        }
    }
    std::fprintf(stderr, "usage: grid-stride exercise|solution SIZE, with SIZE from 1 to %d\n", INT_MAX);
    std::exit(2);
}

inline void addOnDevice(Launch launch, const int* x, int* y, size_t n) {
    launch.kernel<<<launch.blocks, launch.threads>>>(x, y, n);
    CHECK(cudaGetLastError());
}

// An empty launch loads the kernel and leaves the data alone.
inline void warmUp(Launch launch) {
    addOnDevice(launch, nullptr, nullptr, 0);
    CHECK(cudaDeviceSynchronize());
}

inline void describe(Job job) {
    std::printf("%zu integers, launched as <<<%d, %d>>>\n", job.n, job.launch.blocks, job.launch.threads);
}

// Times one phase, up to the moment when the device has finished too.
template <typename Work>
void phase(const char* label, Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    CHECK(cudaDeviceSynchronize());
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("%-12s %10.4f ms\n", label, elapsed.count());
}

inline void fill(int* x, int* y, size_t n) {
    for (size_t i = 0; i < n; ++i) {
        x[i] = static_cast<int>(i);
        y[i] = -x[i];
    }
}

inline void addOnHost(const int* x, int* y, size_t n) {
    for (size_t i = 0; i < n; ++i) y[i] += x[i];
}

// y starts as -i and has i added twice, once on each side.
inline void requireIndices(const int* y, size_t n) {
    for (size_t i = 0; i < n; ++i) {
        if (y[i] != static_cast<int>(i)) {
            std::fprintf(stderr, "FAILED: y[%zu] is %d\n", i, y[i]);
            std::exit(EXIT_FAILURE);
        }
    }
    std::printf("y[i] equals i everywhere\n");
}
