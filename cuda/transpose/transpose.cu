// Matrix transpose: naive, through a shared-memory tile, and through a padded tile.
//
//   nvcc -std=c++17 -O3 -arch=native transpose.cu -o transpose

#include <cuda_runtime.h>

#include <cmath>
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

constexpr int kSide = 4096;
constexpr size_t kBytes = sizeof(float) * kSide * kSide;
constexpr int kTile = 32;      // a block moves one tile of 32 x 32 elements
constexpr int kBlockRows = 8;  // with 32 x 8 threads, so four elements each

// snippet: naive
// A warp reads along a row but writes down a column: 32 stores, each to a different sector.
__global__ void naive(const float* __restrict__ in, float* __restrict__ out) {
    const int x = blockIdx.x * kTile + threadIdx.x;
    const int y = blockIdx.y * kTile + threadIdx.y;
    for (int row = 0; row < kTile; row += kBlockRows) out[x * kSide + y + row] = in[(y + row) * kSide + x];
}
// end snippet

// snippet: tiled
// The turn happens in shared memory, so global memory is read and written along rows.
// With no padding a column of the tile lies in one bank; one more float a row spreads it over all 32.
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
    CHECK(cudaMalloc(&in, kBytes));
    CHECK(cudaMalloc(&out, kBytes));
    CHECK(cudaMemcpy(in, matrix.data(), kBytes, cudaMemcpyHostToDevice));

    const dim3 grid(kSide / kTile, kSide / kTile), block(kTile, kBlockRows);
    const auto measure = [&](const char* label, void (*kernel)(const float*, float*)) {
        CHECK(cudaMemset(out, 0xff, kBytes));
        const float ms = bestTime([&] { kernel<<<grid, block>>>(in, out); });
        CHECK(cudaMemcpy(matrix.data(), out, kBytes, cudaMemcpyDeviceToHost));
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

    const float copyMs = bestTime([&] { CHECK(cudaMemcpyAsync(out, in, kBytes, cudaMemcpyDeviceToDevice)); });
    std::printf("%-18s %8.4f ms\n", "plain copy", copyMs);
    std::printf("all results match the CPU reference\n");

    CHECK(cudaFree(in));
    CHECK(cudaFree(out));
}
