/* The program's memory, and which kernels were given it. Only what is listed here is known to be safe to read. */
#include "buffers.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <search.h>

enum { FRAMES = 32 };
/* A program may take large buffers from a pool without end. */
static const uint64_t MOST_FILLED = 1ull << 40;
/* Reading more could bring in more pages than the GPU holds. */
static const uint64_t LARGEST_MANAGED = 4ull << 30;

struct Allocation *allocations;
int dirty_allocations;
static void *by_address;

/* Overlapping ranges count as equal. */
static int compare_ranges(const void *left, const void *right) {
    const struct Allocation *a = left, *b = right;
    return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

static struct Allocation *overlapping(CUdeviceptr base, size_t size) {
    struct Allocation key = {.base = base, .size = size}, **found = tfind(&key, &by_address, compare_ranges);
    return found ? *found : NULL;
}

struct Allocation *allocation_at(CUdeviceptr address) { return overlapping(address, 1); }

static int is_called_by_a_library(void) {
    static const char *const libraries[] = {"libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse",
                                            "libcutensor", "libnccl", "libnpp"};
    void *frames[FRAMES];
    Dl_info place;
    for (int frame = 0, count = backtrace(frames, FRAMES); frame < count; ++frame) {
        if (!dladdr(frames[frame], &place)) continue;
        for (size_t at = 0; at < sizeof libraries / sizeof *libraries; ++at)
            if (!strncmp(basename(place.dli_fname), libraries[at], strlen(libraries[at]))) return 1;
    }
    return 0;
}

void add_allocation(CUdeviceptr base, size_t size, enum Memory memory) {
    static uint64_t serial;
    struct Context *context = current_context();
    struct Allocation *fresh, *old;
    if (!context || !size || ((old = allocation_at(base)) && memory == SYMBOL)) return;
    while ((old = overlapping(base, size))) forget_allocation(old);
    fresh = must_have(malloc(sizeof *fresh));
    *fresh = (struct Allocation){.base = base, .size = size, .memory = memory, .context = context, .serial = serial++,
                                 .slot = -1, .next = allocations};
    /* It matters only to what the buffers last held, and looking is slow. */
    fresh->is_workspace = (may_hold_results() || host_can_read(fresh)) && serial < 4096 && is_called_by_a_library();
    if (allocations) allocations->previous = fresh;
    must_have(tsearch(allocations = fresh, &by_address, compare_ranges));
}

/* What a program never wrote is then the same in every run. With no stream, the fill is complete on return. */
void fill_allocation(CUdeviceptr base, size_t size, CUstream stream) {
    static uint64_t filled;
    const char *byte = getenv("CUDA_EVIDENCE_FILL");
    struct Context *context = current_context();
    if (!context || !size || !byte || !*byte) return;
    if ((filled += size) > MOST_FILLED) return unseen("fills");
    worked(driver.cuMemsetD8Async(base, atoi(byte), size, stream ? stream : context->stream), "filling");
    if (!stream) worked(driver.cuStreamSynchronize(context->stream), "filling");
}

void forget_allocation(struct Allocation *allocation) {
    mark_clean(allocation);
    tdelete(allocation, &by_address, compare_ranges);
    *(allocation->previous ? &allocation->previous->next : &allocations) = allocation->next;
    if (allocation->next) allocation->next->previous = allocation->previous;
    free(allocation);
}

int host_can_read(const struct Allocation *allocation) { return allocation->memory >= PINNED; }

int is_too_large(const struct Allocation *allocation) {
    if (allocation->memory != MANAGED || allocation->size <= LARGEST_MANAGED) return 0;
    unseen("managed");
    return 1;
}

void mark_dirty(struct Allocation *allocation, CUstream stream) {
    if (!host_can_read(allocation)) return;
    allocation->launch_slot = 0;
    allocation->stream = !allocation->is_dirty || allocation->stream == stream ? stream : NULL;
    dirty_allocations += !allocation->is_dirty;
    allocation->is_dirty = 1;
}

void mark_clean(struct Allocation *allocation) {
    dirty_allocations -= allocation->is_dirty;
    allocation->is_dirty = 0;
}

void note_use(CUdeviceptr address, struct Use use, CUstream stream) {
    struct Allocation *allocation = allocation_at(address);
    if (!allocation) return;
    int at = 0;
    while (at < allocation->use_count && allocation->uses[at].address != address) ++at;
    if (at == USES) --at;
    else if (at == allocation->use_count) ++allocation->use_count;
    memmove(allocation->uses + 1, allocation->uses, at * sizeof *allocation->uses);
    allocation->uses[0].address = address;
    allocation->uses[0].use = use;
    mark_dirty(allocation, stream);
}

/* The pointer at or before the range says what it holds, unless another argument points into it. */
struct Use use_of(CUdeviceptr address, size_t bytes) {
    struct Allocation *allocation = allocation_at(address);
    if (!allocation || !allocation->use_count) return (struct Use){last_kernel, 0};
    int best = 0;
    for (int at = 0; at < allocation->use_count; ++at) {
        CUdeviceptr pointer = allocation->uses[at].address, chosen = allocation->uses[best].address;
        if (pointer <= address && (chosen > address || pointer > chosen)) best = at;
    }
    struct Use use = allocation->uses[best].use;
    for (int at = 0; at < allocation->use_count; ++at) {
        CUdeviceptr pointer = allocation->uses[at].address;
        struct Use other = allocation->uses[at].use;
        if (pointer > address && pointer < address + bytes && memcmp(&other, &use, sizeof use))
            return (struct Use){allocation->uses[0].use.kernel, 0};
    }
    return use;
}
