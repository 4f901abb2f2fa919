// One source for several GPUs: what is settled when it is compiled, and what must be asked when it runs.
//
//   nvcc -std=c++17 -O3 -gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=compute_90 portability.cu
//   ./a.out [--force-cc 75|90]

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

constexpr int kCount = 4 << 20;  // below 2^24, so a float holds every partial sum of ones exactly
constexpr int kTuringThreads = 256;
constexpr int kHopperThreads = 512;

// snippet: kernel
// Device code is compiled once for each architecture, with __CUDA_ARCH__ set to it.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define SUM_BOUNDS __launch_bounds__(kHopperThreads, 4)  // a multiprocessor holds 2048 threads
#else
#define SUM_BOUNDS __launch_bounds__(kTuringThreads, 4)  // it holds 1024
#endif

__global__ void SUM_BOUNDS shuffleSum(const float* values, int n, float* total) {
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) sum += values[i];
    for (int offset = warpSize / 2; offset > 0; offset /= 2) sum += __shfl_down_sync(0xffffffff, sum, offset);
    if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}
// end snippet

__global__ void reportArchitecture(int* cc) {
#ifdef __CUDA_ARCH__
    *cc = __CUDA_ARCH__ / 10;
#endif
}

int attribute(cudaDeviceAttr which) {
    int value;
    CHECK(cudaDeviceGetAttribute(&value, which, 0));
    return value;
}

// snippet: questions
// WRONG, on purpose. Host code is compiled once, with __CUDA_ARCH__ undefined: this is 0 on every GPU.
int askPreprocessor() {
#ifdef __CUDA_ARCH__
    return __CUDA_ARCH__ / 10;
#else
    return 0;
#endif
}

// Right: ask the GPU that is there.
int askRuntime() {
    return 10 * attribute(cudaDevAttrComputeCapabilityMajor) + attribute(cudaDevAttrComputeCapabilityMinor);
}
// end snippet

// Which of the embedded versions the driver chose. If none suits the GPU, this launch is where it shows.
int askDeviceCode() {
    int *answer, cc;
    CHECK(cudaMalloc(&answer, sizeof(int)));
    reportArchitecture<<<1, 1>>>(answer);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&cc, answer, sizeof cc, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(answer));
    return cc;
}

struct Shape {
    int blocks, threads;
};

// snippet: dispatch
Shape chooseShape(int cc) {
    // The code that was loaded may be older than the GPU, and then its launch bounds are the limit.
    cudaFuncAttributes loaded;
    CHECK(cudaFuncGetAttributes(&loaded, shuffleSum));
    const int threads = std::min(cc >= 90 ? kHopperThreads : kTuringThreads, loaded.maxThreadsPerBlock);
    int blocksEach;
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocksEach, shuffleSum, threads, 0));
    return {blocksEach * attribute(cudaDevAttrMultiProcessorCount), threads};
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

// The compute capability that --force-cc names, or 0 without it.
int readForcedCc(int argc, char** argv) {
    if (argc == 1) return 0;
    if (argc == 3 && std::strcmp(argv[1], "--force-cc") == 0) {
        if (std::strcmp(argv[2], "75") == 0) return 75;
        if (std::strcmp(argv[2], "90") == 0) return 90;
    }
    std::fprintf(stderr, "usage: portability [--force-cc 75|90]\n");
    std::exit(2);
}

void sumOnes(Shape shape) {
    const std::vector<float> ones(kCount, 1.0f);
    float *values, *total, found;
    CHECK(cudaMalloc(&values, kCount * sizeof(float)));
    CHECK(cudaMalloc(&total, sizeof(float)));
    CHECK(cudaMemcpy(values, ones.data(), kCount * sizeof(float), cudaMemcpyHostToDevice));
    const float ms = bestTime([&] {
        CHECK(cudaMemsetAsync(total, 0, sizeof(float)));
        shuffleSum<<<shape.blocks, shape.threads>>>(values, kCount, total);
    });
    CHECK(cudaMemcpy(&found, total, sizeof found, cudaMemcpyDeviceToHost));
    const double expected = std::accumulate(ones.begin(), ones.end(), 0.0);
    if (found != expected) {
        std::fprintf(stderr, "FAILED: the sum is %.1f, not %.1f\n", found, expected);
        std::exit(EXIT_FAILURE);
    }
    std::printf("sum of ones: %.0f, exactly the CPU reference\n", found);
    std::printf("time: %.4f ms\n", ms);
    CHECK(cudaFree(values));
    CHECK(cudaFree(total));
}

int main(int argc, char** argv) {
    const int forcedCc = readForcedCc(argc, argv);
    std::printf("host-side __CUDA_ARCH__ says: %d\n", askPreprocessor());
    std::printf("the runtime query says: %d\n", askRuntime());
    std::printf("cooperative launch: %s\n", attribute(cudaDevAttrCooperativeLaunch) ? "yes" : "no");
    std::printf("cluster launch: %s\n", attribute(cudaDevAttrClusterLaunch) ? "yes" : "no");
    std::printf("device code was compiled for: %d\n", askDeviceCode());

    const int cc = forcedCc ? forcedCc : askRuntime();
    const Shape shape = chooseShape(cc);
    std::printf("the host dispatches for: %d%s\n", cc, forcedCc ? " (forced)" : "");
    std::printf("threads a block: %d\n", shape.threads);
    std::printf("blocks in the grid: %d\n", shape.blocks);
    sumOnes(shape);
}
