/* The CUDA driver loads this library when CUDA_INJECTION64_PATH names it. It digests what leaves the GPU, and the buffers
 * of some launches. Each process writes one file under CUDA_EVIDENCE_BUFFERS, which readers/buffers_log.py reads.
 *
 * A digest is a kernel on the stream of the work that it follows, and is fetched when its context ends. So the host
 * waits only where the program itself would. Everything declared here is called with the lock of callbacks.c held. */
#pragma once
#define _GNU_SOURCE
#include <cupti_activity.h>
#include <cupti_runtime_cbid.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "context.h"
#include "digest.h"

/* cupti.h declares these for the calls' parameters, but it also needs the compiler's own headers. */
typedef unsigned CUdeviceptr_v1;
typedef void CUDA_MEMCPY2D_v1, CUDA_MEMCPY3D_v1, CUDA_ARRAY_DESCRIPTOR_v1, CUDA_ARRAY3D_DESCRIPTOR_v1;
#include <generated_cuda_meta.h>

/* driver.c: the driver's functions, the log, and the digests of each context */

#define DRIVER_FUNCTIONS(X)                                                                                             \
    X(cuCtxGetCurrent) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize) X(cuGetErrorName) X(cuModuleLoad)      \
    X(cuModuleGetFunction) X(cuLaunchKernel) X(cuMemAlloc) X(cuMemsetD8Async) X(cuMemcpyDtoHAsync) X(cuStreamCreate)     \
    X(cuStreamSynchronize) X(cuStreamIsCapturing) X(cuThreadExchangeStreamCaptureMode) X(cuPointerGetAttribute)          \
    X(cuMemHostGetDevicePointer) X(cuFuncGetParamInfo) X(cuKernelGetParamInfo) X(cuFuncGetName) X(cuKernelGetName)       \
    X(cuGraphGetNodes) X(cuGraphNodeGetType) X(cuGraphMemcpyNodeGetParams) X(cuGraphKernelNodeGetParams)                 \
    X(cuGraphChildGraphNodeGetGraph)
#define DECLARE(name) __typeof__(&name) name;
/* A function that an older driver lacks is null. */
extern struct Driver {
    DRIVER_FUNCTIONS(DECLARE)
} driver;

enum { SLOTS = 18432 };

struct Context {
    CUcontext handle;
    CUfunction digest;
    /* Waits for no other stream. */
    CUstream stream;
    CUdeviceptr slots;
    struct Context *next;
};

extern int log_file;
/* How many streams are being captured. The whole context must not be waited for meanwhile. */
extern int captures;

void *must_have(void *memory);
void open_log(const char *folder);
int load_driver(void);
int worked(CUresult status, const char *what);
/* Logs, once, something that the digests do not cover. */
void unseen(const char *what);
/* The thread's context, made ready on first use. Null if there is none, or if it could not be. */
struct Context *current_context(void);
struct Context *context_of(CUcontext handle);
struct Context *any_context(void);
int is_capturing(CUstream stream);
struct Region flat_region(CUdeviceptr address, size_t bytes);
int new_slot(struct Context *context);
int slot_is_of(int slot, const struct Context *context);
void clear_slot(struct Context *context, int slot, CUstream stream);
void digest_into(struct Context *context, int slot, struct Region region, uint64_t salt, CUstream stream);
/* Writes the region to a file, if CUDA_EVIDENCE_DUMP lists its size. */
void dump_if_wanted(int slot, struct Region region, CUstream stream);
/* The context must be current and idle. Unless `fetch`, its digests are lost. */
void close_context(struct Context *context, int fetch);

/* allocations.c: the program's memory, and which kernels were given it */

enum Memory { DEVICE, SYMBOL, PINNED, REGISTERED, MANAGED };
enum { USES = 4 };

/* `kernel` is a number from launches.c, or -1. `argument` counts from 1, and is 0 if unknown. */
struct Use {
    int kernel, argument;
};

struct Allocation {
    CUdeviceptr base;
    size_t size;
    enum Memory memory;
    struct Context *context;
    uint64_t serial;
    /* One of NVIDIA's libraries made it for itself. */
    int is_workspace;
    /* For memory that the host can read: a kernel was given it since it was last digested, and where that went. */
    int is_dirty, slot;
    /* The digest after the last launch that was given it, if that was sampled; otherwise 0, which is never such a slot. */
    int launch_slot;
    /* The stream of those kernels; null if there were several. */
    CUstream stream;
    /* The latest first. */
    int use_count;
    struct {
        CUdeviceptr address;
        struct Use use;
    } uses[USES];
    struct Allocation *previous, *next;
};

extern struct Allocation *allocations;
extern int dirty_allocations;

void add_allocation(CUdeviceptr base, size_t size, enum Memory memory);
void fill_allocation(CUdeviceptr base, size_t size, CUstream stream);
void forget_allocation(struct Allocation *allocation);
struct Allocation *allocation_at(CUdeviceptr address);
int host_can_read(const struct Allocation *allocation);
int is_too_large(const struct Allocation *allocation);
void mark_dirty(struct Allocation *allocation, CUstream stream);
void mark_clean(struct Allocation *allocation);
void note_use(CUdeviceptr address, struct Use use, CUstream stream);
struct Use use_of(CUdeviceptr address, size_t bytes);

/* launches.c */

struct Launch {
    const char *symbol;
    void *function;
    CUstream stream;
    void **parameters, **extra;
};

/* -1 until a kernel has been launched. */
extern int last_kernel;
/* A Python framework has launched a kernel of its own. What such kernels read and write is not followed. */
extern int has_passed_over;

void before_launch(struct Launch launch);
void after_launch(struct Launch launch);
/* For a kernel that a graph will launch. */
void note_arguments(struct Launch launch);
/* A function's handle may be used again once its module is unloaded. */
void forget_functions(void);

/* results.c */

extern uint64_t copied_bytes;

/* Whether what the buffers last hold may yet be a result: nothing has been copied to the host, or no more than flags. */
int may_hold_results(void);
/* Whether the driver would take this address for the GPU's own memory. */
int is_on_device(CUdeviceptr address);
/* False unless the copy is from the GPU's linear memory to the host. */
int source_of(const CUDA_MEMCPY3D *copy, struct Region *source);
void after_copy(struct Region source, struct Use use, CUstream stream);
/* The host has waited for all work, or for that of `stream`, or else for an event. */
void after_synchronize(int for_all, CUstream stream);
/* With no stream, it waits for all work first. */
void before_free(struct Allocation *allocation, const CUstream *stream);
void finish_context(struct Context *context);
void write_results(void);

/* graphs.c */

void after_instantiate(CUgraphExec executable, CUgraph graph);
/* Each changes `node` of an executable graph. To `update_graph`, a null node means the whole of it. */
void update_graph(CUgraphExec executable, CUgraphNode node, CUgraph graph);
void update_copy(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy);
void enable_node(CUgraphExec executable, CUgraphNode node, int is_enabled);
void note_kernel_node(const CUDA_KERNEL_NODE_PARAMS *kernel);
void after_graph_launch(CUgraphExec executable, CUstream stream);
