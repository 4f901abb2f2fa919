// Texture objects: interpolation and boundary modes in hardware, and a convolution against plain global loads.
//
//   nvcc -std=c++17 -O3 -arch=native texture.cu -o texture

#include <cuda_runtime.h>

#include <algorithm>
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

constexpr int kSide = 2048;
constexpr size_t kBytes = sizeof(float) * kSide * kSide;
constexpr int kRadius = 2;
constexpr int kTexels = 4;
constexpr float kRamp[kTexels] = {10, 20, 30, 40};

// A 5 x 5 binomial blur. With whole-number pixels every sum is exact, so results can be compared with ==.
__host__ __device__ constexpr float tap(int offset) { return (offset == 0 ? 6 : offset * offset == 1 ? 4 : 1) / 16.0f; }

// snippet: convolution
__global__ void convolveGlobal(const float* __restrict__ pixels, float* __restrict__ out) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = -kRadius; dy <= kRadius; ++dy) {
        for (int dx = -kRadius; dx <= kRadius; ++dx) {
            const int row = min(max(y + dy, 0), kSide - 1), column = min(max(x + dx, 0), kSide - 1);
            sum += tap(dy) * tap(dx) * pixels[row * kSide + column];
        }
    }
    out[y * kSide + x] = sum;
}

// The texture unit works out the address and clamps it. A texel's centre is at its index plus one half.
__global__ void convolveTexture(cudaTextureObject_t image, float* __restrict__ out) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int dy = -kRadius; dy <= kRadius; ++dy) {
        for (int dx = -kRadius; dx <= kRadius; ++dx) {
            sum += tap(dy) * tap(dx) * tex2D<float>(image, (x + 0.5f) + dx, (y + 0.5f) + dy);
        }
    }
    out[y * kSide + x] = sum;
}
// end snippet

// Reads a one-row texture at evenly spaced places, given in texels. Wrap and mirror need coordinates from 0 to 1.
__global__ void sampleRow(cudaTextureObject_t row, float first, float step, float* out) {
    out[threadIdx.x] = tex2D<float>(row, (first + step * threadIdx.x + 0.5f) / kTexels, 0.5f);
}

cudaArray_t makeArray(const float* texels, int width, int height) {
    const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    const size_t rowBytes = width * sizeof(float);
    cudaArray_t array;
    CHECK(cudaMallocArray(&array, &format, width, height));
    CHECK(cudaMemcpy2DToArray(array, 0, 0, texels, rowBytes, rowBytes, height, cudaMemcpyHostToDevice));
    return array;
}

