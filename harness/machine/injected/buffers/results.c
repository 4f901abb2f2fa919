/* A program's results: what it copies to the host, what kernels leave where the host can read it, and what its buffers
 * last held. The first of each kind have a digest each. Later ones that are alike share one, so a log stays small. */
#include "buffers.h"

enum Origin { COPIED, HOST_READABLE, LAST_HELD, ORIGINS };
enum { SHARED_DIGESTS = 128, MOST_RESULTS = 3072, FLAG_BYTES = 16 };
static const int OWN_DIGESTS[] = {2048, 256, 256};
static const char *const ORIGIN_NAMES[] = {"copied", "mapped", "held"};
/* A copy takes longer than its digest. Nothing bounds how often the other kinds come up. */
static const uint64_t MOST_BYTES = 512ull << 30;

struct Result {
    enum Origin origin;
    struct Use use;
    int slot, is_shared;
    /* `size` is of each part, or 0 if they differ. */
    uint64_t order, size, bytes, parts;
};

uint64_t copied_bytes;
static struct Result results[MOST_RESULTS];
static int result_count, own_counts[ORIGINS], shared_count, has_copied_data;

int may_hold_results(void) { return !copied_bytes || !(has_copied_data || has_passed_over); }

static struct Result *shared_result(struct Context *context, struct Result wanted) {
    for (struct Result *each = results + result_count; each-- > results;)
        if (each->is_shared && each->origin == wanted.origin && each->size == wanted.size &&
            !memcmp(&each->use, &wanted.use, sizeof wanted.use) && slot_is_of(each->slot, context))
            return each;
    return NULL;
}

static struct Result *result_for(struct Context *context, struct Result wanted) {
    struct Result *found;
    if (own_counts[wanted.origin] < OWN_DIGESTS[wanted.origin]) {
        ++own_counts[wanted.origin];
    } else {
        wanted.is_shared = 1;
        if ((found = shared_result(context, wanted))) return found;
        if (shared_count == SHARED_DIGESTS) {
            wanted.size = 0;
            wanted.use = (struct Use){-1, 0};
            if ((found = shared_result(context, wanted))) return found;
        } else {
            ++shared_count;
        }
    }
    if (result_count == MOST_RESULTS) return NULL;
    wanted.slot = new_slot(context);
    results[result_count] = wanted;
    return &results[result_count++];
}

static struct Result *add_result(enum Origin origin, uint64_t order, struct Region region, struct Use use, CUstream stream) {
    struct Context *context = current_context();
    struct Result *result = context ? result_for(context, (struct Result){origin, use, .order = order, .size = region.bytes}) : NULL;
    if (!result) {
        unseen("results");
        return NULL;
    }
    digest_into(context, result->slot, region, result->parts++, stream);
    result->bytes += region.bytes;
    if (!result->is_shared) dump_if_wanted(result->slot, region, stream);
    return result;
}

int is_on_device(CUdeviceptr address) {
    CUmemorytype type;
    return !driver.cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) && type == CU_MEMORYTYPE_DEVICE;
}

int source_of(const CUDA_MEMCPY3D *copy, struct Region *source) {
    CUmemorytype from = copy->srcMemoryType, to = copy->dstMemoryType;
    uint64_t rows = copy->Height, slice_pitch = copy->srcPitch * copy->srcHeight;
    *source = (struct Region){
        .address = copy->srcDevice + copy->srcZ * slice_pitch + copy->srcY * copy->srcPitch + copy->srcXInBytes,
        .bytes = copy->WidthInBytes * rows * copy->Depth, .width = copy->WidthInBytes, .pitch = copy->srcPitch,
        .rows = rows, .slice_pitch = slice_pitch};
    if (source->pitch == source->width && (copy->Depth == 1 || copy->srcHeight == rows))
        *source = flat_region(source->address, source->bytes);
    return (from == CU_MEMORYTYPE_DEVICE || (from == CU_MEMORYTYPE_UNIFIED && is_on_device(copy->srcDevice))) &&
           (to == CU_MEMORYTYPE_HOST || (to == CU_MEMORYTYPE_UNIFIED && !is_on_device(copy->dstDevice)));
}

