/* The driver's functions, the log, and the digests of each context. */
#include "buffers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

enum { MOST_BLOCKS = 32 * BUCKETS, WORDS_OF_A_THREAD = 16 };
static const uint64_t MOST_DUMPED = 2ull << 30;

struct Driver driver;
int log_file = -1, captures;
static char *log_path;
static struct Context *contexts, *slot_owners[SLOTS];
static int slot_count, is_broken;

void *must_have(void *memory) {
    if (!memory) abort();
    return memory;
}

void open_log(const char *folder) {
    if (asprintf(&log_path, "%s/log-XXXXXX", folder) < 0 || (log_file = mkostemp(log_path, O_CLOEXEC | O_APPEND)) < 0) {
        /* Otherwise this process would pass for one that did nothing. */
        perror("the digests cannot be written");
        _exit(125);
    }
    dprintf(log_file, "start\n");
}

/* Two steps, so that a name such as cuMemAlloc becomes cuMemAlloc_v2 before it is quoted. */
#define QUOTE(name) #name
#define LOAD(name) driver.name = dlsym(library, QUOTE(name));

int load_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (library) {
        DRIVER_FUNCTIONS(LOAD)
    } else {
        dprintf(log_file, "error\tloading the driver\tnot found\n");
    }
    return library != NULL;
}

int worked(CUresult status, const char *what) {
    const char *name = "an unknown error";
    if (status && !is_broken) {
        driver.cuGetErrorName(status, &name);
        dprintf(log_file, "error\t%s\t%s\n", what, name);
        is_broken = 1;
    }
    return !status;
}

void unseen(const char *what) {
    static const char *said[16];
    int at = 0;
    while (at < 15 && said[at] && strcmp(said[at], what)) ++at;
    if (!said[at]) dprintf(log_file, "unseen\t%s\n", said[at] = what);
}

