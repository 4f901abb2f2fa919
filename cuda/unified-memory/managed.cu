// One kernel on managed memory: what it costs depends on where the pages are when it starts.
//
//   nvcc -std=c++17 -O3 -arch=native managed.cu -o unified-memory

#include "vector_add.cuh"

// snippet: split
// CUDA 12 names a place with a device number, CUDA 13 with a cudaMemLocation. Only this block knows.
#if CUDART_VERSION >= 13000
cudaMemLocation place(int device) {
    return {device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice, device};
}
void prefetch(float* array, int device) { CHECK(cudaMemPrefetchAsync(array, kBytes, place(device), 0)); }
void advise(float* array, cudaMemoryAdvise advice) { CHECK(cudaMemAdvise(array, kBytes, advice, place(kDevice))); }
#else
void prefetch(float* array, int device) { CHECK(cudaMemPrefetchAsync(array, kBytes, device)); }
void advise(float* array, cudaMemoryAdvise advice) { CHECK(cudaMemAdvise(array, kBytes, advice, kDevice)); }
#endif
// end snippet

// Moves all three vectors, waits for them, and returns the milliseconds that it took.
float migrate(Vectors v, int device) {
    return timeOnce([&] {
        for (float* array : {v.a, v.b, v.sum}) prefetch(array, device);
    });
}

void adviseAll(Vectors v, cudaMemoryAdvise advice) {
    for (float* array : {v.a, v.b, v.sum}) advise(array, advice);
}

// snippet: table
void printManagedRows(Vectors v) {
    migrate(v, kDevice);
    printRow("managed, resident, mean", timeMeanLaunch(v));
    printRow("managed, resident, one launch", timeOneLaunch(v));

    migrate(v, cudaCpuDeviceId);
    printRow("managed, cold", timeOneLaunch(v));

    migrate(v, cudaCpuDeviceId);
    adviseAll(v, cudaMemAdviseSetPreferredLocation);
    printRow("managed, cold, location advised", timeOneLaunch(v));
    adviseAll(v, cudaMemAdviseUnsetPreferredLocation);

    migrate(v, cudaCpuDeviceId);
    const float toDevice = migrate(v, kDevice);
    printRow("managed, prefetched", timeOneLaunch(v));
    printRow("migration alone, to the device", toDevice);
    printRow("migration alone, to the host", migrate(v, cudaCpuDeviceId));
}
// end snippet

int main() {
    describeDevice();
    HostVectors host;
    const float explicitMs = runExplicit(host);

    Vectors managed;
    for (float** array : {&managed.a, &managed.b, &managed.sum}) CHECK(cudaMallocManaged(array, kBytes));
    fill(managed);
    if (attribute(cudaDevAttrConcurrentManagedAccess)) {
        printRow("explicit, mean", explicitMs);
        printManagedRows(managed);
    } else {
        std::printf("Without concurrentManagedAccess (Windows, WSL 2) the program cannot choose when pages move.\n"
                    "The rows of the table would all time the same thing, so it is skipped.\n");
        launch(managed);
    }
    CHECK(cudaDeviceSynchronize());
    requireAgreement(host, managed.sum);

    for (float* array : {managed.a, managed.b, managed.sum}) CHECK(cudaFree(array));
}
