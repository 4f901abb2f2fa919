/* Finds the buffers among a launch's arguments, and digests them before and after some of the launches. */
#include "buffers.h"

#include <search.h>

/* Numba passes an array as seven parameters or more. */
enum { MOST_PARAMETERS = 512, MOST_POINTERS = 24, FIRST_LAUNCHES = 4, LAST_SAMPLED = 1024 };
/* A Python test often copies no more than a truth value to the host, so its launches are all there is to compare. */
enum { MOST_SLOTS = 1536, MOST_SLOTS_IN_PYTHON = 15360 };
static const uint64_t MOST_BYTES = 256ull << 30;

struct Kernel {
    const char *symbol;
    int number, parameter_count;
    /* In the test that launched it last. */
    uint64_t launches;
    const char *test;
    /* Python programs launch so many of their frameworks' kernels that these would use up the budget. */
    int is_passed_over;
    /* The value of `tuning` at its last launch. */
    int search;
    /* The handle that the parameters were asked of, and how many modules had been unloaded by then. */
    void *function;
    uint64_t unloads;
    size_t offsets[MOST_PARAMETERS], sizes[MOST_PARAMETERS];
};

struct Pointer {
    int argument, slot;
    struct Region region;
};

int last_kernel = -1, has_passed_over;
static void *kernels;
static uint64_t unloads;
/* What `before_launch` leaves for `after_launch`. */
static __thread struct Pointer pointers[MOST_POINTERS];
static __thread int sampled_pointers;
static __thread struct Kernel *sampled_kernel;
static __thread uint64_t sampled_launch;

void forget_functions(void) { ++unloads; }

static int by_symbol(const void *a, const void *b) {
    return strcmp(((const struct Kernel *)a)->symbol, ((const struct Kernel *)b)->symbol);
}

/* The runtime launches a CUkernel, and the driver's own users a CUfunction. */
static CUresult parameter_info(void *function, size_t index, size_t *offset, size_t *size) {
    CUresult status = driver.cuKernelGetParamInfo(function, index, offset, size);
    return status ? driver.cuFuncGetParamInfo(function, index, offset, size) : status;
}

static struct Kernel *kernel_of(struct Launch launch) {
    static int count;
    static struct Kernel key;
    key.symbol = launch.symbol && !strpbrk(launch.symbol, "\t\n") ? launch.symbol : "?";
    struct Kernel **found = tfind(&key, &kernels, by_symbol), *kernel = found ? *found : must_have(calloc(1, sizeof key));
    if (!found) {
        kernel->symbol = must_have(strdup(key.symbol));
        kernel->is_passed_over = is_python() && is_frameworks(kernel->symbol);
        has_passed_over |= kernel->is_passed_over;
        must_have(tsearch(kernel, &kernels, by_symbol));
        dprintf(log_file, "kernel\t%d\t%s\n", kernel->number = count++, kernel->symbol);
    }
    if (!driver.cuKernelGetParamInfo || !driver.cuFuncGetParamInfo) {
        unseen("arguments");
    } else if (kernel->function != launch.function || kernel->unloads != unloads) {
        int at = 0;
        while (at < MOST_PARAMETERS && !parameter_info(launch.function, at, &kernel->offsets[at], &kernel->sizes[at])) ++at;
        kernel->parameter_count = at;
        kernel->function = launch.function;
        kernel->unloads = unloads;
    }
    return kernel;
}

static const char *parameter_at(const struct Kernel *kernel, struct Launch launch, int index) {
    if (launch.parameters) return launch.parameters[index];
    for (void **extra = launch.extra; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2)
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) return (const char *)extra[1] + kernel->offsets[index];
    return NULL;
}

/* Any word that points into an allocation is taken for a pointer, so those inside structures are found too. */
static int find_pointers(const struct Kernel *kernel, struct Launch launch) {
    int count = 0;
    for (int index = 0; index < kernel->parameter_count; ++index) {
        const char *parameter = parameter_at(kernel, launch, index);
        for (size_t at = 0; parameter && at + 8 <= kernel->sizes[index]; at += 8) {
            CUdeviceptr address;
            memcpy(&address, parameter + at, 8);
            struct Allocation *allocation = allocation_at(address);
            if (!allocation) continue;
            note_use(address, (struct Use){kernel->number, index + 1}, launch.stream);
            if (count == MOST_POINTERS || allocation->is_workspace || is_too_large(allocation)) continue;
            pointers[count++] = (struct Pointer){index + 1, 0, flat_region(address, allocation->base + allocation->size - address)};
        }
    }
    return count;
}

void note_arguments(struct Launch launch) {
    struct Kernel *kernel = kernel_of(launch);
    find_pointers(kernel, launch);
    last_kernel = kernel->number;
}

/* The first few launches of each kernel, and then each power of two, while the budget lasts. */
static int is_sampled(uint64_t launch, int count) {
    static uint64_t slots, bytes;
    uint64_t more = 0;
    if (launch > LAST_SAMPLED || (launch > FIRST_LAUNCHES && launch & (launch - 1))) return 0;
    for (int at = 0; at < count; ++at) more += 2 * pointers[at].region.bytes;
    /* Half of the budget is kept for first launches. */
    int share = launch == 1 ? 1 : 2, most_slots = is_python() ? MOST_SLOTS_IN_PYTHON : MOST_SLOTS;
    if (slots + 2 * count > most_slots / share || bytes + more > MOST_BYTES / share) {
        if (launch == 1 && is_python()) unseen("launches");
        return 0;
    }
    slots += 2 * count;
    bytes += more;
    return 1;
}

void before_launch(struct Launch launch) {
    struct Context *context = current_context();
    sampled_pointers = 0;
    if (!context || is_capturing(launch.stream)) return;
    struct Kernel *kernel = sampled_kernel = kernel_of(launch);
    /* An autotuner's first launch writes the output. It then launches until its time is up, and changes nothing. */
    if (tuning && kernel->search == tuning) return;
    kernel->search = tuning;
    int count = find_pointers(kernel, launch);
    last_kernel = kernel->number;
    const char *test = current_test();
    if (test != kernel->test) kernel->test = test, kernel->launches = 0;
    sampled_pointers = !kernel->is_passed_over && is_sampled(sampled_launch = ++kernel->launches, count) ? count : 0;
    for (struct Pointer *each = pointers; each < pointers + sampled_pointers; ++each) {
        digest_into(context, each->slot = new_slot(context), each->region, 0, launch.stream);
        new_slot(context);
    }
}

void after_launch(struct Launch launch) {
    struct Context *context = sampled_pointers ? current_context() : NULL;
    for (struct Pointer *each = pointers; context && each < pointers + sampled_pointers; ++each) {
        digest_into(context, each->slot + 1, each->region, 0, launch.stream);
        struct Allocation *allocation = allocation_at(each->region.address);
        if (allocation) allocation->launch_slot = each->slot + 1;
        dprintf(log_file, "argument\t%d\t%" PRIu64 "\t%d\t%" PRIu64 "\t%d\t%d\t%s\n", sampled_kernel->number, sampled_launch,
                each->argument, each->region.bytes, each->slot, each->slot + 1, current_scope());
    }
}
