/* Prints a line from each source of chance that an argument names. SOURCE@LIBRARY asks from a shared copy of this. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Weak, because the toolkit's glibc is older than these, and the last is libstdc++'s. */
uint32_t arc4random(void) __attribute__((weak));
uint32_t arc4random_uniform(uint32_t limit) __attribute__((weak));
void arc4random_buf(void *buffer, size_t size) __attribute__((weak));
unsigned _ZNSt13random_device9_M_getvalEv(void *device) __attribute__((weak));

int64_t _ZNSt6chrono3_V212system_clock3nowEv(void) __attribute__((weak));

static long monotonic_ms;

/* The preloaded library gets this one, so that a test can move the clock without waiting. */
int clock_gettime(clockid_t clock, struct timespec *now) {
    if (clock != CLOCK_MONOTONIC || !monotonic_ms) return syscall(SYS_clock_gettime, clock, now);
    *now = (struct timespec){monotonic_ms / 1000, monotonic_ms % 1000 * 1000000};
    return 0;
}

/* One byte more than was asked for, to show an overrun. */
static void print_bytes(long result, const unsigned char *bytes, size_t size) {
    printf("%ld ", result);
    for (size_t i = 0; i <= size; ++i) printf("%02x", bytes[i]);
    puts("");
}

/* It is named as the functions of the static CUDA runtime are. */
__attribute__((noinline)) static void libcudart_static_start(void) { printf("%ld\n", time(NULL)); }

void draw(const char *source) {
    unsigned char bytes[512] = {0};
    unsigned size;
    time_t stored = 0;
    if (sscanf(source, "clock=%ld", &monotonic_ms) > 0) return;
    if (sscanf(source, "getrandom=%u", &size) > 0) print_bytes(getrandom(bytes, size, 0), bytes, size);
    else if (sscanf(source, "getentropy=%u", &size) > 0) print_bytes(getentropy(bytes, size), bytes, size);
    else if (sscanf(source, "arc4random_buf=%u", &size) > 0) arc4random_buf(bytes, size), print_bytes(0, bytes, size);
    else if (sscanf(source, "arc4random_uniform=%u", &size) > 0) printf("%u\n", arc4random_uniform(size));
    else if (!strcmp(source, "arc4random")) printf("%08x\n", arc4random());
    else if (!strcmp(source, "random_device")) printf("%08x\n", _ZNSt13random_device9_M_getvalEv(NULL));
    else if (!strcmp(source, "time")) printf("%ld\n", time(NULL));
    else if (!strcmp(source, "runtime")) libcudart_static_start();
    else if (!strcmp(source, "chrono")) printf("%ld\n", _ZNSt6chrono3_V212system_clock3nowEv() / 1000000000);
    else if (!strcmp(source, "fork")) {
        fflush(stdout);
        if (!fork()) draw("arc4random"), exit(0);
        wait(NULL);
    } else if (sscanf(source, "srand+%u", &size) > 0) srand(time(NULL) + size), printf("%d\n", rand());
    else if (!strcmp(source, "stored_time")) time(&stored), printf("%ld\n", stored);
    else if (!strcmp(source, "srand")) srand(time(NULL)), printf("%d\n", rand());
    else if (!strcmp(source, "srandom")) srandom(time(NULL)), printf("%ld\n", random());
    else if (!strcmp(source, "srand48")) srand48(time(NULL)), printf("%ld\n", lrand48());
    else if (sscanf(source, "seed=%u", &size) > 0) srand(size), printf("%d\n", rand());
    else if (!strncmp(source, "exec=", 5)) fflush(stdout), execl(source + 5, source + 5, "time", NULL);
    else exit(2);
}

int main(int count, char **sources) {
    for (int i = 1; i < count; ++i) {
        const char *source = strsep(&sources[i], "@"), *library = sources[i];
        void (*ask)(const char *) = library ? dlsym(dlopen(library, RTLD_NOW), "draw") : draw;
        ask(source);
    }
}
