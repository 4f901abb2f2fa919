/* Preloaded, this makes the usual sources of a random seed give the same values in every run. Other clocks stay real. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define PINNED() is_pinned_for(__builtin_return_address(0))

/* 2023-11-14. It lies in the past, so a deadline that is made from time() and given to the system cannot hang. */
static const time_t START = 1700000000;
/* They name files and sockets by chance, and their threads would take numbers from the program's sequence. */
static const char *const LEFT_REAL[] = {"libcuda.so", "libnvidia-", "libcupti",    "libnccl",      "libcrypto",
                                        "libamdhip",  "libhsa-",    "-injection.", "-collection.", "Injection"};

static int is_active = -1;
static int64_t first_asked;
static time_t last_given;
static uint64_t drawn;

/* Under a profiler, the variable names the program at which pinning begins, so that the tool itself is left alone. */
__attribute__((constructor)) static void begin(void) {
    const char *first = getenv("CUDA_EVIDENCE_PIN_FROM"), *path = (const char *)getauxval(AT_EXECFN);
    if (is_active >= 0) return;
    is_active = !first || (path && !strcmp(basename(path), first));
    if (is_active) unsetenv("CUDA_EVIDENCE_PIN_FROM");
}

static int is_pinned_for(void *caller) {
    static __thread void *last_caller;
    static __thread int last_answer;
    Dl_info place;
    begin();
    if (caller != last_caller) {
        const char *name = dladdr(caller, &place) ? basename(place.dli_fname) : "";
        last_caller = caller;
        last_answer = is_active;
        for (size_t i = 0; i < sizeof LEFT_REAL / sizeof *LEFT_REAL; ++i) last_answer &= !strstr(name, LEFT_REAL[i]);
    }
    return last_answer;
}

/* SplitMix64. */
static uint64_t draw(void) {
    uint64_t x = __atomic_add_fetch(&drawn, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED);
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static void fill(void *buffer, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t bits = draw();
        memcpy((char *)buffer + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
    }
}

/* It runs at the true rate from the first call, which may come long after the program started. */
EXPORT time_t time(time_t *result) {
    struct timespec clock;
    int pinned = PINNED();
    clock_gettime(pinned ? CLOCK_MONOTONIC : CLOCK_REALTIME, &clock);
    if (pinned) {
        int64_t now = clock.tv_sec * 1000000000LL + clock.tv_nsec, first = 0;
        if (__atomic_compare_exchange_n(&first_asked, &first, now, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) first = now;
        clock.tv_sec = START + (now - first) / 1000000000;
        __atomic_store_n(&last_given, clock.tv_sec, __ATOMIC_RELAXED);
    }
    if (result) *result = clock.tv_sec;
    return clock.tv_sec;
}

/* CUDA's runtime calls time() as it starts, so a seed that is taken from the clock later would show how long that took. */
static long steady(long seed) {
    static int is_seeded;
    int is_first = !__atomic_exchange_n(&is_seeded, 1, __ATOMIC_RELAXED);
    return is_first && seed > START && seed <= __atomic_load_n(&last_given, __ATOMIC_RELAXED) ? START : seed;
}

EXPORT void srand(unsigned seed) { REAL(srand)(PINNED() ? steady(seed) : seed); }

EXPORT void srandom(unsigned seed) { REAL(srandom)(PINNED() ? steady(seed) : seed); }

EXPORT void srand48(long seed) { REAL(srand48)(PINNED() ? steady(seed) : seed); }

EXPORT ssize_t getrandom(void *buffer, size_t size, unsigned flags) {
    if (!PINNED()) return REAL(getrandom)(buffer, size, flags);
    fill(buffer, size);
    return size;
}

EXPORT int getentropy(void *buffer, size_t size) {
    if (!PINNED() || size > 256) return REAL(getentropy)(buffer, size);
    fill(buffer, size);
    return 0;
}

EXPORT uint32_t arc4random(void) { return PINNED() ? draw() : REAL(arc4random)(); }

EXPORT uint32_t arc4random_uniform(uint32_t limit) {
    return !PINNED() ? REAL(arc4random_uniform)(limit) : limit ? draw() % limit : 0;
}

EXPORT void arc4random_buf(void *buffer, size_t size) {
    if (PINNED()) fill(buffer, size);
    else REAL(arc4random_buf)(buffer, size);
}

/* std::random_device::_M_getval() of libstdc++, which otherwise asks the processor. */
EXPORT unsigned _ZNSt13random_device9_M_getvalEv(void *device) {
    unsigned bits = 0;
    if (PINNED()) return draw();
    REAL(getrandom)(&bits, sizeof bits, 0);
    return bits;
}
