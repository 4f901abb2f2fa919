/* Follows the program's calls to the driver, which the runtime and every library go through. */
#include "buffers.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { CALL_IDS = 4096 };

/* `stream` is what a null stream means in this call. */
typedef void Handler(const CUpti_CallbackData *call, CUstream stream);
#define HANDLER(name) static void name(const CUpti_CallbackData *call, CUstream stream)
/* Calls that share a handler begin with the same parameters. */
#define PARAMETERS(function) const function##_params *p = call->functionParams
#define STREAM(given) ((given) ? (given) : stream)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner;
static int has_ended, retained;
/* The handlers call the driver too. */
static __thread int is_inside;

HANDLER(prepare) { current_context(); }

static void allocated(CUdeviceptr base, size_t size, CUstream stream) {
    if (stream && is_capturing(stream)) return;
    add_allocation(base, size, DEVICE);
    fill_allocation(base, size, stream);
}

HANDLER(after_alloc) { PARAMETERS(cuMemAlloc_v2); allocated(*p->dptr, p->bytesize, NULL); }
HANDLER(after_alloc_pitch) { PARAMETERS(cuMemAllocPitch_v2); allocated(*p->dptr, *p->pPitch * p->Height, NULL); }
HANDLER(after_alloc_async) { PARAMETERS(cuMemAllocAsync); allocated(*p->dptr, p->bytesize, STREAM(p->hStream)); }
HANDLER(after_alloc_from_pool) { PARAMETERS(cuMemAllocFromPoolAsync); allocated(*p->dptr, p->bytesize, STREAM(p->hStream)); }
HANDLER(after_alloc_managed) { PARAMETERS(cuMemAllocManaged); add_allocation(*p->dptr, p->bytesize, MANAGED); }

/* Memory that was mapped by hand may already hold data, so it is not filled. */
HANDLER(after_set_access) {
    PARAMETERS(cuMemSetAccess);
    struct Allocation *old;
    if (p->count && p->desc->flags) add_allocation(p->ptr, p->size, DEVICE);
    else if ((old = allocation_at(p->ptr))) forget_allocation(old);
}

HANDLER(after_get_global) {
    PARAMETERS(cuModuleGetGlobal_v2);
    if (p->dptr && p->bytes) add_allocation(*p->dptr, *p->bytes, SYMBOL);
}

static CUdeviceptr device_pointer(void *host) {
    CUdeviceptr address;
    return driver.cuMemHostGetDevicePointer(&address, host, 0) ? 0 : address;
}

static void pinned(void *host, size_t size, enum Memory memory) {
    CUdeviceptr address = device_pointer(host);
    if (address) add_allocation(address, size, memory);
}

HANDLER(after_host_alloc) { PARAMETERS(cuMemAllocHost_v2); pinned(*p->pp, p->bytesize, PINNED); }
HANDLER(after_host_register) { PARAMETERS(cuMemHostRegister_v2); pinned(p->p, p->bytesize, REGISTERED); }

static void freeing(CUdeviceptr base, const CUstream *stream) {
    struct Allocation *allocation = allocation_at(base);
    if (allocation && allocation->base == base) before_free(allocation, stream);
}

HANDLER(before_mem_free) { PARAMETERS(cuMemFree_v2); freeing(p->dptr, NULL); }
HANDLER(before_free_async) { PARAMETERS(cuMemFreeAsync); stream = STREAM(p->hStream); freeing(p->dptr, &stream); }
HANDLER(before_free_host) { PARAMETERS(cuMemFreeHost); freeing(device_pointer(p->p), NULL); }

HANDLER(before_unmap) {
    PARAMETERS(cuMemUnmap);
    for (struct Allocation *each = allocations, *next; each; each = next) {
        next = each->next;
        if (each->base < p->ptr + p->size && p->ptr < each->base + each->size) before_free(each, NULL);
    }
}

HANDLER(before_unload) {
    forget_functions();
    for (struct Allocation *each = allocations, *next; each; each = next) {
        next = each->next;
        if (each->memory == SYMBOL) forget_allocation(each);
    }
}

/* A copy that the program waited for is followed by a wait, or another stream could overwrite its source first. */
static void copied(struct Region source, CUstream stream, int was_awaited) {
    if (is_capturing(stream)) return;
    after_copy(source, use_of(source.address, source.bytes), stream);
    if (was_awaited) worked(driver.cuStreamSynchronize(stream), "waiting for the GPU");
}

HANDLER(after_to_host) { PARAMETERS(cuMemcpyDtoH_v2); copied(flat_region(p->srcDevice, p->ByteCount), stream, 1); }

HANDLER(after_to_host_async) {
    PARAMETERS(cuMemcpyDtoHAsync_v2);
    copied(flat_region(p->srcDevice, p->ByteCount), STREAM(p->hStream), 0);
}