static CUresult load_module(CUmodule *module, const char *name) {
    Dl_info self;
    char *path;
    dladdr((void *)load_module, &self);
    if (asprintf(&path, "%.*s%s", (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname, name) < 0) abort();
    CUresult status = driver.cuModuleLoad(module, path);
    free(path);
    return status;
}

struct Context *context_of(CUcontext handle) {
    struct Context *context = contexts;
    while (context && context->handle != handle) context = context->next;
    return context;
}

struct Context *any_context(void) { return contexts; }

struct Context *current_context(void) {
    struct Context fresh = {.next = contexts}, *known;
    CUmodule module;
    if (is_broken || driver.cuCtxGetCurrent(&fresh.handle) || !fresh.handle) return NULL;
    if ((known = context_of(fresh.handle))) return known;
    /* The machine code is for the target. Any other GPU compiles the PTX, which takes a moment. */
    int is_ready = worked(load_module(&module, "digest.cubin") ? load_module(&module, "digest.ptx") : 0, "loading a kernel") &&
                   worked(driver.cuModuleGetFunction(&fresh.digest, module, "digest"), "loading a kernel") &&
                   worked(driver.cuStreamCreate(&fresh.stream, CU_STREAM_NON_BLOCKING), "making a stream") &&
                   worked(driver.cuMemAlloc(&fresh.slots, SLOTS * sizeof(struct Digest)), "allocating") &&
                   worked(driver.cuMemsetD8Async(fresh.slots, 0, SLOTS * sizeof(struct Digest), fresh.stream), "filling") &&
                   worked(driver.cuStreamSynchronize(fresh.stream), "filling");
    return is_ready ? contexts = memcpy(must_have(malloc(sizeof fresh)), &fresh, sizeof fresh) : NULL;
}

/* The default stream answers with an error while a stream that it would wait for is captured. */
int is_capturing(CUstream stream) {
    CUstreamCaptureStatus status;
    return captures && (driver.cuStreamIsCapturing(stream, &status) || status != CU_STREAM_CAPTURE_STATUS_NONE);
}

struct Region flat_region(CUdeviceptr address, size_t bytes) {
    return (struct Region){.address = address, .bytes = bytes, .width = bytes, .pitch = bytes, .rows = 1};
}

/* The callers' own limits add up to no more than SLOTS. */
int new_slot(struct Context *context) {
    if (slot_count == SLOTS) abort();
    slot_owners[slot_count] = context;
    return slot_count++;
}

int slot_is_of(int slot, const struct Context *context) { return slot_owners[slot] == context; }

static CUdeviceptr address_of(const struct Context *context, int slot) { return context->slots + slot * sizeof(struct Digest); }

void clear_slot(struct Context *context, int slot, CUstream stream) {
    worked(driver.cuMemsetD8Async(address_of(context, slot), 0, sizeof(struct Digest), stream), "digesting");
}

void digest_into(struct Context *context, int slot, struct Region region, uint64_t salt, CUstream stream) {
    const unsigned threads = CHUNK * WARPS_IN_A_BLOCK;
    uint64_t blocks = (region.bytes / 8 / threads / WORDS_OF_A_THREAD / BUCKETS + 1) * BUCKETS;
    CUdeviceptr digest = address_of(context, slot);
    void *parameters[] = {&region, &salt, &digest};
    worked(driver.cuLaunchKernel(context->digest, blocks < MOST_BLOCKS ? blocks : MOST_BLOCKS, 1, 1, threads, 1, 1, 0, stream,
                                 parameters, NULL),
           "digesting");
}

static int fetch(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return worked(driver.cuMemcpyDtoHAsync(to, from, bytes, stream), "reading back") &&
           worked(driver.cuStreamSynchronize(stream), "waiting for the GPU");
}

void dump_if_wanted(int slot, struct Region region, CUstream stream) {
    static uint64_t dumped;
    static char has_file[SLOTS];
    const char *sizes = getenv("CUDA_EVIDENCE_DUMP");
    char wanted[32], *path;
    snprintf(wanted, sizeof wanted, ",%" PRIu64 ",", region.bytes);
    /* The size 0 stands for every size. */
    if (!sizes || !(strstr(sizes, wanted) || strstr(sizes, ",0,"))) return;
    if (!has_file[slot] && dumped + region.bytes > MOST_DUMPED) return;
    dumped += has_file[slot] ? 0 : region.bytes;
    has_file[slot] = 1;
    char *data = must_have(malloc(region.bytes));
    int is_whole = 1;
    for (uint64_t row = 0; is_whole && row * region.width < region.bytes; ++row) {
        CUdeviceptr from = region.address + row / region.rows * region.slice_pitch + row % region.rows * region.pitch;
        is_whole = fetch(data + row * region.width, from, region.width, stream);
    }
    if (asprintf(&path, "%s.%d", log_path, slot) < 0) abort();
    /* The reader takes no file that is short. */
    FILE *file = fopen(path, "we");
    if (file) {
        fwrite(data, is_whole, region.bytes, file);
        fclose(file);
    }
    free(path);
    free(data);
}

static void write_digest(FILE *out, int slot, const struct Digest *digest) {
    fprintf(out, "digest\t%d\t%016" PRIx64 "\t%016" PRIx64, slot, digest->totals.hash, digest->totals.bag);
    for (int type = 0; type < VIEWS; ++type) {
        const struct View *view = &digest->totals.views[type];
        fprintf(out, "\t%" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %a %a %a %a", view->special, view->odd,
                view->large, view->not_finite, view->huge, view->squares, view->small_squares, view->peak, view->logs);
        for (int bucket = 0; bucket < BUCKETS; ++bucket) fprintf(out, " %a", digest->sums[type][bucket]);
    }
    fputc('\n', out);
}

void close_context(struct Context *context, int can_fetch) {
    struct Digest *digests = must_have(calloc(slot_count + 1, sizeof *digests));
    FILE *out = must_have(fdopen(dup(log_file), "a"));
    can_fetch = can_fetch && slot_count && fetch(digests, context->slots, slot_count * sizeof *digests, context->stream);
    for (int slot = 0; slot < slot_count; ++slot) {
        if (slot_owners[slot] != context) continue;
        slot_owners[slot] = NULL;
        if (can_fetch) write_digest(out, slot, &digests[slot]);
    }
    fclose(out);
    free(digests);
    struct Context **link = &contexts;
    while (*link != context) link = &(*link)->next;
    *link = context->next;
    free(context);
}