// snippet: object
cudaTextureObject_t makeTexture(cudaArray_t array, cudaTextureFilterMode filter, cudaTextureAddressMode boundary,
                                bool normalized) {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    cudaTextureDesc reading{};
    reading.filterMode = filter;
    reading.addressMode[0] = reading.addressMode[1] = boundary;
    reading.normalizedCoords = normalized;
    cudaTextureObject_t object;
    CHECK(cudaCreateTextureObject(&object, &resource, &reading, nullptr));
    return object;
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

void requireEqual(const char* label, const float* device, const std::vector<float>& expected) {
    std::vector<float> found(expected.size());
    CHECK(cudaMemcpy(found.data(), device, found.size() * sizeof(float), cudaMemcpyDeviceToHost));
    if (found != expected) {
        std::fprintf(stderr, "FAILED: %s differs from the CPU reference\n", label);
        std::exit(EXIT_FAILURE);
    }
}

float texelOnHost(int i, cudaTextureAddressMode boundary) {
    const int folded = (i % (2 * kTexels) + 2 * kTexels) % (2 * kTexels);
    switch (boundary) {
        case cudaAddressModeClamp: return kRamp[std::clamp(i, 0, kTexels - 1)];
        case cudaAddressModeWrap: return kRamp[folded % kTexels];
        case cudaAddressModeMirror: return kRamp[folded < kTexels ? folded : 2 * kTexels - 1 - folded];
        default: return i >= 0 && i < kTexels ? kRamp[i] : 0;
    }
}

// The hardware keeps 8 bits of the fraction between two texels, so quarters are exact.
float sampleOnHost(float place, cudaTextureAddressMode boundary) {
    const int left = static_cast<int>(std::floor(place));
    const float fraction = place - left;
    return (1 - fraction) * texelOnHost(left, boundary) + fraction * texelOnHost(left + 1, boundary);
}

void showSampling(float* out) {
    constexpr int kSamples = 10;
    const cudaArray_t ramp = makeArray(kRamp, kTexels, 1);
    const auto show = [&](const char* label, cudaTextureFilterMode filter, cudaTextureAddressMode boundary, float first,
                          float step) {
        const cudaTextureObject_t row = makeTexture(ramp, filter, boundary, true);
        sampleRow<<<1, kSamples>>>(row, first, step, out);
        CHECK(cudaGetLastError());
        std::vector<float> samples(kSamples);
        for (int i = 0; i < kSamples; ++i) samples[i] = sampleOnHost(first + step * i, boundary);
        requireEqual(label, out, samples);
        CHECK(cudaDestroyTextureObject(row));
        std::printf("  %-7s", label);
        for (float sample : samples) std::printf(" %4g", sample);
        std::printf("\n");
    };
    std::printf("the texels 10 20 30 40, read a quarter of a texel apart\n");
    show("linear", cudaFilterModeLinear, cudaAddressModeClamp, 0, 0.25f);
    std::printf("the same texels, read from three before the first to three after the last\n");
    show("clamp", cudaFilterModePoint, cudaAddressModeClamp, -3, 1);
    show("border", cudaFilterModePoint, cudaAddressModeBorder, -3, 1);
    show("wrap", cudaFilterModePoint, cudaAddressModeWrap, -3, 1);
    show("mirror", cudaFilterModePoint, cudaAddressModeMirror, -3, 1);
    CHECK(cudaFreeArray(ramp));
}

// The blur is separable: one pass along the rows and one down the columns give the same sums.
std::vector<float> blurOnHost(const std::vector<float>& in, int stepX, int stepY) {
    std::vector<float> out(in.size());
    for (int y = 0; y < kSide; ++y) {
        for (int x = 0; x < kSide; ++x) {
            for (int d = -kRadius; d <= kRadius; ++d) {
                const int row = std::clamp(y + d * stepY, 0, kSide - 1);
                const int column = std::clamp(x + d * stepX, 0, kSide - 1);
                out[y * kSide + x] += tap(d) * in[row * kSide + column];
            }
        }
    }
    return out;
}

void compareConvolutions(float* out) {
    std::vector<float> hostPixels(kSide * kSide);
    for (unsigned i = 0; i < hostPixels.size(); ++i) hostPixels[i] = static_cast<float>(i * 2654435761u >> 24);
    const std::vector<float> expected = blurOnHost(blurOnHost(hostPixels, 1, 0), 0, 1);

    float* pixels;
    CHECK(cudaMalloc(&pixels, kBytes));
    CHECK(cudaMemcpy(pixels, hostPixels.data(), kBytes, cudaMemcpyHostToDevice));
    const cudaArray_t array = makeArray(hostPixels.data(), kSide, kSide);
    const cudaTextureObject_t image = makeTexture(array, cudaFilterModePoint, cudaAddressModeClamp, false);

    const dim3 block(32, 8), grid(kSide / block.x, kSide / block.y);
    const auto measure = [&](const char* label, auto launch) {
        CHECK(cudaMemset(out, 0xff, kBytes));
        const float ms = bestTime(launch);
        requireEqual(label, out, expected);
        std::printf("  %-16s %8.4f ms\n", label, ms);
    };
    std::printf("a 5 x 5 convolution of %d x %d floats\n", kSide, kSide);
    measure("global loads", [&] { convolveGlobal<<<grid, block>>>(pixels, out); });
    measure("texture fetches", [&] { convolveTexture<<<grid, block>>>(image, out); });

    CHECK(cudaDestroyTextureObject(image));
    CHECK(cudaFreeArray(array));
    CHECK(cudaFree(pixels));
}

int main() {
    float* out;
    CHECK(cudaMalloc(&out, kBytes));
    showSampling(out);
    compareConvolutions(out);
    std::printf("all results match the CPU reference\n");
    CHECK(cudaFree(out));
}