/* Data that moves on the GPU keeps its type, and the kernel that it came from. */
HANDLER(after_on_device) { PARAMETERS(cuMemcpy); note_use(p->dst, use_of(p->src, p->ByteCount), NULL); }

static void copied_anywhere(const CUpti_CallbackData *call, CUstream stream, int was_awaited) {
    PARAMETERS(cuMemcpy);
    if (!is_on_device(p->src)) return;
    if (is_on_device(p->dst)) after_on_device(call, stream);
    else copied(flat_region(p->src, p->ByteCount), stream, was_awaited);
}

HANDLER(after_memcpy) { copied_anywhere(call, stream, 1); }
HANDLER(after_memcpy_async) { PARAMETERS(cuMemcpyAsync); copied_anywhere(call, STREAM(p->hStream), 0); }

static void copied_3d(const CUDA_MEMCPY3D *copy, CUstream stream, int was_awaited) {
    struct Region source;
    if (source_of(copy, &source)) copied(source, stream, was_awaited);
}

static void copied_2d(const CUDA_MEMCPY2D *flat, CUstream stream, int was_awaited) {
    CUDA_MEMCPY3D copy = {.srcXInBytes = flat->srcXInBytes, .srcY = flat->srcY, .srcMemoryType = flat->srcMemoryType,
                          .srcDevice = flat->srcDevice, .srcPitch = flat->srcPitch, .dstMemoryType = flat->dstMemoryType,
                          .dstDevice = flat->dstDevice, .WidthInBytes = flat->WidthInBytes, .Height = flat->Height, .Depth = 1};
    copied_3d(&copy, stream, was_awaited);
}

HANDLER(after_2d) { PARAMETERS(cuMemcpy2D_v2); copied_2d(p->pCopy, stream, 1); }
HANDLER(after_2d_async) { PARAMETERS(cuMemcpy2DAsync_v2); copied_2d(p->pCopy, STREAM(p->hStream), 0); }
HANDLER(after_3d) { PARAMETERS(cuMemcpy3D_v2); copied_3d(p->pCopy, stream, 1); }
HANDLER(after_3d_async) { PARAMETERS(cuMemcpy3DAsync_v2); copied_3d(p->pCopy, STREAM(p->hStream), 0); }

static void launching(const CUpti_CallbackData *call, struct Launch launch) {
    launch.symbol = call->symbolName;
    (call->callbackSite == CUPTI_API_ENTER ? before_launch : after_launch)(launch);
}

HANDLER(at_launch) {
    PARAMETERS(cuLaunchKernel);
    launching(call, (struct Launch){NULL, p->f, STREAM(p->hStream), p->kernelParams, p->extra});
}

HANDLER(at_launch_ex) {
    PARAMETERS(cuLaunchKernelEx);
    if (p->config) launching(call, (struct Launch){NULL, p->f, STREAM(p->config->hStream), p->kernelParams, p->extra});
}

HANDLER(at_cooperative_launch) {
    PARAMETERS(cuLaunchCooperativeKernel);
    launching(call, (struct Launch){NULL, p->f, STREAM(p->hStream), p->kernelParams, NULL});
}

HANDLER(after_graph_instantiate) { PARAMETERS(cuGraphInstantiateWithFlags); after_instantiate(*p->phGraphExec, p->hGraph); }
HANDLER(after_graph_update) { PARAMETERS(cuGraphExecUpdate_v2); update_graph(p->hGraphExec, NULL, p->hGraph); }
HANDLER(after_set_kernel) { PARAMETERS(cuGraphExecKernelNodeSetParams_v2); note_kernel_node(p->nodeParams); }
HANDLER(after_set_copy) { PARAMETERS(cuGraphExecMemcpyNodeSetParams); update_copy(p->hGraphExec, p->hNode, p->copyParams); }
HANDLER(after_set_child) { PARAMETERS(cuGraphExecChildGraphNodeSetParams); update_graph(p->hGraphExec, p->hNode, p->childGraph); }
HANDLER(after_set_enabled) { PARAMETERS(cuGraphNodeSetEnabled); enable_node(p->hGraphExec, p->hNode, p->isEnabled); }

HANDLER(after_set_node) {
    PARAMETERS(cuGraphExecNodeSetParams);
    const CUgraphNodeParams *node = p->nodeParams;
    if (node->type == CU_GRAPH_NODE_TYPE_KERNEL) note_kernel_node((const CUDA_KERNEL_NODE_PARAMS *)&node->kernel);
    if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY) update_copy(p->hGraphExec, p->hNode, &node->memcpy.copyParams);
    if (node->type == CU_GRAPH_NODE_TYPE_GRAPH) update_graph(p->hGraphExec, p->hNode, node->graph.graph);
}

