/* Adds a region to a digest. The number of warps must be a multiple of BUCKETS, so that each keeps to one bucket. */
#include "digest.h"

typedef unsigned long long Count;

static __device__ bool is_first_lane() { return threadIdx.x % CHUNK == 0; }

template <class T>
static __device__ void add_from_warp(T *total, T value) {
    for (int step = CHUNK / 2; step; step /= 2) value += __shfl_down_sync(~0u, value, step);
    if (is_first_lane() && value) atomicAdd(total, value);
}

static __device__ void add_from_warp(uint64_t *total, uint64_t value) { add_from_warp((Count *)total, (Count)value); }

static __device__ void raise_from_warp(double *peak, double value) {
    for (int step = CHUNK / 2; step; step /= 2) value = fmax(value, __shfl_down_sync(~0u, value, step));
    /* Doubles that are not negative are in the order of their bits. */
    if (is_first_lane()) atomicMax((Count *)peak, (Count)__double_as_longlong(value));
}

extern "C" __global__ void __launch_bounds__(CHUNK *WARPS_IN_A_BLOCK)
    digest(Region region, uint64_t salt, Digest *result) {
    uint64_t first = blockIdx.x * blockDim.x + threadIdx.x, words = (region.bytes + 7) / 8;
    if (first - first % CHUNK >= words) return;
    Totals totals = {};
    double sums[VIEWS] = {};
    for (uint64_t index = first; index < words; index += gridDim.x * blockDim.x)
        add_word(&totals, sums, word_at(&region, index), index, salt);

    add_from_warp(&result->totals.hash, totals.hash);
    add_from_warp(&result->totals.bag, totals.bag);
#pragma unroll
    for (int type = 0; type < VIEWS; ++type) {
        View &to = result->totals.views[type], &from = totals.views[type];
        add_from_warp(&result->sums[type][first / CHUNK % BUCKETS], sums[type]);
        add_from_warp(&to.squares, from.squares);
        add_from_warp(&to.small_squares, from.small_squares);
        add_from_warp(&to.large, from.large);
        add_from_warp(&to.logs, from.logs);
        add_from_warp(&to.special, from.special);
        add_from_warp(&to.odd, from.odd);
        add_from_warp(&to.not_finite, from.not_finite);
        add_from_warp(&to.huge, from.huge);
        raise_from_warp(&to.peak, from.peak);
    }
}