void after_copy(struct Region source, struct Use use, CUstream stream) {
    static uint64_t copies;
    if (!source.bytes || tuning || !add_result(COPIED, copies++, source, use, stream)) return;
    copied_bytes += source.bytes;
    has_copied_data |= source.bytes > FLAG_BYTES;
}

static int can_afford(const struct Allocation *allocation) {
    static uint64_t spent;
    return (spent += allocation->size) <= MOST_BYTES;
}

/* Each look replaces the one before, so the number of times that the host waits makes no difference. */
static void look_at_host_readable(struct Allocation *allocation, CUstream stream) {
    struct Region whole = flat_region(allocation->base, allocation->size);
    struct Use use = use_of(allocation->base, allocation->size);
    if (allocation->slot < 0) {
        struct Result *result = add_result(HOST_READABLE, allocation->serial, whole, use, stream);
        allocation->slot = result && !result->is_shared ? result->slot : -1;
        return;
    }
    for (struct Result *each = results; each < results + result_count; ++each)
        if (each->slot == allocation->slot) each->use = use;
    clear_slot(allocation->context, allocation->slot, stream);
    digest_into(allocation->context, allocation->slot, whole, 0, stream);
    dump_if_wanted(allocation->slot, whole, stream);
}

static int is_of_interest(const struct Allocation *allocation) {
    return allocation->context == current_context() && !allocation->is_workspace && !is_too_large(allocation);
}

/* The host may overwrite what it has read, so this is the moment to look. A kernel on another stream may still be writing,
 * and then its buffer is looked at again. */
void after_synchronize(int for_all, CUstream stream) {
    for (struct Allocation *each = allocations; each && dirty_allocations; each = each->next) {
        if (!each->is_dirty || !is_of_interest(each) || !can_afford(each)) continue;
        if (each->launch_slot) dprintf(log_file, "awaited\t%d\n", each->launch_slot);
        each->launch_slot = 0;
        look_at_host_readable(each, each->context->stream);
        worked(driver.cuStreamSynchronize(each->context->stream), "waiting for the GPU");
        if (for_all || (stream && stream == each->stream)) mark_clean(each);
    }
}

void before_free(struct Allocation *allocation, const CUstream *stream) {
    int is_held = !host_can_read(allocation) && may_hold_results() && last_kernel >= 0 && !tuning;
    if ((is_held || allocation->is_dirty) && is_of_interest(allocation)) {
        CUstream on = stream ? *stream : allocation->context->stream;
        if (stream ? is_capturing(on) : captures) {
            unseen("captured");
        } else if (is_held && !can_afford(allocation)) {
            unseen("results");
        } else if (stream || worked(driver.cuCtxSynchronize(), "waiting for the GPU")) {
            struct Region whole = flat_region(allocation->base, allocation->size);
            if (is_held) add_result(LAST_HELD, allocation->serial, whole, use_of(whole.address, whole.bytes), on);
            else look_at_host_readable(allocation, on);
            if (!stream) worked(driver.cuStreamSynchronize(on), "waiting for the GPU");
        }
    }
    forget_allocation(allocation);
}

void finish_context(struct Context *context) {
    CUcontext popped;
    int is_pushed = worked(driver.cuCtxPushCurrent(context->handle), "reaching the context");
    int is_idle = is_pushed && worked(driver.cuCtxSynchronize(), "waiting for the GPU");
    struct Allocation *each = allocations, *previous;
    while (each && each->next) each = each->next;
    for (; each; each = previous) {
        previous = each->previous;
        /* The program may have given memory that it registered back to malloc. */
        if (each->memory == REGISTERED && each->context == context) mark_clean(each);
        if (each->context == context) before_free(each, NULL);
    }
    close_context(context, is_idle);
    if (is_pushed) driver.cuCtxPopCurrent(&popped);
}

void write_results(void) {
    for (struct Result *each = results; each < results + result_count; ++each)
        if (each->origin != LAST_HELD || may_hold_results())
            dprintf(log_file, "result\t%s\t%" PRIu64 "\t%d\t%d\t%" PRIu64 "\t%" PRIu64 "\t%d\n", ORIGIN_NAMES[each->origin],
                    each->order, each->use.kernel, each->use.argument, each->bytes, each->parts, each->slot);
}
