/* A graph's nodes run with no call that could be followed. Its copies to the host are digested once it has run. */
#include "buffers.h"

struct GraphCopy {
    struct Region source, destination;
    /* In the graph that was instantiated. `top` is the node itself, or the outermost child graph that holds it. */
    CUgraphNode node, top;
    int is_disabled;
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

static void add_copy(struct Graph *graph, CUDA_MEMCPY3D copy, CUgraphNode node, CUgraphNode top) {
    struct GraphCopy found = {.node = node, .top = top};
    if (!source_of(&copy, &found.source)) return;
    /* Read as a source, to find where it lands. */
    copy.srcDevice = copy.dstMemoryType == CU_MEMORYTYPE_HOST ? (CUdeviceptr)copy.dstHost : copy.dstDevice;
    copy.srcXInBytes = copy.dstXInBytes, copy.srcY = copy.dstY, copy.srcZ = copy.dstZ;
    copy.srcPitch = copy.dstPitch, copy.srcHeight = copy.dstHeight;
    source_of(&copy, &found.destination);
    graph->copies = must_have(realloc(graph->copies, (graph->copy_count + 1) * sizeof found));
    graph->copies[graph->copy_count++] = found;
}

void note_kernel_node(const CUDA_KERNEL_NODE_PARAMS *kernel) {
    const char *symbol = NULL;
    /* The first version of the structure has no `kern`, and always has a `func`. */
    void *function = kernel->func ? (void *)kernel->func : (void *)kernel->kern;
    if (driver.cuFuncGetName && driver.cuFuncGetName(&symbol, function)) driver.cuKernelGetName(&symbol, function);
    note_arguments((struct Launch){symbol, function, NULL, kernel->kernelParams, kernel->extra});
    unseen("graphs");
}

static void add_nodes(struct Graph *graph, CUgraph template, CUgraphNode outer) {
    size_t count = 0;
    if (driver.cuGraphGetNodes(template, NULL, &count) || !count) return;
    CUgraphNode *nodes = must_have(calloc(count, sizeof *nodes));
    if (driver.cuGraphGetNodes(template, nodes, &count)) count = 0;
    for (CUgraphNode *node = nodes; node < nodes + count; ++node) {
        CUgraphNodeType type;
        CUgraphNode top = outer ? outer : *node;
        CUgraph child;
        CUDA_MEMCPY3D copy;
        CUDA_KERNEL_NODE_PARAMS kernel;
        if (driver.cuGraphNodeGetType(*node, &type)) continue;
        if (type == CU_GRAPH_NODE_TYPE_MEMCPY && !driver.cuGraphMemcpyNodeGetParams(*node, &copy)) add_copy(graph, copy, *node, top);
        if (type == CU_GRAPH_NODE_TYPE_KERNEL && !driver.cuGraphKernelNodeGetParams(*node, &kernel)) note_kernel_node(&kernel);
        if (type == CU_GRAPH_NODE_TYPE_GRAPH && !driver.cuGraphChildGraphNodeGetGraph(*node, &child)) add_nodes(graph, child, top);
        if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) unseen("conditional");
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
    add_nodes(graph, template, NULL);
}

/* An update can change neither a graph's shape nor a copy's direction, so the copies pair up in their order. They keep
 * their nodes, which later updates name. */
static void move_copies(CUgraphExec executable, CUgraphNode node, struct Graph updated) {
    struct Graph *graph = graph_of(executable);
    size_t moved = 0;
    for (size_t at = 0; graph && at < graph->copy_count; ++at) {
        struct GraphCopy *copy = &graph->copies[at];
        if ((node && node != copy->node && node != copy->top) || moved++ >= updated.copy_count) continue;
        copy->source = updated.copies[moved - 1].source;
        copy->destination = updated.copies[moved - 1].destination;
    }
    if (moved != updated.copy_count) unseen("updates");
    free(updated.copies);
}

void update_graph(CUgraphExec executable, CUgraphNode node, CUgraph template) {
    struct Graph updated = {0};
    add_nodes(&updated, template, NULL);
    move_copies(executable, node, updated);
}

void update_copy(CUgraphExec executable, CUgraphNode node, const CUDA_MEMCPY3D *copy) {
    struct Graph updated = {0};
    add_copy(&updated, *copy, node, node);
    move_copies(executable, node, updated);
}

void enable_node(CUgraphExec executable, CUgraphNode node, int is_enabled) {
    struct Graph *graph = graph_of(executable);
    for (size_t at = 0; graph && at < graph->copy_count; ++at)
        if (graph->copies[at].node == node) graph->copies[at].is_disabled = !is_enabled;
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
        if (!copy->source.bytes || copy->is_disabled) continue;
        struct Region region = is_allocated(copy->destination) ? copy->destination : copy->source;
        if (is_allocated(region)) after_copy(region, use_of(copy->source.address, copy->source.bytes), stream);
    }
}
