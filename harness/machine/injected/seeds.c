/* Preloaded, this makes the usual sources of a random seed give the same values in every run. Other clocks stay real. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
#define COUNT(array) (sizeof array / sizeof *array)
#define PINNED() is_pinned_for(__builtin_return_address(0))

/* 2023-11-14. It lies in the past, so a deadline that is made from time() and given to the system cannot hang. */
static const time_t START = 1700000000;
/* They name files and sockets by chance, and their threads would take numbers from the program's sequence. */
static const char *const LEFT_REAL[] = {"libcuda.so", "libnvidia-", "libcupti",    "libnccl",      "libcrypto",
                                        "libamdhip",  "libhsa-",    "-injection.", "-collection.", "Injection"};
/* These hold a CUDA runtime, and have no symbol table that would tell. */
static const char *const WITH_RUNTIME[] = {"libcudart", "libcublas", "libcudnn",    "libcufft", "libcurand",
                                           "libnpp",    "libnvjpeg", "libcusparse", "libcusolver", "libcutensor"};
static const char *const RANKS[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK"};
enum { CALLERS = 32, LEAST_POLLS = 3, POLL_FRAMES = 6, MOST_ADDED = 1 << 16 };

static int is_active = -1;
static int64_t first_asked;
static uint64_t drawn, forks;
static _Atomic time_t last_given;
/* Whether nothing was seeded since then. */
static _Atomic int is_unused;

/* The calls of time() that seeded nothing, for as long as they all come from one place and follow a call of chrono. */
static struct {
    void *frames[POLL_FRAMES];
    int calls, is_ruled_out, has_read_chrono, has_caught_up;
} polling;

/* SplitMix64's finaliser. It takes 0 to 0. */
static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static void count_fork(void) { __atomic_add_fetch(&forks, 1, __ATOMIC_RELAXED); }

static void leave_parents_sequence(void) { drawn = mix(drawn + forks), forks = 0; }

/* Ranks that drew the same numbers would give their files the same names. */
static void separate_processes(void) {
    pthread_atfork(count_fork, NULL, leave_parents_sequence);
    for (size_t i = 0; i < COUNT(RANKS) && !drawn; ++i)
        if (getenv(RANKS[i])) drawn = mix(strtoull(getenv(RANKS[i]), NULL, 10) << 32);
}

/* Under a profiler, the variable names the program at which pinning begins, so that the tool itself is left alone. */
__attribute__((constructor)) static void begin(void) {
    if (is_active >= 0) return;
    const char *first = getenv("CUDA_EVIDENCE_PIN_FROM"), *path = (const char *)getauxval(AT_EXECFN);
    is_active = !first || (path && !strcmp(basename(path), first));
    if (is_active) unsetenv("CUDA_EVIDENCE_PIN_FROM");
    if (is_active && !getenv("CUDA_EVIDENCE_PIN_ALIKE")) separate_processes();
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
        for (size_t i = 0; i < COUNT(LEFT_REAL); ++i) last_answer &= !strstr(name, LEFT_REAL[i]);
    }
    return last_answer;
}

static uint64_t draw(void) { return mix(__atomic_add_fetch(&drawn, 0x9e3779b97f4a7c15, __ATOMIC_RELAXED)); }

static void fill(void *buffer, size_t size) {
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        uint64_t bits = draw();
        memcpy((char *)buffer + at, &bits, size - at < sizeof bits ? size - at : sizeof bits);
    }
}

static int starts_with(const char *text, const char *start) { return !strncmp(text, start, strlen(start)); }

/* By the names that the static runtime gives its functions: __cudart1329 up to CUDA 12.1, and then the other. */
static int is_runtime_symbol(const char *file, size_t size, uintptr_t address) {
    const Elf64_Ehdr *header = (const void *)file;
    if (size < sizeof *header || header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) > size) return 0;
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; ++table) {
        const Elf64_Sym *symbols = (const void *)(file + table->sh_offset);
        for (size_t i = 0; table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof *symbols; ++i) {
            if (ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC || address - symbols[i].st_value >= symbols[i].st_size) continue;
            const char *name = file + sections[table->sh_link].sh_offset + symbols[i].st_name;
            return starts_with(name, "__cudart") || starts_with(name, "libcudart_static_");
        }
    }
    return 0;
}

