// Matrix transpose in HIP: naive, through a tile in shared memory (LDS), and through a padded tile.
// Nothing depends on the size of a wavefront, which is 64 on Instinct GPUs and 32 on recent Radeons.
//
//   hipcc -std=c++17 -O3 transpose.hip -o transpose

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

constexpr int kSide = 4096;
constexpr size_t kBytes = sizeof(float) * kSide * kSide;
constexpr int kTile = 32;      // a block moves one tile of 32 x 32 elements
constexpr int kBlockRows = 8;  // with 32 x 8 threads, so four elements each

// snippet: naive
// A wavefront reads along rows but writes down columns, so neighbouring threads store to different cache lines.
__global__ void naive(const float* __restrict__ in, float* __restrict__ out) {
    const int x = blockIdx.x * kTile + threadIdx.x;
    const int y = blockIdx.y * kTile + threadIdx.y;
    for (int row = 0; row < kTile; row += kBlockRows) out[x * kSide + y + row] = in[(y + row) * kSide + x];
}
// end snippet

// snippet: tiled
// The turn happens in LDS, so global memory is read and written along rows.
// With no padding a column of the tile lies in one bank; one more float a row spreads it over 32.
template <int Padding>
__global__ void tiled(const float* __restrict__ in, float* __restrict__ out) {
    __shared__ float tile[kTile][kTile + Padding];

    int x = blockIdx.x * kTile + threadIdx.x;
    int y = blockIdx.y * kTile + threadIdx.y;
    for (int row = 0; row < kTile; row += kBlockRows) tile[threadIdx.y + row][threadIdx.x] = in[(y + row) * kSide + x];
    __syncthreads();

    x = blockIdx.y * kTile + threadIdx.x;
    y = blockIdx.x * kTile + threadIdx.y;
    for (int row = 0; row < kTile; row += kBlockRows) out[(y + row) * kSide + x] = tile[threadIdx.x][threadIdx.y + row];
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

// Every element is different, and exact as a float.
float element(int row, int column) { return static_cast<float>(row * kSide + column); }

bool isTransposed(const std::vector<float>& matrix) {
    for (int row = 0; row < kSide; ++row) {
        for (int column = 0; column < kSide; ++column) {
            if (matrix[row * kSide + column] != element(column, row)) return false;
        }
    }
    return true;
}

int main() {
    std::vector<float> matrix(kSide * kSide);
    for (int row = 0; row < kSide; ++row) {
        for (int column = 0; column < kSide; ++column) matrix[row * kSide + column] = element(row, column);
    }
    float *in, *out;
    CHECK(hipMalloc(&in, kBytes));
    CHECK(hipMalloc(&out, kBytes));
    CHECK(hipMemcpy(in, matrix.data(), kBytes, hipMemcpyHostToDevice));

    const dim3 grid(kSide / kTile, kSide / kTile), block(kTile, kBlockRows);
    const auto measure = [&](const char* label, void (*kernel)(const float*, float*)) {
        CHECK(hipMemset(out, 0xff, kBytes));
        const float ms = bestTime([&] { kernel<<<grid, block>>>(in, out); });
        CHECK(hipMemcpy(matrix.data(), out, kBytes, hipMemcpyDeviceToHost));
        if (!isTransposed(matrix)) {
            std::fprintf(stderr, "FAILED: %s differs from the CPU reference\n", label);
            std::exit(EXIT_FAILURE);
        }
        std::printf("%-18s %8.4f ms\n", label, ms);
    };
    std::printf("%d x %d floats\n", kSide, kSide);
    measure("transpose, naive", naive);
    measure("transpose, tiled", tiled<0>);
    measure("transpose, padded", tiled<1>);

    const float copyMs = bestTime([&] { CHECK(hipMemcpyAsync(out, in, kBytes, hipMemcpyDeviceToDevice)); });
    std::printf("%-18s %8.4f ms\n", "plain copy", copyMs);
    std::printf("all results match the CPU reference\n");

    CHECK(hipFree(in));
    CHECK(hipFree(out));
}
