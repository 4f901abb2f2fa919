// Each mode computes with `work` in another way. With -DWRONG, `work` gets one element wrong.
#include <cuda_fp16.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

constexpr int N = 1 << 16, BLOCKS = N / 256;
constexpr size_t BYTES = N * sizeof(float);
__device__ float table[N];

#define CHECK(call) \
    if (cudaError_t error = call) std::printf("line %d: %s\n", __LINE__, cudaGetErrorName(error)), std::exit(1)

__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ float value(int i) {
#ifdef WRONG
    if (i == 1234) return 7;
#endif
    return i % 1000 * 0.25f;
}

template <class T>
__global__ void work(T* out) { out[place()] = T(value(place())); }

struct Job {
    int count;
    float* out;
};

__global__ void work_in_struct(Job job) { job.out[place()] = value(place()); }
__global__ void work_in_symbol() { table[place()] = value(place()); }
__global__ void work_atomically(float* sum) { atomicAdd(sum + place() % 4, value(place()) * 0.01f + (value(place()) == 7) * 1e3f); }
__global__ void work_in_any_order(int* out, int* count) { out[atomicAdd(count, 1)] = value(place()); }
__global__ void idle(float* out) {}
__global__ void wait_for(volatile int* flag) { for (long start = clock64(); !*flag && clock64() - start < 4e9;); }

template <class T = float>
T* allocate(size_t count = N) {
    T* pointer;
    CHECK(cudaMalloc(&pointer, count * sizeof(T)));
    return pointer;
}

template <class T>
void copy_back(T* from, size_t count = N, cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    std::vector<T> host(count);
    CHECK(cudaMemcpy(host.data(), from, count * sizeof(T), kind));
}

template <class T = float>
void plain() {
    T* out = allocate<T>();
    work<<<BLOCKS, 256>>>(out);
    copy_back(out);
}

void on_stream(const std::string& mode) {
    cudaStream_t stream;
    float *out = mode == "stream" || mode == "graph" ? allocate() : nullptr, *host;
    CHECK(cudaStreamCreateWithFlags(&stream, mode == "stream" ? cudaStreamNonBlocking : 0));
    CHECK(cudaMallocHost(&host, BYTES));
    bool is_graph = mode == "graph" || mode == "graph-pool", is_pooled = !out;
    if (is_graph) CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    if (is_pooled) CHECK(cudaMallocAsync(&out, BYTES, stream));
    work<<<BLOCKS, 256, 0, stream>>>(out);
    CHECK(cudaMemcpyAsync(host, out, BYTES, cudaMemcpyDeviceToHost, stream));
    if (is_pooled) CHECK(cudaFreeAsync(out, stream));
    if (is_graph) {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(&executable, graph));
        for (int turn = 0; turn < 2; ++turn) CHECK(cudaGraphLaunch(executable, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
}

int main(int, char** argv) {
    std::string mode = argv[1];
    std::vector<float> host(N);
    if (mode == "float") plain();
    if (mode == "double") plain<double>();
    if (mode == "half") plain<__half>();
    if (mode == "int") plain<int>();
    if (mode == "stream" || mode == "pool" || mode == "graph" || mode == "graph-pool") on_stream(mode);
    if (mode == "abort") plain(), std::abort();
    if (mode == "threads") std::thread(plain<float>).join();
    if (mode == "processes") {
        if (!fork()) return plain<int>(), 0;
        plain();
        wait(nullptr);
    }
    if (mode == "struct") {
        Job job{N, allocate()};
        work_in_struct<<<BLOCKS, 256>>>(job);
        copy_back(job.out, N, cudaMemcpyDefault);
    }
    if (mode == "symbol") {
        work_in_symbol<<<BLOCKS, 256>>>();
        CHECK(cudaMemcpyFromSymbol(host.data(), table, BYTES));
    }
    if (mode == "mapped") {
        float* out;
        CHECK(cudaHostAlloc(&out, BYTES, cudaHostAllocMapped));
        work<<<BLOCKS, 256>>>(out);
        CHECK(cudaDeviceSynchronize());
        out[1234] = 0;
    }
    if (mode == "atomics") {
        float* sum = allocate(4);
        CHECK(cudaMemset(sum, 0, 16));
        work_atomically<<<BLOCKS, 256>>>(sum);
        copy_back(sum, 4);
    }
    if (mode == "order") {
        int *out = allocate<int>(), *count = allocate<int>(1);
        CHECK(cudaMemset(count, 0, 4));
        work_in_any_order<<<BLOCKS, 256>>>(out, count);
        copy_back(out);
    }
    if (mode == "waiting") {
        // The host must get past a launch and a copy while a kernel waits for it.
        int* flag;
        cudaStream_t stream;
        float *out = allocate(), *pinned;
        CHECK(cudaHostAlloc(&flag, 4, cudaHostAllocMapped));
        CHECK(cudaMallocHost(&pinned, BYTES));
        CHECK(cudaStreamCreate(&stream));
        work<<<BLOCKS, 256, 0, stream>>>(out);
        *flag = 0;
        wait_for<<<1, 1, 0, stream>>>(flag);
        CHECK(cudaMemcpyAsync(pinned, out, BYTES, cudaMemcpyDeviceToHost, stream));
        if (cudaStreamQuery(stream) != cudaErrorNotReady) return 1;
        *flag = 1;
        CHECK(cudaStreamSynchronize(stream));
    }
    if (std::string(" 2d 3d held freed reset million copies large array ").find(" " + mode + " ") != std::string::npos) {
        float* out = allocate(mode == "large" ? size_t(10) * 1000 * 1000 * 1000 : N);
        work<<<BLOCKS, 256>>>(out);
        for (int turn = 0; mode == "million" && turn < 1000000; ++turn) idle<<<1, 1>>>(out);
        for (int turn = 0; mode == "copies" && turn < 10000; ++turn) copy_back(out + turn, 1);
        if (mode == "2d") CHECK(cudaMemcpy2D(host.data(), 960, out + 1, 1024, 960, 200, cudaMemcpyDeviceToHost));
        if (mode == "3d") {
            cudaMemcpy3DParms copy = {};
            copy.srcPtr = make_cudaPitchedPtr(out, 1024, 1024, 16);
            copy.dstPtr = make_cudaPitchedPtr(host.data(), 960, 960, 10);
            copy.extent = make_cudaExtent(960, 10, 8);
            copy.kind = cudaMemcpyDeviceToHost;
            CHECK(cudaMemcpy3D(&copy));
        }
        if (mode == "array") {
            cudaArray_t array;
            cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
            CHECK(cudaMallocArray(&array, &format, 256, 256));
            CHECK(cudaMemcpy2DToArray(array, 0, 0, out, 1024, 1024, 256, cudaMemcpyDeviceToDevice));
            CHECK(cudaMemcpy2DFromArray(host.data(), 1024, array, 0, 0, 1024, 256, cudaMemcpyDeviceToHost));
        }
        if (mode == "freed") CHECK(cudaFree(out));
        CHECK(mode == "reset" ? cudaDeviceReset() : cudaDeviceSynchronize());
    }
    std::puts("done");
}
