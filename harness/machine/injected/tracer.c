/* The CUDA driver loads this library when CUDA_INJECTION64_PATH names it. It sums up what the GPU did, so its memory
 * does not grow with the number of launches. Each process writes one file under CUDA_EVIDENCE_TRACE, which
 * readers/trace_log.py reads. */
#define _GNU_SOURCE
#include <cupti_activity.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "context.h"
#include "modules.h"

enum { SHAPES = 8, BUFFER_BYTES = 1 << 20, COPY_KINDS = 16, CALL_IDS = 4096 };
enum { NOT_READY = 600, UNLOADING = 4 };
enum Role { UNKNOWN, PLAIN, NO_STATUS, LAUNCH, WORK, BEGINS_CAPTURE, ENDS_CAPTURE, DESTROYS_CONTEXT, OF_MODULES };

struct Shape {
    int32_t sides[6];
    uint64_t launches;
};

/* Who asked for some work. The texts last, and are compared by address. */
struct Origin {
    const char *module, *scope;
    long tuning;
};

/* A call whose record has not come yet. */
struct Pending {
    uint32_t id;
    struct Origin origin;
};

/* What is counted under one name and origin: a kernel, or a failed call. */
struct Tally {
    const char *name;
    struct Origin origin;
    uint64_t count, timed, nanoseconds, threads;
    int32_t dynamic_shared;
    int shape_count;
    struct Shape shapes[SHAPES + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int out = -1, has_worked, captures, tells_code_apart;
static pid_t owner;
static void *kernels, *failures, *pending, *captured;
static const struct Origin NOBODY = {"", ""};
static uint64_t copied[COPY_KINDS][2], launch_calls, dropped;
static unsigned char roles[2][CALL_IDS];
static __thread int depth;

static int by_name(const void *left, const void *right) {
    const struct Tally *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static int by_name_and_origin(const void *left, const void *right) {
    const struct Tally *a = left, *b = right;
    return by_name(a, b) ?: memcmp(&a->origin, &b->origin, sizeof a->origin);
}

static struct Tally *tally(void **tree, const char *name, struct Origin origin, int (*order)(const void *, const void *)) {
    struct Tally key = {name, origin}, **found = tfind(&key, tree, order), *fresh;
    if (found) return *found;
    if (!(fresh = malloc(sizeof key)) || !(key.name = strdup(name)) || !tsearch(memcpy(fresh, &key, sizeof key), tree, order)) abort();
    return fresh;
}

static int by_id(const void *a, const void *b) { return memcmp(a, b, sizeof(uint32_t)); }

static void expect_record(uint32_t id, struct Origin origin) {
    struct Pending *call;
    if (!(*origin.module || *origin.scope || origin.tuning) || tfind(&id, &pending, by_id)) return;
    if (!(call = malloc(sizeof *call))) abort();
    *call = (struct Pending){id, origin};
    if (!tsearch(call, &pending, by_id)) abort();
}

/* A graph's launch has many records. */
static struct Origin origin_of(uint32_t id, int is_last) {
    struct Pending **found = tfind(&id, &pending, by_id), *call = found ? *found : NULL;
    struct Origin origin = call ? call->origin : NOBODY;
    if (call && is_last) tdelete(&id, &pending, by_id), free(call);
    return origin;
}

static int shape_order(const int32_t *a, const int32_t *b) {
    for (int i = 0; i < 6; ++i)
        if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
    return 0;
}

/* The smallest shapes are kept, so the order of the launches makes no difference. */
static void count_shape(struct Tally *kernel, const int32_t *sides) {
    int at = 0;
    while (at < kernel->shape_count && shape_order(kernel->shapes[at].sides, sides) < 0) ++at;
    struct Shape *shape = &kernel->shapes[at];
    if (at == kernel->shape_count || shape_order(shape->sides, sides)) {
        memmove(shape + 1, shape, (kernel->shape_count - at) * sizeof *shape);
        memcpy(shape->sides, sides, sizeof shape->sides);
        shape->launches = 0;
        if (kernel->shape_count < SHAPES) ++kernel->shape_count;
    }
    ++shape->launches;
}

/* Later versions of these records only add fields, so the ones that CUDA 12.0 has serve every CUPTI. */
static void count_record(const CUpti_Activity *record) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
        const CUpti_ActivityKernel9 *launch = (const void *)record;
        const int32_t sides[6] = {launch->gridX,  launch->gridY,  launch->gridZ,
                                  launch->blockX, launch->blockY, launch->blockZ};
        const char *name = launch->name ? launch->name : "?";
        struct Origin origin = origin_of(launch->correlationId, !launch->graphId);
        /* A graph's kernel counts as the first of its name that was captured. */
        if (launch->graphId && !origin.tuning) origin = tally(&captured, name, NOBODY, by_name)->origin;
        struct Tally *kernel = tally(&kernels, name, origin, by_name_and_origin);
        uint64_t threads = 1;
        for (int i = 0; i < 6; ++i) threads *= sides[i];
        ++kernel->count;
        kernel->threads += threads;
        count_shape(kernel, sides);
        if (launch->dynamicSharedMemory > kernel->dynamic_shared) kernel->dynamic_shared = launch->dynamicSharedMemory;
        /* A kernel that had not ended when the program did has no time. */
        if (launch->start && launch->end > launch->start) {
            ++kernel->timed;
            kernel->nanoseconds += launch->end - launch->start;
        }
    } else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY || record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
        const CUpti_ActivityMemcpy5 *copy = (const void *)record;
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY && origin_of(copy->correlationId, !copy->graphId).tuning) return;
        int pinned = copy->srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED || copy->dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
        copied[copy->copyKind < COPY_KINDS ? copy->copyKind : 0][pinned] += copy->bytes;
    }
}

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    CUpti_Activity *record = NULL;
    size_t lost = 0;
    cuptiActivityGetNumDroppedRecords(context, stream, &lost);
    pthread_mutex_lock(&lock);
    dropped += lost;
    while (used && cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) count_record(record);
    pthread_mutex_unlock(&lock);
    free(buffer);
}