/* CUDA's runtime calls time() as it starts, and is usually linked into the program itself. */
static int is_runtime_code(void *caller) {
    struct link_map *object;
    Dl_info place;
    if (!dladdr1(caller, &place, (void **)&object, RTLD_DL_LINKMAP)) return 0;
    for (size_t i = 0; i < COUNT(WITH_RUNTIME); ++i)
        if (starts_with(basename(object->l_name), WITH_RUNTIME[i])) return 1;
    int file = open(*object->l_name ? object->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (file < 0) return 0;
    size_t size = lseek(file, 0, SEEK_END);
    char *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED) return 0;
    int found = is_runtime_symbol(bytes, size, (uintptr_t)caller - object->l_addr);
    munmap(bytes, size);
    return found;
}

static int is_runtime(void *caller) {
    static __thread void *callers[CALLERS];
    static __thread char answers[CALLERS];
    for (int i = 0; i < CALLERS; ++i) {
        if (!callers[i]) callers[i] = caller, answers[i] = is_runtime_code(caller);
        if (callers[i] == caller) return answers[i];
    }
    return 0;
}

/* A loop that polls time(), with no earlier value of it to count from, waits for a deadline from the real clock. */
static int waits_for_real_time(int64_t seconds) {
    void *frames[POLL_FRAMES] = {0};
    if (polling.has_caught_up || polling.is_ruled_out) return polling.has_caught_up;
    if (polling.has_read_chrono) backtrace(frames, POLL_FRAMES);
    if (!polling.calls || !memcmp(frames, polling.frames, sizeof frames)) {
        memcpy(polling.frames, frames, sizeof frames);
        ++polling.calls;
    } else polling.is_ruled_out = 1;
    if (polling.calls < LEAST_POLLS) return 0;
    polling.is_ruled_out |= !polling.has_read_chrono;
    /* Within the first second, the calls may all be for seeds, and those must repeat. */
    return polling.has_caught_up = seconds > 0 && !polling.is_ruled_out;
}

/* It runs at the true rate from the program's own first call, however long the program or CUDA took to start. */
static time_t pinned_time(void *caller, time_t real) {
    struct timespec clock;
    if (is_runtime(caller)) return START;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    int64_t now = clock.tv_sec * 1000000000LL + clock.tv_nsec, first = 0;
    if (__atomic_compare_exchange_n(&first_asked, &first, now, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) first = now;
    int64_t seconds = (now - first) / 1000000000;
    is_unused = 1;
    return last_given = waits_for_real_time(seconds) ? real : START + seconds;
}

EXPORT time_t time(time_t *result) {
    struct timespec clock;
    int error = errno;
    clock_gettime(CLOCK_REALTIME, &clock);
    if (PINNED()) clock.tv_sec = pinned_time(__builtin_return_address(0), clock.tv_sec);
    errno = error;
    if (result) *result = clock.tv_sec;
    return clock.tv_sec;
}

/* std::chrono::system_clock::now() of libstdc++, unchanged. */
EXPORT int64_t _ZNSt6chrono3_V212system_clock3nowEv(void) {
    struct timespec clock;
    if (!polling.has_read_chrono) polling.has_read_chrono = PINNED();
    clock_gettime(CLOCK_REALTIME, &clock);
    return clock.tv_sec * 1000000000LL + clock.tv_nsec;
}

/* A seed from time(), or that plus a rank, loses the seconds that have passed, which would show the host's speed. */
static long steady(long seed) {
    int is_from_clock = last_given && seed > START && seed < last_given + (is_unused ? MOST_ADDED : 1);
    if (is_unused && polling.calls) --polling.calls;
    is_unused = 0;
    return !is_from_clock ? seed : seed < last_given ? START : seed - last_given + START;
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

/* c10::detail::getNonDeterministicRandom(bool) of PyTorch, which otherwise reads /dev/urandom. It gives 53 bits. */
EXPORT uint64_t _ZN3c106detail25getNonDeterministicRandomEb(int is_cuda) {
    uint64_t bits = 0;
    if (PINNED()) bits = draw();
    else REAL(getrandom)(&bits, sizeof bits, 0);
    return bits >> 11;
}
