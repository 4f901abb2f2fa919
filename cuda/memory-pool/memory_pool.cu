// A loop that needs a scratch buffer at every step: cudaMalloc, the stream-ordered pool, and one buffer kept.
//
//   nvcc -std=c++17 -O3 -arch=native memory_pool.cu -o memory-pool

#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

constexpr int kCount = 1 << 20;
constexpr size_t kBytes = kCount * sizeof(int);
constexpr int kThreads = 256;
constexpr int kSteps = 32;

__global__ void produce(int* scratch, int step) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    scratch[i] = i + step;
}

// Reads the scratch buffer backwards, so the two kernels cannot simply be merged.
__global__ void consume(const int* scratch, int* totals) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    totals[i] += scratch[kCount - 1 - i];
}

void work(int* scratch, int* totals, int step, cudaStream_t stream) {
    produce<<<kCount / kThreads, kThreads, 0, stream>>>(scratch, step);
    CHECK(cudaGetLastError());
    consume<<<kCount / kThreads, kThreads, 0, stream>>>(scratch, totals);
    CHECK(cudaGetLastError());
}

// snippet: steps
// cudaMalloc maps memory, and cudaFree waits for the device before it unmaps it.
void stepWithMalloc(int* totals, int step, cudaStream_t stream) {
    int* scratch;
    CHECK(cudaMalloc(&scratch, kBytes));
    work(scratch, totals, step, stream);
    CHECK(cudaFree(scratch));
}

// Both calls take their turn in the stream: nothing waits, and the next step gets the same memory back.
void stepWithPool(int* totals, int step, cudaStream_t stream) {
    int* scratch;
    CHECK(cudaMallocAsync(&scratch, kBytes, stream));
    work(scratch, totals, step, stream);
    CHECK(cudaFreeAsync(scratch, stream));
}
// end snippet

// snippet: threshold
// By default a pool gives its free memory back at every synchronisation. This tells it to keep it.
cudaMemPool_t keepPoolMemory() {
    cudaMemPool_t pool;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    std::uint64_t threshold = UINT64_MAX;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    return pool;
}
// end snippet

void requireTotals(const char* label, const int* totals) {
    std::vector<int> found(kCount);
    CHECK(cudaMemcpy(found.data(), totals, kBytes, cudaMemcpyDeviceToHost));
    for (int i = 0; i < kCount; ++i) {
        if (found[i] != kSteps * (kCount - 1 - i) + kSteps * (kSteps - 1) / 2) {
            std::fprintf(stderr, "FAILED: %s differs from the CPU reference at index %d\n", label, i);
            std::exit(EXIT_FAILURE);
        }
    }
}

// The best of several loops, after one that warms up. Allocation is the host's work, so the host's clock times it.
template <typename Step>
void measure(const char* label, int* totals, cudaStream_t stream, Step takeStep) {
    constexpr int kTimedLoops = 4;
    double best = INFINITY;
    for (int loop = 0; loop <= kTimedLoops; ++loop) {
        CHECK(cudaMemsetAsync(totals, 0, kBytes, stream));
        CHECK(cudaStreamSynchronize(stream));
        const auto start = std::chrono::steady_clock::now();
        for (int step = 0; step < kSteps; ++step) takeStep(totals, step, stream);
        CHECK(cudaStreamSynchronize(stream));
        const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
        if (loop > 0) best = std::min(best, elapsed.count());
    }
    requireTotals(label, totals);
    std::printf("%-22s %9.4f ms\n", label, best);
}

int main() {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    int *totals, *kept;
    CHECK(cudaMalloc(&totals, kBytes));
    CHECK(cudaMalloc(&kept, kBytes));
    const cudaMemPool_t pool = keepPoolMemory();

    std::printf("%d steps, each with %zu MiB of scratch\n", kSteps, kBytes >> 20);
    measure("cudaMalloc each step", totals, stream, stepWithMalloc);
    measure("pool each step", totals, stream, stepWithPool);
    measure("one buffer kept", totals, stream, [&](int* sums, int step, cudaStream_t s) { work(kept, sums, step, s); });

    std::uint64_t peakBytes;
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &peakBytes));
    std::printf("most buffers out of the pool at once: %zu\n", static_cast<size_t>(peakBytes / kBytes));
    std::printf("all results match the CPU reference\n");

    CHECK(cudaFree(totals));
    CHECK(cudaFree(kept));
    CHECK(cudaStreamDestroy(stream));
}