static enum Role role_named(const char *name) {
    if (strstr(name, "LaunchKernel") || strstr(name, "LaunchCooperativeKernel")) return LAUNCH;
    if (strstr(name, "Memcpy") || strstr(name, "GraphLaunch")) return WORK;
    if (strstr(name, "StreamBeginCapture") || strstr(name, "StreamBeginRecapture")) return BEGINS_CAPTURE;
    if (strstr(name, "StreamEndCapture")) return ENDS_CAPTURE;
    if (strstr(name, "DeviceReset") || strstr(name, "CtxReset") || strstr(name, "CtxDestroy")) return DESTROYS_CONTEXT;
    if (!strncmp(name, "cuModuleLoad", strlen("cuModuleLoad")) || !strcmp(name, "cuModuleUnload") ||
        !strcmp(name, "cuLibraryUnload") || !strcmp(name, "cuModuleGetFunction") || !strcmp(name, "cuLibraryGetKernel") ||
        !strcmp(name, "cuKernelGetFunction"))
        return OF_MODULES;
    /* These return something else, repeat an earlier call's error, or ask whether a function exists. */
    if (strstr(name, "GetError") || strstr(name, "CreateChannelDesc") || strstr(name, "LastError") ||
        strstr(name, "GetProcAddress") || strstr(name, "GetExportTable"))
        return NO_STATUS;
    return PLAIN;
}

static enum Role role_of(CUpti_CallbackDomain domain, CUpti_CallbackId id, const char *name) {
    if (id >= CALL_IDS) return role_named(name);
    unsigned char *known = &roles[domain == CUPTI_CB_DOMAIN_RUNTIME_API][id];
    return *known ? *known : (*known = role_named(name));
}

static void count_failure(const CUpti_CallbackData *call, enum Role role, int code) {
    char *name;
    const char *kernel = role == LAUNCH && call->symbolName ? call->symbolName : "";
    if (asprintf(&name, "%s\t%d\t%s\t%s", call->functionName, code, kernel, caller()) < 0) abort();
    const char *scope = current_scope();
    pthread_mutex_lock(&lock);
    /* The first is written at once, since a crash may follow. */
    if (!tally(&failures, name, NOBODY, by_name)->count++) dprintf(out, "origin\t\t0\t%s\nfailed\t1\t%s\n", scope, name);
    pthread_mutex_unlock(&lock);
    free(name);
}

/* CUPTI refuses a second subscriber, so a program that profiles itself does not run as it otherwise would. */
static void note_other_user(void) {
    if (cuptiGetLastError() == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) dprintf(out, "shared\n");
}

/* The runtime's calls come here too, as the driver's calls that they make. A launch is followed on its way in, so that its
 * record cannot come first, and again on its way out, when a module that is loaded on demand is there. */
static void follow_driver(const CUpti_CallbackData *call, enum Role role) {
    void *const *parameters = call->functionParams;
    int has_returned = call->callbackSite == CUPTI_API_EXIT;
    if (!parameters || (has_returned && *(const int *)call->functionReturnValue)) return;
    struct Origin origin = {"", role == LAUNCH ? current_scope() : "", tuning};
    pthread_mutex_lock(&lock);
    if (role == OF_MODULES && has_returned && tells_code_apart) note_module_call(call->functionName, parameters);
    if (role == WORK && !has_returned) expect_record(call->correlationId, origin);
    if (role == LAUNCH && call->symbolName) {
        void *function = parameters[strstr(call->functionName, "KernelEx") != NULL];
        if (tells_code_apart) origin.module = module_of(function, call->symbolName, has_returned, out);
        if (origin.module) expect_record(call->correlationId, origin);
        if (origin.module && captures && !tuning) tally(&captured, call->symbolName, origin, by_name);
    }
    pthread_mutex_unlock(&lock);
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    const CUpti_CallbackData *call = details;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        pthread_mutex_lock(&lock);
        if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) note_module(((const CUpti_ResourceData *)details)->resourceDescriptor);
        pthread_mutex_unlock(&lock);
        return;
    }
    enum Role role = role_of(domain, id, call->functionName);
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && (role == LAUNCH || role == WORK || role == OF_MODULES)) follow_driver(call, role);
    if (call->callbackSite == CUPTI_API_ENTER) {
        note_other_user();
        if (!depth++ && role == DESTROYS_CONTEXT) cuptiActivityFlushAll(0);
        return;
    }
    /* The driver calls that the runtime makes are its own business. */
    if ((depth && --depth) || role == NO_STATUS || !call->functionReturnValue) return;
    int code = *(const int *)call->functionReturnValue;
    if (code && code != NOT_READY && code != UNLOADING) count_failure(call, role, code);
    if (role == PLAIN || (code && role != ENDS_CAPTURE)) return;
    pthread_mutex_lock(&lock);
    if (role == BEGINS_CAPTURE) ++captures;
    if (role == ENDS_CAPTURE && captures) --captures;
    if (role == LAUNCH && !captures) ++launch_calls;
    if ((role == LAUNCH || role == WORK) && !has_worked) has_worked = dprintf(out, "working\n");
    pthread_mutex_unlock(&lock);
}

