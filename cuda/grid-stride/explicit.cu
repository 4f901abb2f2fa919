// Vector addition with one thread, then with a grid-stride loop; the program copies the data itself.
//
//   nvcc -std=c++17 -O3 -arch=native explicit.cu -o grid-stride
//   ./grid-stride exercise 200000
//   ./grid-stride solution 100000000

#include <vector>

#include "vector_add.cuh"

int main(int argc, char** argv) {
    const Job job = readArguments(argc, argv);
    const size_t bytes = job.n * sizeof(int);
    std::vector<int> x(job.n), y(job.n);
    int *deviceX, *deviceY;
    CHECK(cudaMalloc(&deviceX, bytes));
    CHECK(cudaMalloc(&deviceY, bytes));
    warmUp(job.launch);
    describe(job);

    // snippet: phases
    phase("fill", [&] { fill(x.data(), y.data(), job.n); });
    phase("host add", [&] { addOnHost(x.data(), y.data(), job.n); });
    phase("copy", [&] {
        CHECK(cudaMemcpy(deviceX, x.data(), bytes, cudaMemcpyHostToDevice));
        CHECK(cudaMemcpy(deviceY, y.data(), bytes, cudaMemcpyHostToDevice));
    });
    phase("device add", [&] { addOnDevice(job.launch, deviceX, deviceY, job.n); });
    phase("read back", [&] { CHECK(cudaMemcpy(y.data(), deviceY, bytes, cudaMemcpyDeviceToHost)); });
    // end snippet
    requireIndices(y.data(), job.n);

    CHECK(cudaFree(deviceX));
    CHECK(cudaFree(deviceY));
}