HANDLER(after_launch_of_graph) { PARAMETERS(cuGraphLaunch); after_graph_launch(p->hGraph, STREAM(p->hStream)); }
HANDLER(after_begin_capture) { ++captures; }
HANDLER(before_end_capture) { PARAMETERS(cuStreamEndCapture); captures -= is_capturing(STREAM(p->hStream)); }
HANDLER(after_wait_for_all) { after_synchronize(1, NULL); }
HANDLER(after_wait_for_stream) { PARAMETERS(cuStreamSynchronize); after_synchronize(0, STREAM(p->hStream)); }
HANDLER(after_wait_for_event) { after_synchronize(0, NULL); }

HANDLER(before_destroy) {
    PARAMETERS(cuCtxDestroy_v2);
    if (context_of(p->ctx)) finish_context(context_of(p->ctx));
}

/* A program is given one GPU, and its current context is nearly always that GPU's primary one. */
HANDLER(before_reset) {
    while (any_context()) finish_context(any_context());
}

HANDLER(after_retain) { ++retained; }

HANDLER(before_release) {
    if (retained && !--retained) before_reset(call, stream);
}

/* Named without their suffixes. `after` follows only a call that succeeded. */
static const struct Hook {
    const char *name;
    Handler *before, *after;
} hooks[] = {
    {"cuMemGetInfo", prepare},
    {"cuMemAlloc", prepare, after_alloc},
    {"cuMemAllocPitch", prepare, after_alloc_pitch},
    {"cuMemAllocAsync", prepare, after_alloc_async},
    {"cuMemAllocFromPoolAsync", prepare, after_alloc_from_pool},
    {"cuMemAllocManaged", prepare, after_alloc_managed},
    {"cuMemSetAccess", NULL, after_set_access},
    {"cuModuleGetGlobal", NULL, after_get_global},
    {"cuLibraryGetGlobal", NULL, after_get_global},
    {"cuMemAllocHost", NULL, after_host_alloc},
    {"cuMemHostAlloc", NULL, after_host_alloc},
    {"cuMemHostRegister", NULL, after_host_register},
    {"cuMemFree", before_mem_free},
    {"cuMemFreeAsync", before_free_async},
    {"cuMemFreeHost", before_free_host},
    {"cuMemHostUnregister", before_free_host},
    {"cuMemUnmap", before_unmap},
    {"cuModuleUnload", before_unload},
    {"cuLibraryUnload", before_unload},
    {"cuMemcpyDtoH", NULL, after_to_host},
    {"cuMemcpyDtoHAsync", NULL, after_to_host_async},
    {"cuMemcpyDtoD", NULL, after_on_device},
    {"cuMemcpyDtoDAsync", NULL, after_on_device},
    {"cuMemcpy", NULL, after_memcpy},
    {"cuMemcpyAsync", NULL, after_memcpy_async},
    {"cuMemcpy2D", NULL, after_2d},
    {"cuMemcpy2DUnaligned", NULL, after_2d},
    {"cuMemcpy2DAsync", NULL, after_2d_async},
    {"cuMemcpy3D", NULL, after_3d},
    {"cuMemcpy3DAsync", NULL, after_3d_async},
    {"cuLaunchKernel", at_launch, at_launch},
    {"cuLaunchKernelEx", at_launch_ex, at_launch_ex},
    {"cuLaunchCooperativeKernel", at_cooperative_launch, at_cooperative_launch},
    {"cuGraphInstantiate", NULL, after_graph_instantiate},
    {"cuGraphInstantiateWithFlags", NULL, after_graph_instantiate},
    {"cuGraphInstantiateWithParams", NULL, after_graph_instantiate},
    {"cuGraphExecUpdate", NULL, after_graph_update},
    {"cuGraphExecKernelNodeSetParams", NULL, after_set_kernel},
    {"cuGraphExecMemcpyNodeSetParams", NULL, after_set_copy},
    {"cuGraphExecChildGraphNodeSetParams", NULL, after_set_child},
    {"cuGraphExecNodeSetParams", NULL, after_set_node},
    {"cuGraphNodeSetEnabled", NULL, after_set_enabled},
    {"cuGraphLaunch", NULL, after_launch_of_graph},
    {"cuStreamBeginCapture", prepare, after_begin_capture},
    {"cuStreamBeginCaptureToGraph", prepare, after_begin_capture},
    {"cuStreamEndCapture", before_end_capture},
    {"cuCtxSynchronize", NULL, after_wait_for_all},
    {"cuStreamSynchronize", NULL, after_wait_for_stream},
    {"cuStreamQuery", NULL, after_wait_for_stream},
    {"cuEventSynchronize", NULL, after_wait_for_event},
    {"cuCtxDestroy", before_destroy},
    {"cuDevicePrimaryCtxRetain", NULL, after_retain},
    {"cuDevicePrimaryCtxRelease", before_release},
    {"cuDevicePrimaryCtxReset", before_reset},
    {"cudaDeviceReset", before_reset},
    {NULL},
};

