/* What is kept of a region of memory: hashes of its bits, and sums of it read as each floating-point type.
 *
 * Each element gets a pseudo-random weight from its position, and is added to one of BUCKETS sums. The difference of two
 * buffers' sums is then the sum of their elements' weighted differences, so it shows how large those are and how they
 * are spread. Everything here is a sum or a maximum, so the order of the additions does not matter. */
#pragma once
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#define DIGEST_FUNCTION static __device__ __forceinline__
#else
#define DIGEST_FUNCTION static inline
#endif

/* A warp takes CHUNK words at a time. BUCKETS is prime, so that no common row length falls in with it. */
enum { BUCKETS = 31, CHUNK = 32, WARPS_IN_A_BLOCK = 8 };
enum { AS_HALF, AS_BFLOAT16, AS_FLOAT, AS_DOUBLE, VIEWS };
/* A value this large is usually a marker such as FLT_MAX. It is summed apart, or it would hide every other. */
#define HUGE_VALUE 1e18
/* So may these be. If all of them are unchanged, the others are judged by their own size. */
#define LARGE_VALUE 9999

/* `rows` rows of `width` bytes make a slice, and `bytes` counts all slices. */
struct Region {
    uint64_t address, bytes, width, pitch, rows, slice_pitch;
};

struct View {
    double squares, small_squares, peak;
    /* The weighted sum of the huge values' logarithms. */
    double logs;
    /* Hashes of where the NaNs, infinities and huge values are, of the bits that look like no float at all, and of the
     * large values. */
    uint64_t special, odd, large;
    uint64_t not_finite, huge;
};

struct Totals {
    /* `bag` is of the 32-bit words in any order. */
    uint64_t hash, bag;
    struct View views[VIEWS];
};

struct Digest {
    struct Totals totals;
    double sums[VIEWS][BUCKETS];
};

DIGEST_FUNCTION uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
}

DIGEST_FUNCTION float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

DIGEST_FUNCTION float half_of(uint32_t bits) {
    uint32_t sign = (bits & 0x8000) << 16, rest = (bits & 0x7fff) << 13;
    return (bits & 0x7c00) == 0x7c00 ? float_of(sign | 0x7f800000 | rest) : float_of(sign | rest) * float_of(0x77800000);
}

/* The low 16 bits of `key` give the weight, which is from 0.5 to 1.5 with either sign. */
DIGEST_FUNCTION void add_element(struct View *view, double *sum, double value, uint64_t bits, uint64_t key) {
    double size = value < 0 ? -value : value, weight = float_of((key & 0x8000) << 16 | 0x3f800000 | (key & 0x7fff) << 8);
    weight -= weight < 0 ? -0.5 : 0.5;
    if (size < HUGE_VALUE) {
        *sum += weight * value;
        view->squares += size * size;
        view->peak = size > view->peak ? size : view->peak;
        if (size < LARGE_VALUE) view->small_squares += size * size;
        else view->large += (key | 1) * bits;
        /* Small integers read as denormal floats. */
        if (size > 0 && size < 1.17e-38) view->odd += (key | 1) * bits;
        return;
    }
    int is_finite = size <= 1.7976931348623157e308, kind = value != value ? 1 : 3 + 2 * (value < 0) + 4 * is_finite;
    view->special += key * kind;
    view->odd += (key | 1) * bits;
    view->not_finite += !is_finite;
    view->huge += is_finite;
    if (is_finite) {
        /* The bits of a double rise with its logarithm. */
        int64_t pattern;
        memcpy(&pattern, &size, sizeof pattern);
        view->logs += weight * (double)(pattern - ((int64_t)1023 << 52)) / 4503599627370496.0;
    }
}

DIGEST_FUNCTION uint64_t word_at(const struct Region *region, uint64_t index) {
    const unsigned char *start = (const unsigned char *)region->address;
    uint64_t at = index * 8, word = 0;
    int is_flat = region->width == region->bytes;
    if (is_flat && at + 8 <= region->bytes && region->address % 8 == 0) return ((const uint64_t *)start)[index];
    for (int byte = 0; byte < 8 && at < region->bytes; ++byte, ++at) {
        uint64_t offset = at;
        if (!is_flat) {
            uint64_t row = at / region->width;
            offset = row / region->rows * region->slice_pitch + row % region->rows * region->pitch + at % region->width;
        }
        word |= (uint64_t)start[offset] << 8 * byte;
    }
    return word;
}

/* `sums` are those of the word's bucket. A different `salt` for each region lets several share one digest. */
DIGEST_FUNCTION void add_word(struct Totals *totals, double *sums, uint64_t word, uint64_t index, uint64_t salt) {
    uint64_t key = scramble(index + 1 + (salt << 40));
    double whole;
    totals->hash += scramble(word ^ key);
    if (!word) return;
    memcpy(&whole, &word, sizeof whole);
    add_element(&totals->views[AS_DOUBLE], &sums[AS_DOUBLE], whole, word, key);
    for (int part = 0; part < 4; ++part, key = key >> 16 | key << 48) {
        uint32_t bits = word >> 16 * part;
        add_element(&totals->views[AS_HALF], &sums[AS_HALF], half_of(bits), bits & 0xffff, key);
        add_element(&totals->views[AS_BFLOAT16], &sums[AS_BFLOAT16], float_of(bits << 16), bits & 0xffff, key);
        if (part % 2) continue;
        add_element(&totals->views[AS_FLOAT], &sums[AS_FLOAT], float_of(bits), bits, key);
        totals->bag += scramble(bits);
    }
}
