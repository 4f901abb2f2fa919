// The same phases as explicit.cu on managed memory, where prefetches stand in for the copies.
//
//   nvcc -std=c++17 -O3 -arch=native managed.cu -o grid-stride-managed
//   ./grid-stride-managed solution 100000000

#include "vector_add.cuh"

// snippet: prefetch
void prefetch(const void* data, size_t bytes, int device) {
#ifdef OLD_PREFETCH
    CHECK(cudaMemPrefetchAsync(data, bytes, device));  // builds on CUDA 12 only
#else
    const cudaMemLocationType type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
    CHECK(cudaMemPrefetchAsync(data, bytes, cudaMemLocation{type, device}, 0));  // builds on 12.2 and later
#endif
}
// end snippet

int main(int argc, char** argv) {
    const Job job = readArguments(argc, argv);
    const size_t bytes = job.n * sizeof(int);
    int *x, *y;
    CHECK(cudaMallocManaged(&x, bytes));
    CHECK(cudaMallocManaged(&y, bytes));
    warmUp(job.launch);
    describe(job);

    // Windows and WSL 2 cannot prefetch: there the data moves at the launch and when the host next reads it.
    int canPrefetch;
    CHECK(cudaDeviceGetAttribute(&canPrefetch, cudaDevAttrConcurrentManagedAccess, 0));

    phase("fill", [&] { fill(x, y, job.n); });
    phase("host add", [&] { addOnHost(x, y, job.n); });
    phase("copy", [&] {
        if (!canPrefetch) return;
        prefetch(x, bytes, 0);
        prefetch(y, bytes, 0);
    });
    phase("device add", [&] { addOnDevice(job.launch, x, y, job.n); });
    phase("read back", [&] {
        if (canPrefetch) prefetch(y, bytes, cudaCpuDeviceId);
    });
    requireIndices(y, job.n);

    CHECK(cudaFree(x));
    CHECK(cudaFree(y));
}
