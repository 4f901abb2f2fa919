// Kernels for recording the profiler's output. The argument "none" launches nothing; "fail" and "crash" end badly.
#include <cstdio>
#include <cstdlib>
#include <string>

#ifndef PADDING
#define PADDING 1
#endif

constexpr int kSide = 2048;

template <int Padded>
__global__ void tiled(const float* in, float* out) {
    __shared__ float tile[32][32 + Padded * PADDING];
    for (int row = threadIdx.y; row < 32; row += 8)
        tile[row][threadIdx.x] = in[(blockIdx.y * 32 + row) * kSide + blockIdx.x * 32 + threadIdx.x];
    __syncthreads();
    for (int row = threadIdx.y; row < 32; row += 8)
        out[(blockIdx.x * 32 + row) * kSide + blockIdx.y * 32 + threadIdx.x] = tile[threadIdx.x][row];
}

namespace {
template <typename T, bool Twice>
__global__ void fill(T* out) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = Twice ? 2 : 1;
}
}  // namespace

namespace lesson {
__global__ void strided(const float* in, float* out, int stride) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    out[index] = in[index * stride];
}
}  // namespace lesson

int main(int argc, char** argv) {
    std::string mode = argc > 1 ? argv[1] : "";
    float *in, *out;
    cudaMalloc(&in, kSide * kSide * sizeof(float));
    cudaMalloc(&out, kSide * kSide * sizeof(float));
    if (mode == "none") return 0;
    fill<float, true><<<1, 32>>>(in);
    fill<float, true><<<2, 32>>>(in);
    for (int repeat = 0; repeat < 5; ++repeat) {
        tiled<0><<<dim3(64, 64), dim3(32, 8)>>>(in, out);
        tiled<1><<<dim3(64, 64), dim3(32, 8)>>>(in, out);
    }
    for (int stride : {1, 8, 32}) lesson::strided<<<256, 256>>>(in, out, stride);
    std::printf("finished: %s\n", cudaGetErrorName(cudaDeviceSynchronize()));
    if (mode == "crash") std::abort();
    if (mode == "fail") std::fprintf(stderr, "the check failed\n");
    return mode == "fail" ? 3 : 0;
}
