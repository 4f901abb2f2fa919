// Where a variable lives: registers, local, shared, constant and global memory.
//
//   nvcc -std=c++17 -O3 -arch=native memory_types.cu -o memory-types
//   ./memory-types [--read-device-pointer]

#include <cuda_runtime.h>

#include <cmath>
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

constexpr int kWords = 1 << 21;
constexpr int kThreads = 256;
constexpr int kBlocks = kWords / kThreads;
constexpr int kDigitsPerWord = 8;
constexpr int kDigitValues = 16;

// snippet: variables
__constant__ int weights[kDigitValues];  // kernels only read it; the host fills it
__device__ unsigned long long total;     // one copy in global memory, kept between kernels
// end snippet

__host__ __device__ int hexDigit(unsigned word, int place) { return (word >> (4 * place)) & 15; }

// A word scores more the more often it repeats a hexadecimal digit.
__device__ int score(const int (&counts)[kDigitValues]) {
    int sum = 0;
    for (int value = 0; value < kDigitValues; ++value) sum += weights[value] * counts[value] * counts[value];
    return sum;
}

// snippet: arrays
// Registers have no addresses, so an index that depends on the data sends `counts` to local memory.
__global__ void scoreInLocalMemory(const unsigned* words, int* scores) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    int counts[kDigitValues] = {};
    for (int place = 0; place < kDigitsPerWord; ++place) ++counts[hexDigit(words[i], place)];
    scores[i] = score(counts);
}

// Once these loops are unrolled every index is a constant, and `counts` becomes registers.
__global__ void scoreInRegisters(const unsigned* words, int* scores) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    int counts[kDigitValues] = {};
#pragma unroll
    for (int place = 0; place < kDigitsPerWord; ++place) {
        const int digit = hexDigit(words[i], place);
#pragma unroll
        for (int value = 0; value < kDigitValues; ++value) counts[value] += value == digit;
    }
    scores[i] = score(counts);
}
// end snippet

// snippet: shared
__global__ void sumScores(const int* scores) {
    __shared__ int partial[kThreads];  // one copy a block, seen by all of its threads
    partial[threadIdx.x] = scores[blockIdx.x * blockDim.x + threadIdx.x];
    for (int half = kThreads / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) atomicAdd(&total, static_cast<unsigned long long>(partial[0]));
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

int scoreOnHost(unsigned word, const int* hostWeights) {
    int counts[kDigitValues] = {};
    for (int place = 0; place < kDigitsPerWord; ++place) ++counts[hexDigit(word, place)];
    int sum = 0;
    for (int value = 0; value < kDigitValues; ++value) sum += hostWeights[value] * counts[value] * counts[value];
    return sum;
}

// snippet: pointer
// The host holds a device pointer's value, but nothing is mapped for it at that address.
void readOnHost(const int* devicePointer) {
    std::printf("reading a device pointer on the host\n");
    std::fflush(stdout);
    std::printf("it holds %d\n", *static_cast<const volatile int*>(devicePointer));
}
// end snippet

int main(int argc, char** argv) {
    const bool readDevicePointer = argc == 2 && std::strcmp(argv[1], "--read-device-pointer") == 0;
    if (argc > 1 && !readDevicePointer) {
        std::fprintf(stderr, "usage: memory-types [--read-device-pointer]\n");
        return 2;
    }

    unsigned* words;
    int* scores;
    CHECK(cudaMalloc(&words, kWords * sizeof(unsigned)));
    CHECK(cudaMalloc(&scores, kWords * sizeof(int)));
    if (readDevicePointer) readOnHost(scores);

    int hostWeights[kDigitValues];
    for (int value = 0; value < kDigitValues; ++value) hostWeights[value] = value + 1;
    std::vector<unsigned> hostWords(kWords);
    std::vector<int> expected(kWords), found(kWords);
    unsigned long long expectedTotal = 0;
    for (int i = 0; i < kWords; ++i) {
        hostWords[i] = i * 2654435761u;
        expected[i] = scoreOnHost(hostWords[i], hostWeights);
        expectedTotal += expected[i];
    }
    CHECK(cudaMemcpyToSymbol(weights, hostWeights, sizeof hostWeights));
    CHECK(cudaMemcpy(words, hostWords.data(), kWords * sizeof(unsigned), cudaMemcpyHostToDevice));

    const auto measure = [&](const char* label, void (*kernel)(const unsigned*, int*)) {
        CHECK(cudaMemset(scores, 0, kWords * sizeof(int)));
        const float ms = bestTime([&] { kernel<<<kBlocks, kThreads>>>(words, scores); });
        CHECK(cudaMemcpy(found.data(), scores, kWords * sizeof(int), cudaMemcpyDeviceToHost));
        if (found != expected) {
            std::fprintf(stderr, "FAILED: %s differs from the CPU reference\n", label);
            std::exit(EXIT_FAILURE);
        }
        std::printf("%-24s %8.4f ms\n", label, ms);
    };
    measure("array in local memory", scoreInLocalMemory);
    measure("array in registers", scoreInRegisters);

    const float sumMs = bestTime([&] {
        void* address;
        CHECK(cudaGetSymbolAddress(&address, total));
        CHECK(cudaMemsetAsync(address, 0, sizeof(unsigned long long)));
        sumScores<<<kBlocks, kThreads>>>(scores);
    });
    unsigned long long foundTotal;
    CHECK(cudaMemcpyFromSymbol(&foundTotal, total, sizeof foundTotal));
    if (foundTotal != expectedTotal) {
        std::fprintf(stderr, "FAILED: the total is %llu, not %llu\n", foundTotal, expectedTotal);
        return EXIT_FAILURE;
    }
    std::printf("%-24s %8.4f ms\n", "sum in shared memory", sumMs);
    std::printf("total score: %llu\n", foundTotal);
    std::printf("all results match the CPU reference\n");

    CHECK(cudaFree(words));
    CHECK(cudaFree(scores));
}
