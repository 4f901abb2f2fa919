/* A graph's nodes run with no call that could be followed. Its copies to the host are digested once it has run. */
#include "buffers.h"

struct GraphCopy {
    struct Region source, destination;
};

struct Graph {
    CUgraphExec executable;
    struct GraphCopy *copies;
    size_t copy_count;
    struct Graph *next;
};

static struct Graph *graphs;

static struct Graph *graph_of(CUgraphExec executable) {
    struct Graph *graph = graphs;
    while (graph && graph->executable != executable) graph = graph->next;
    return graph;
}

static void add_copy(struct Graph *graph, CUgraphNode node) {
    CUDA_MEMCPY3D copy;
    struct GraphCopy found;
    if (driver.cuGraphMemcpyNodeGetParams(node, &copy) || !source_of(&copy, &found.source)) return;
    /* Read as a source, to find where it lands. */
    copy.srcDevice = copy.dstMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)copy.dstHost : copy.dstDevice;
    copy.srcXInBytes = copy.dstXInBytes, copy.srcY = copy.dstY, copy.srcZ = copy.dstZ;
    copy.srcPitch = copy.dstPitch, copy.srcHeight = copy.dstHeight;
    source_of(&copy, &found.destination);
    graph->copies = must_have(realloc(graph->copies, (graph->copy_count + 1) * sizeof found));
    graph->copies[graph->copy_count++] = found;
}

static void add_kernel(CUgraphNode node) {
    CUDA_KERNEL_NODE_PARAMS kernel;
    const char *symbol = NULL;
    if (driver.cuGraphKernelNodeGetParams(node, &kernel)) return;
    void *function = kernel.func ? (void *)kernel.func : (void *)kernel.kern;
    if (driver.cuFuncGetName && driver.cuFuncGetName(&symbol, function)) driver.cuKernelGetName(&symbol, function);
    note_arguments((struct Launch){symbol, function, NULL, kernel.kernelParams, kernel.extra});
    unseen("graphs");
}

static void add_nodes(struct Graph *graph, CUgraph template) {
    size_t count = 0;
    if (driver.cuGraphGetNodes(template, NULL, &count) || !count) return;
    CUgraphNode *nodes = must_have(calloc(count, sizeof *nodes));
    if (driver.cuGraphGetNodes(template, nodes, &count)) count = 0;
    for (CUgraphNode *node = nodes; node < nodes + count; ++node) {
        CUgraphNodeType type;
        CUgraph child;
        if (driver.cuGraphNodeGetType(*node, &type)) continue;
        if (type == CU_GRAPH_NODE_TYPE_MEMCPY) add_copy(graph, *node);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL) add_kernel(*node);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && !driver.cuGraphChildGraphNodeGetGraph(*node, &child)) add_nodes(graph, child);
    }
    free(nodes);
}

void after_instantiate(CUgraphExec executable, CUgraph template) {
    struct Graph *graph = graph_of(executable);
    if (!graph) {
        graph = must_have(malloc(sizeof *graph));
        *graph = (struct Graph){.executable = executable, .next = graphs};
        graphs = graph;
    }
    graph->copy_count = 0;
    add_nodes(graph, template);
}

static int is_allocated(struct Region region) {
    struct Allocation *allocation = allocation_at(region.address);
    uint64_t rows = region.bytes / region.width - 1;
    uint64_t last = region.address + rows / region.rows * region.slice_pitch + rows % region.rows * region.pitch + region.width - 1;
    return allocation && allocation == allocation_at(last);
}

void after_graph_launch(CUgraphExec executable, CUstream stream) {
    struct Graph *graph = graph_of(executable);
    if (!graph || is_capturing(stream)) return;
    for (struct Allocation *each = allocations; each; each = each->next)
        if (each->use_count) mark_dirty(each, stream);
    /* A later node may overwrite the source, so the destination is better wherever the GPU can read it. */
    for (struct GraphCopy *copy = graph->copies; copy < graph->copies + graph->copy_count; ++copy) {
        if (!copy->source.bytes) continue;
        struct Region region = is_allocated(copy->destination) ? copy->destination : copy->source;
        if (is_allocated(region)) after_copy(region, use_of(copy->source.address, copy->source.bytes), stream);
    }
}
