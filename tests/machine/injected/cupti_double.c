/* Stands in for libcupti. Like the real one, it reports only what was enabled, and holds records until a flush. */
#include "cupti_double.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define FAIL_IF_REFUSED() \
    if (!strcmp(refused, __func__)) return last_error = CUPTI_ERROR_NOT_INITIALIZED

struct Buffer {
    uint8_t *bytes;
    size_t size, used;
    int has_unfinished;
};

static const char *refused = "";
static __thread CUptiResult last_error;

static CUpti_CallbackFunc subscriber;
static void *subscriber_data;
static char domains[CUPTI_CB_DOMAIN_SIZE], kinds[CUPTI_ACTIVITY_KIND_COUNT];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc request_buffer;
static CUpti_BuffersCallbackCompleteFunc complete_buffer;
static struct Buffer current;
static size_t dropped;
static int readers, overlaps;

/* Errors */

void double_refuse(const char *function) { refused = function; }

CUptiResult cuptiGetLastError(void) {
    CUptiResult error = last_error;
    last_error = CUPTI_SUCCESS;
    return error;
}

CUptiResult cuptiGetErrorMessage(CUptiResult result, const char **text) {
    if (result != CUPTI_ERROR_NOT_INITIALIZED) return cuptiGetResultString(result, text);
    *text = "The double was told to refuse.\n";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    if (result == CUPTI_ERROR_NOT_INITIALIZED) *text = "CUPTI_ERROR_NOT_INITIALIZED";
    else if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) *text = "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED";
    else return CUPTI_ERROR_INVALID_PARAMETER;
    return CUPTI_SUCCESS;
}

/* Callbacks */

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    FAIL_IF_REFUSED();
    if (subscriber) return last_error = CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    subscriber_data = data;
    *handle = (CUpti_SubscriberHandle)&subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain) {
    FAIL_IF_REFUSED();
    if (handle != (CUpti_SubscriberHandle)&subscriber) return last_error = CUPTI_ERROR_INVALID_PARAMETER;
    domains[domain] = enable;
    return CUPTI_SUCCESS;
}

/* Single calls are announced only by driver_double.c, which announces none that the libraries did not ask for. */
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
    return cuptiEnableDomain(enable, handle, domain);
}

void double_announce(void *argument) {
    const struct Call *call = argument;
    if (domains[call->domain]) subscriber(subscriber_data, call->domain, call->id, &call->data);
}

/* Activity records */

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    FAIL_IF_REFUSED();
    request_buffer = request;
    complete_buffer = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    FAIL_IF_REFUSED();
    kinds[kind] = 1;
    return CUPTI_SUCCESS;
}

/* Called with the lock held, which it releases first: threads may hand buffers over at the same time. */
static void unlock_and_hand_over(int wanted) {
    struct Buffer taken = current;
    if (wanted) current = (struct Buffer){0};
    pthread_mutex_unlock(&lock);
    if (wanted && taken.bytes) complete_buffer(NULL, 0, taken.bytes, taken.size, taken.used);
}

void double_record(const union Record *record) {
    size_t most_records;
    if (!kinds[record->any.kind] || !request_buffer) return;
    pthread_mutex_lock(&lock);
    if (!current.bytes) request_buffer(&current.bytes, &current.size, &most_records);
    memcpy(current.bytes + current.used, record, sizeof *record);
    current.used += sizeof *record;
    current.has_unfinished |= record->any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && !record->kernel.end;
    unlock_and_hand_over(current.used + sizeof *record > current.size);
}

/* Unless it is forced, a flush leaves a buffer in which a kernel has not ended. */
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    FAIL_IF_REFUSED();
    pthread_mutex_lock(&lock);
    unlock_and_hand_over(!current.has_unfinished || flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union Record) : buffer;
    if (!*record) {
        if (__atomic_fetch_add(&readers, 1, __ATOMIC_SEQ_CST)) ++overlaps;
        /* Lets another thread in, even on one core. */
        usleep(100);
    }
    if (next >= buffer + used) {
        __atomic_fetch_sub(&readers, 1, __ATOMIC_SEQ_CST);
        return CUPTI_ERROR_MAX_LIMIT_REACHED;
    }
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

int double_overlaps(void) { return overlaps; }

void double_discard(void) { current.used = current.has_unfinished = 0; }

void double_drop(size_t count) { __atomic_add_fetch(&dropped, count, __ATOMIC_RELAXED); }

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = __atomic_exchange_n(&dropped, 0, __ATOMIC_RELAXED);
    return CUPTI_SUCCESS;
}