static const struct Hook *hook_named(const char *name) {
    size_t length = strcspn(name, "_");
    const struct Hook *hook = hooks;
    while (hook->name && (strncmp(hook->name, name, length) || hook->name[length])) ++hook;
    return hook;
}

/* CUPTI refuses a second subscriber, so a program that profiles itself does not run as it otherwise would. */
static void note_other_user(void) {
    if (cuptiGetLastError() == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) dprintf(log_file, "shared\n");
}

static void finish(void) {
    /* A forked child inherits this handler, and cannot use its parent's contexts. */
    if (getpid() != owner) return;
    pthread_mutex_lock(&lock);
    is_inside = 1;
    if (!has_ended++) {
        note_other_user();
        before_reset(NULL, NULL);
        write_results();
        dprintf(log_file, "end\t%" PRIu64 "\n", copied_bytes);
    }
    pthread_mutex_unlock(&lock);
}

EXPORT void cuda_evidence_finish(void) { finish(); }

/* A program whose assert fails on its own results is just the one whose first wrong kernel is wanted. */
static void finish_aborted(int number) {
    if (!is_inside) finish();
    raise(number);
}

static void finish_at_the_end(void) {
    struct sigaction current, ours = {.sa_handler = finish_aborted, .sa_flags = SA_RESETHAND};
    atexit(finish);
    if (!sigaction(SIGABRT, NULL, &current) && current.sa_handler == SIG_DFL) sigaction(SIGABRT, &ours, NULL);
}

static void follow(Handler *handler, const CUpti_CallbackData *call) {
    static int will_finish;
    /* Otherwise a capture in this thread or another would forbid the handler's calls. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    int relaxes = captures && !driver.cuThreadExchangeStreamCaptureMode(&mode);
    handler(call, strstr(call->functionName, "_pt") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY);
    if (relaxes) driver.cuThreadExchangeStreamCaptureMode(&mode);
    /* Registered again after the driver's and the runtime's own, so that it runs while they still work. */
    if (any_context() && !will_finish) will_finish = 1, finish_at_the_end();
}

/* A context that ends in a way that no hook foresaw takes its digests with it, which the reader notices. */
static void drop(struct Context *context) {
    for (struct Allocation *each = allocations, *next; each; each = next) {
        next = each->next;
        if (each->context == context) forget_allocation(each);
    }
    if (context) close_context(context, 0);
}

static void CUPTIAPI on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *details) {
    static const struct Hook *known[CALL_IDS];
    const CUpti_CallbackData *call = details;
    Handler *handler = NULL;
    if (is_inside) return;
    if (domain != CUPTI_CB_DOMAIN_RESOURCE) {
        int is_cached = domain == CUPTI_CB_DOMAIN_DRIVER_API && id < CALL_IDS;
        const struct Hook *hook = is_cached && known[id] ? known[id] : hook_named(call->functionName);
        if (is_cached) known[id] = hook;
        if (call->callbackSite == CUPTI_API_ENTER) handler = hook->before;
        else if (hook->after && !*(const CUresult *)call->functionReturnValue) handler = hook->after;
        if (!handler) return;
    }
    if (getpid() != owner) return;
    pthread_mutex_lock(&lock);
    is_inside = 1;
    note_other_user();
    if (!handler) drop(context_of(((const CUpti_ResourceData *)details)->context));
    else if (!has_ended) follow(handler, call);
    is_inside = 0;
    pthread_mutex_unlock(&lock);
}

static int succeeded(CUptiResult result) {
    const char *name = "an unknown error";
    if (result == CUPTI_SUCCESS) return 1;
    cuptiGetResultString(result, &name);
    dprintf(log_file, result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ? "shared\n" : "error\tstarting CUPTI\t%s\n", name);
    return 0;
}

EXPORT int InitializeInjection(void) {
    static CUpti_SubscriberHandle subscriber;
    const char *folder = getenv("CUDA_EVIDENCE_BUFFERS");
    if (!folder || owner) return 1;
    owner = getpid();
    open_log(folder);
    follow_python(log_file);
    if (load_driver() && succeeded(cuptiSubscribe(&subscriber, on_call, NULL)) &&
        succeeded(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API)) &&
        succeeded(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaDeviceReset_v3020)) &&
        succeeded(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)))
        atexit(finish);
    return 1;
}