static void write_kernel(const void *node, VISIT visit, int level) {
    const struct Tally *kernel = *(struct Tally *const *)node;
    if (visit != postorder && visit != leaf) return;
    dprintf(out, "origin\t%s\t%ld\t%s\n", kernel->origin.module, kernel->origin.tuning, kernel->origin.scope);
    dprintf(out, "dynamic shared\t%s\t%d\n", kernel->name, kernel->dynamic_shared);
    dprintf(out, "kernel\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", kernel->name, kernel->count,
            kernel->threads, kernel->timed, kernel->nanoseconds);
    for (const struct Shape *shape = kernel->shapes; shape < kernel->shapes + kernel->shape_count; ++shape) {
        const int32_t *n = shape->sides;
        dprintf(out, "shape\t%s\t%" PRIu64 "\t%d\t%d\t%d\t%d\t%d\t%d\n", kernel->name, shape->launches, n[0], n[1], n[2],
                n[3], n[4], n[5]);
    }
}

static void write_failure(const void *node, VISIT visit, int level) {
    const struct Tally *failure = *(struct Tally *const *)node;
    if ((visit == postorder || visit == leaf) && failure->count > 1)
        dprintf(out, "failed\t%" PRIu64 "\t%s\n", failure->count - 1, failure->name);
}

static int succeeded(CUptiResult result) {
    const char *name = NULL, *reason = NULL;
    if (result == CUPTI_SUCCESS) return 1;
    cuptiGetResultString(result, &name);
    cuptiGetErrorMessage(result, &reason);
    /* An error that has no message gives its name again, and CUPTI 13.5 gives neither if it finds no driver. */
    if (!name) dprintf(out, "error\terror %d\n", result);
    else if (!reason || !strcmp(reason, name)) dprintf(out, "error\t%s\n", name);
    else dprintf(out, "error\t%s: %.*s\n", name, (int)strcspn(reason, "\t\n"), reason);
    return 0;
}

static void finish(void) {
    /* A forked child inherits this handler, and none of CUPTI's threads. */
    if (getpid() != owner) return;
    note_other_user();
    succeeded(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    pthread_mutex_lock(&lock);
    twalk(kernels, write_kernel);
    twalk(failures, write_failure);
    for (int kind = 0; kind < COPY_KINDS; ++kind)
        if (copied[kind][0] || copied[kind][1])
            dprintf(out, "copy\t%d\t%" PRIu64 "\t%" PRIu64 "\n", kind, copied[kind][0] + copied[kind][1], copied[kind][1]);
    dprintf(out, "end\t%" PRIu64 "\t%" PRIu64 "\n", launch_calls, dropped);
    pthread_mutex_unlock(&lock);
}

EXPORT void cuda_evidence_finish(void) { finish(); }

EXPORT int InitializeInjection(void) {
    static CUpti_SubscriberHandle subscriber;
    const char *folder = getenv("CUDA_EVIDENCE_TRACE");
    char *path;
    if (!folder || owner || asprintf(&path, "%s/XXXXXX", folder) < 0) return 1;
    owner = getpid();
    if ((out = mkostemp(path, O_CLOEXEC | O_APPEND)) < 0) {
        /* Otherwise this process would pass for one that did nothing. */
        perror("the tracer cannot write its file");
        _exit(125);
    }
    free(path);
    dprintf(out, "start\n");
    follow_python(out);
    tells_code_apart = getenv("CUDA_EVIDENCE_MODULES") != NULL;
    if (succeeded(cuptiSubscribe(&subscriber, on_call, NULL)) &&
        succeeded(cuptiEnableCallback(tells_code_apart, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED)) &&
        succeeded(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API)) &&
        succeeded(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)) &&
        succeeded(cuptiActivityRegisterCallbacks(give_buffer, take_buffer)) &&
        succeeded(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) &&
        succeeded(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY)) &&
        succeeded(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY2)))
        atexit(finish);
    return 1;
}
