/* Stands in for libcuda. Device memory is the host's, and the digest kernel is digest.h's own arithmetic in a loop.
 * It aborts where a real driver would fault or would break a capture. */
#include "cupti_double.h"
#include "digest.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST = 4096 };

struct Block {
    CUdeviceptr base;
    size_t size;
    CUmemorytype type;
};

/* driver_double.py fills these. */
struct Function {
    const char *name;
    size_t count, sizes[16];
};

struct Node {
    size_t type;
    CUDA_MEMCPY3D *copy;
    struct Function *function;
    void **parameters;
};

static struct Block blocks[MOST];
static int block_count;
static CUstream captured;
static CUresult broken;
static CUcontext context = (CUcontext)1;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "the driver double saw %s\n", what);
    abort();
}

static struct Block *block_at(CUdeviceptr address) {
    for (struct Block *each = blocks; each < blocks + block_count; ++each)
        if (each->base <= address && address < each->base + each->size) return each;
    return NULL;
}

static void require_allocated(CUdeviceptr first, CUdeviceptr last) {
    require(block_at(first) && block_at(first) == block_at(last), "an access outside an allocation");
}

/* For the program */

void double_add(CUdeviceptr base, size_t size, CUmemorytype type) { blocks[block_count++] = (struct Block){base, size, type}; }
void double_remove(CUdeviceptr base) { *block_at(base) = blocks[block_count - 1], --block_count; }
void double_capture(CUstream stream) { captured = stream; }
void double_break(CUresult status) { broken = status; }

static uint32_t calls;

void double_call(const char *name, CUpti_CallbackId id, int has_returned, void *parameters, const char *symbol) {
    CUresult status = CUDA_SUCCESS;
    struct Call call = {strncmp(name, "cuda", 4) ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API, id,
                        {has_returned ? CUPTI_API_EXIT : CUPTI_API_ENTER, name, parameters, &status, symbol}};
    call.data.correlationId = calls += !has_returned;
    double_announce(&call);
}

void double_load(const char *cubin, size_t size) {
    struct Call call = {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED};
    CUpti_ModuleResourceData module = {.cubinSize = size, .pCubin = cubin};
    memcpy(&call.data, &(CUpti_ResourceData){.resourceDescriptor = &module}, sizeof(CUpti_ResourceData));
    double_announce(&call);
}

/* The record of the launch that is under way. */
void double_kernel(const char *symbol, int threads, int nanoseconds) {
    double_record(&(union Record){
        .kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = symbol, .correlationId = calls, .gridX = 1, .gridY = 1,
                   .gridZ = 1, .blockX = threads, .blockY = 1, .blockZ = 1, .start = 1, .end = 1 + nanoseconds}});
}

void double_destroy_context(void) {
    struct Call call = {CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING};
    memcpy(&call.data, &(CUpti_ResourceData){.context = context}, sizeof(CUpti_ResourceData));
    double_announce(&call);
    block_count = 0;
}

/* For the library */

CUresult cuCtxGetCurrent(CUcontext *current) { return *current = context, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext pushed) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *popped) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize(void) { return require(!captured, "a wait during a capture"), broken; }
CUresult cuStreamSynchronize(CUstream stream) { return require(stream != captured, "a wait for a captured stream"), broken; }
CUresult cuGetErrorName(CUresult status, const char **name) { return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", CUDA_SUCCESS; }
CUresult cuModuleLoad(CUmodule *module, const char *path) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return *stream = (CUstream)99, CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) { return CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    *status = stream == captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *base, size_t size) {
    double_add(*base = (CUdeviceptr)malloc(size), size, CU_MEMORYTYPE_DEVICE);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr base, unsigned char byte, size_t size, CUstream stream) {
    require(stream != captured, "a fill that joined a capture");
    require_allocated(base, base + size - 1);
    return memset((void *)base, byte, size), broken;
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
    require_allocated(from, from + size - 1);
    return memcpy(to, (void *)from, size), broken;
}

CUresult cuPointerGetAttribute(void *type, CUpointer_attribute attribute, CUdeviceptr address) {
    return block_at(address) ? *(CUmemorytype *)type = block_at(address)->type, CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
    return block_at(*address = (CUdeviceptr)host) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned y, unsigned z, unsigned threads, unsigned b, unsigned c,
                        unsigned shared, CUstream stream, void **parameters, void **extra) {
    const struct Region *region = parameters[0];
    struct Digest *digest = *(struct Digest **)parameters[2];
    uint64_t rows = region->bytes / region->width - 1;
    require(stream != captured, "a digest that joined a capture");
    require(blocks * threads / CHUNK % BUCKETS == 0, "a grid whose warps would change buckets");
    require_allocated(region->address, region->address + rows / region->rows * region->slice_pitch +
                                           rows % region->rows * region->pitch + region->width - 1);
    for (uint64_t index = 0; index * 8 < region->bytes; ++index) {
        double sums[VIEWS] = {0};
        add_word(&digest->totals, sums, word_at(region, index), index, *(uint64_t *)parameters[1]);
        for (int type = 0; type < VIEWS; ++type) digest->sums[type][index / CHUNK % BUCKETS] += sums[type];
    }
    return broken;
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) { return CUDA_ERROR_INVALID_HANDLE; }

CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size) {
    const struct Function *function = (void *)handle;
    if (index >= function->count) return CUDA_ERROR_INVALID_VALUE;
    *size = function->sizes[index];
    for (*offset = 0; index--;) *offset += function->sizes[index];
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction function) { return *name = ((struct Function *)function)->name, CUDA_SUCCESS; }

/* A graph is a count, followed by its nodes. */
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    *count = *(size_t *)graph;
    for (size_t at = 0; nodes && at < *count; ++at) nodes[at] = (CUgraphNode)((struct Node *)((size_t *)graph + 1) + at);
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { return *type = ((struct Node *)node)->type, CUDA_SUCCESS; }
CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D *copy) { return *copy = *((struct Node *)node)->copy, CUDA_SUCCESS; }

CUresult cuGraphKernelNodeGetParams(CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS *kernel) {
    const struct Node *node = (void *)handle;
    *kernel = (CUDA_KERNEL_NODE_PARAMS){.func = (CUfunction)node->function, .kernelParams = node->parameters};
    return CUDA_SUCCESS;
}
