// The same kernel on mapped pinned memory, for GPUs that deny managed memory. The pages never leave the host.
//
//   nvcc -std=c++17 -O3 -arch=native mapped.cu -o unified-memory-mapped

#include "vector_add.cuh"

// Copies all three vectors, and returns the milliseconds that it took.
float copy(Vectors to, Vectors from) {
    return timeOnce([&] {
        CHECK(cudaMemcpyAsync(to.a, from.a, kBytes, cudaMemcpyDefault));
        CHECK(cudaMemcpyAsync(to.b, from.b, kBytes, cudaMemcpyDefault));
        CHECK(cudaMemcpyAsync(to.sum, from.sum, kBytes, cudaMemcpyDefault));
    });
}

// What moving the data once would cost: the counterpart of a migration.
void printCopyRows(Vectors pinned) {
    Vectors device;
    for (float** array : {&device.a, &device.b, &device.sum}) CHECK(cudaMalloc(array, kBytes));
    copy(device, pinned);  // warm-up
    copy(pinned, device);
    printRow("copy alone, to the device", copy(device, pinned));
    printRow("copy alone, to the host", copy(pinned, device));
    for (float* array : {device.a, device.b, device.sum}) CHECK(cudaFree(array));
}

int main() {
    describeDevice();
    HostVectors host;
    printRow("explicit, mean", runExplicit(host));

    // snippet: mapped
    Vectors pinned, mapped;
    for (float** array : {&pinned.a, &pinned.b, &pinned.sum}) CHECK(cudaHostAlloc(array, kBytes, cudaHostAllocMapped));
    CHECK(cudaHostGetDevicePointer(&mapped.a, pinned.a, 0));
    CHECK(cudaHostGetDevicePointer(&mapped.b, pinned.b, 0));
    CHECK(cudaHostGetDevicePointer(&mapped.sum, pinned.sum, 0));
    fill(pinned);
    printRow("mapped, mean", timeMeanLaunch(mapped));
    printRow("mapped, one launch", timeOneLaunch(mapped));
    // end snippet
    printCopyRows(pinned);
    requireAgreement(host, pinned.sum);

    for (float* array : {pinned.a, pinned.b, pinned.sum}) CHECK(cudaFreeHost(array));
}
