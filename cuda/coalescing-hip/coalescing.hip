// How the addresses that one wavefront asks for decide how much memory has to move.
// Nothing depends on the size of a wavefront, which is 64 on Instinct GPUs and 32 on recent Radeons.
//
//   hipcc -std=c++17 -O3 coalescing.hip -o coalescing

#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call) check((call), #call)

inline void check(hipError_t status, const char* call) {
    if (status != hipSuccess) {
        std::fprintf(stderr, "%s: %s\n", call, hipGetErrorString(status));
        std::exit(EXIT_FAILURE);
    }
}

constexpr unsigned kCount = 1 << 24;
constexpr size_t kBytes = kCount * sizeof(float);
constexpr unsigned kThreads = 256;
constexpr unsigned kBlocks = kCount / kThreads;
constexpr float kGravity = 9.81f;

// snippet: layouts
struct Particle {
    float x, y, z, mass;
};

struct Particles {
    float *x, *y, *z, *mass;
};

// Array of structures: neighbouring threads read floats that lie 16 bytes apart.
__global__ void weighStructures(const Particle* particles, float* weights) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    weights[i] = kGravity * particles[i].mass;
}

// Structure of arrays: neighbouring threads read neighbouring floats.
__global__ void weighArrays(Particles particles, float* weights) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    weights[i] = kGravity * particles.mass[i];
}
// end snippet

// snippet: strides
// Steps through the array and starts one further on at each wrap, so every stride reads each element once.
__host__ __device__ unsigned strided(unsigned i, unsigned stride) { return i * stride % kCount + i * stride / kCount; }

template <int Stride>
__global__ void weighStrided(const float* masses, float* weights) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    weights[i] = kGravity * masses[strided(i, Stride)];
}
// end snippet

// snippet: float4
// The same cache lines as stride 1, in a quarter of the load instructions.
__global__ void weighFour(const float4* masses, float4* weights) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const float4 m = masses[i];
    weights[i] = make_float4(kGravity * m.x, kGravity * m.y, kGravity * m.z, kGravity * m.w);
}
// end snippet

// The best of several launches, in milliseconds. The first one warms the kernel up and does not count.
template <typename Launch>
float bestTime(Launch launch) {
    constexpr int kTimedLaunches = 7;
    hipEvent_t start, stop;
    CHECK(hipEventCreate(&start));
    CHECK(hipEventCreate(&stop));
    float best = INFINITY;
    for (int i = 0; i <= kTimedLaunches; ++i) {
        CHECK(hipEventRecord(start));
        launch();
        CHECK(hipGetLastError());
        CHECK(hipEventRecord(stop));
        CHECK(hipEventSynchronize(stop));
        float ms;
        CHECK(hipEventElapsedTime(&ms, start, stop));
        if (i > 0 && ms < best) best = ms;
    }
    CHECK(hipEventDestroy(start));
    CHECK(hipEventDestroy(stop));
    return best;
}

float massOf(unsigned i) { return static_cast<float>(i); }

// Times a launch that fills `weights`, having read the masses at the given stride, and checks what it wrote.
template <typename Launch>
void measure(const char* label, unsigned stride, float* weights, Launch launch) {
    static std::vector<float> found(kCount);
    CHECK(hipMemset(weights, 0xff, kBytes));
    const float ms = bestTime(launch);
    CHECK(hipMemcpy(found.data(), weights, kBytes, hipMemcpyDeviceToHost));
    for (unsigned i = 0; i < kCount; ++i) {
        if (found[i] != kGravity * massOf(strided(i, stride))) {
            std::fprintf(stderr, "FAILED: %s differs from the CPU reference at index %u\n", label, i);
            std::exit(EXIT_FAILURE);
        }
    }
    std::printf("%-20s %8.4f ms\n", label, ms);
}

template <int Stride>
void measureStride(const float* masses, float* weights) {
    char label[32];
    std::snprintf(label, sizeof label, "stride %d loads", Stride);
    measure(label, Stride, weights, [&] { weighStrided<Stride><<<kBlocks, kThreads>>>(masses, weights); });
}

int main() {
    Particle* structures;
    Particles arrays;
    float* weights;
    CHECK(hipMalloc(&structures, kCount * sizeof(Particle)));
    for (float** array : {&arrays.x, &arrays.y, &arrays.z, &arrays.mass, &weights}) CHECK(hipMalloc(array, kBytes));

    // Only the masses are ever read, so only they are filled in.
    std::vector<Particle> hostStructures(kCount);
    std::vector<float> hostMasses(kCount);
    for (unsigned i = 0; i < kCount; ++i) hostStructures[i].mass = hostMasses[i] = massOf(i);
    CHECK(hipMemcpy(structures, hostStructures.data(), kCount * sizeof(Particle), hipMemcpyHostToDevice));
    CHECK(hipMemcpy(arrays.mass, hostMasses.data(), kBytes, hipMemcpyHostToDevice));

    std::printf("%u particles\n", kCount);
    measure("array of structures", 1, weights, [&] { weighStructures<<<kBlocks, kThreads>>>(structures, weights); });
    measure("structure of arrays", 1, weights, [&] { weighArrays<<<kBlocks, kThreads>>>(arrays, weights); });
    measureStride<1>(arrays.mass, weights);
    measureStride<2>(arrays.mass, weights);
    measureStride<4>(arrays.mass, weights);
    measureStride<8>(arrays.mass, weights);
    measureStride<16>(arrays.mass, weights);
    measureStride<32>(arrays.mass, weights);
    measure("float4 loads", 1, weights, [&] {
        const auto* masses = reinterpret_cast<const float4*>(arrays.mass);
        weighFour<<<kBlocks / 4, kThreads>>>(masses, reinterpret_cast<float4*>(weights));
    });
    std::printf("all results match the CPU reference\n");

    CHECK(hipFree(structures));
    for (float* array : {arrays.x, arrays.y, arrays.z, arrays.mass, weights}) CHECK(hipFree(array));
}
