// How close a copy comes to the DRAM's peak, and what changes when the data fits in the L2 cache.
//
//   nvcc -std=c++17 -O3 -arch=native bandwidth.cu -o bandwidth

#include <cuda_runtime.h>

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

constexpr size_t kMiB = 1 << 20;
constexpr size_t kBytes = 256 * kMiB;
constexpr unsigned kThreads = 256;

// snippet: copies
__global__ void copyScalar(const unsigned* in, unsigned* out) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

// Sixteen bytes a thread: the same number of threads keeps four times as much data in flight.
__global__ void copyVector(const uint4* in, uint4* out) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i];
}

// The same, telling the caches that the data will not be wanted again.
__global__ void copyStreaming(const uint4* in, uint4* out) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    __stcs(&out[i], __ldcs(&in[i]));
}
// end snippet

constexpr size_t kRereadBytes = 512 * kMiB;
constexpr unsigned kLoadsPerThread = 16;
constexpr unsigned kRereadThreads = kRereadBytes / sizeof(uint4) / kLoadsPerThread;
constexpr unsigned kRereadWarps = kRereadThreads / 32;

// snippet: reread
// Always reads kRereadBytes, going round and round the start of the buffer. __ldcg keeps the L1 cache out of it.
template <int WorkingSetMiB>
__global__ void reread(const uint4* in, unsigned* warpSums) {
    constexpr unsigned kVectors = WorkingSetMiB * kMiB / sizeof(uint4);
    const unsigned first = blockIdx.x * kThreads * kLoadsPerThread % kVectors + threadIdx.x;
    unsigned sum = 0;
    for (unsigned load = 0; load < kLoadsPerThread; ++load) {
        const uint4 v = __ldcg(&in[first + load * kThreads]);
        sum += v.x + v.y + v.z + v.w;
    }
    for (int offset = 16; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % 32 == 0) warpSums[(blockIdx.x * kThreads + threadIdx.x) / 32] = sum;
}
// end snippet

// The best of several launches, in milliseconds. The first one warms the kernel up and does not count.
template <typename Launch>
float bestTime(Launch launch) {
    constexpr int kTimedLaunches = 7;
    cudaEvent_t start, stop;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    float best = INFINITY;
    for (int i = 0; i <= kTimedLaunches; ++i) {
        CHECK(cudaEventRecord(start));
        launch();
        CHECK(cudaGetLastError());
        CHECK(cudaEventRecord(stop));
        CHECK(cudaEventSynchronize(stop));
        float ms;
        CHECK(cudaEventElapsedTime(&ms, start, stop));
        if (i > 0 && ms < best) best = ms;
    }
    CHECK(cudaEventDestroy(start));
    CHECK(cudaEventDestroy(stop));
    return best;
}

unsigned wordAt(size_t i) { return static_cast<unsigned>(i) * 2654435761u >> 12; }

void report(const char* label, bool correct, size_t bytesMoved, float ms) {
    if (!correct) {
        std::fprintf(stderr, "FAILED: %s differs from the CPU reference\n", label);
        std::exit(EXIT_FAILURE);
    }
    std::printf("%-20s %7.1f GB/s\n", label, bytesMoved / ms / 1e6);
}

// A copy moves every byte twice: once out of the DRAM and once into it.
template <typename Word>
void measureCopy(const char* label, void (*kernel)(const Word*, Word*), const void* in, void* out,
                 const std::vector<unsigned>& words) {
    static std::vector<unsigned> found(words.size());
    CHECK(cudaMemset(out, 0xff, kBytes));
    const float ms = bestTime([&] {
        kernel<<<kBytes / sizeof(Word) / kThreads, kThreads>>>(static_cast<const Word*>(in), static_cast<Word*>(out));
    });
    CHECK(cudaMemcpy(found.data(), out, kBytes, cudaMemcpyDeviceToHost));
    report(label, found == words, 2 * kBytes, ms);
}

template <int WorkingSetMiB>
void measureReread(const void* in, void* out, const std::vector<unsigned>& words) {
    constexpr size_t kSetBytes = WorkingSetMiB * kMiB;
    std::vector<unsigned> sums(kRereadWarps);
    CHECK(cudaMemset(out, 0, sums.size() * sizeof(unsigned)));
    const float ms = bestTime([&] {
        reread<WorkingSetMiB>
            <<<kRereadThreads / kThreads, kThreads>>>(static_cast<const uint4*>(in), static_cast<unsigned*>(out));
    });
    CHECK(cudaMemcpy(sums.data(), out, sums.size() * sizeof(unsigned), cudaMemcpyDeviceToHost));
    const auto onePass = std::accumulate(words.begin(), words.begin() + kSetBytes / sizeof(unsigned), 0ull);
    const bool correct = std::accumulate(sums.begin(), sums.end(), 0ull) == onePass * (kRereadBytes / kSetBytes);
    char label[32];
    std::snprintf(label, sizeof label, "working set %d MiB", WorkingSetMiB);
    report(label, correct, kRereadBytes, ms);
}

void describeDevice() {
    int kilohertz, busBits, cacheBytes;
    CHECK(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0));
    CHECK(cudaDeviceGetAttribute(&busBits, cudaDevAttrGlobalMemoryBusWidth, 0));
    CHECK(cudaDeviceGetAttribute(&cacheBytes, cudaDevAttrL2CacheSize, 0));
    std::printf("%-20s %7zu MiB\n", "L2 cache", cacheBytes / kMiB);
    std::printf("%-20s %7.1f GB/s\n", "DRAM peak", 2.0 * kilohertz * (busBits / 8) / 1e6);  // two transfers a clock
}

int main() {
    std::vector<unsigned> words(kBytes / sizeof(unsigned));
    for (size_t i = 0; i < words.size(); ++i) words[i] = wordAt(i);
    void *in, *out;
    CHECK(cudaMalloc(&in, kBytes));
    CHECK(cudaMalloc(&out, kBytes));
    CHECK(cudaMemcpy(in, words.data(), kBytes, cudaMemcpyHostToDevice));

    describeDevice();
    measureCopy("scalar copy", copyScalar, in, out, words);
    measureCopy("vectorised copy", copyVector, in, out, words);
    measureCopy("streaming copy", copyStreaming, in, out, words);
    measureReread<2>(in, out, words);
    measureReread<8>(in, out, words);
    measureReread<16>(in, out, words);
    measureReread<32>(in, out, words);
    measureReread<64>(in, out, words);
    measureReread<256>(in, out, words);
    std::printf("all results match the CPU reference\n");

    CHECK(cudaFree(in));
    CHECK(cudaFree(out));
}
