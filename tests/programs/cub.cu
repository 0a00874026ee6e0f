// CUB's device-wide algorithms in a stream of their own, on stream-ordered memory.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <vector>

#include "common.h"

template <class Algorithm> void with_scratch(cudaStream_t stream, Algorithm algorithm) {
    void *scratch = nullptr;
    size_t bytes = 0;
    CHECK(algorithm(scratch, bytes));
    CHECK(cudaMallocAsync(&scratch, bytes, stream));
    CHECK(algorithm(scratch, bytes));
    CHECK(cudaFreeAsync(scratch, stream));
}

int main() {
    const int n = 30000;
    std::vector<unsigned> host(n);
    for (int i = 0; i < n; i++) host[i] = i * 2654435761u;
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    unsigned *keys, *sorted, *sum, total;
    for (unsigned **buffer : {&keys, &sorted, &sum}) CHECK(cudaMallocAsync(buffer, n * 4, stream));
    CHECK(cudaMemcpyAsync(keys, host.data(), n * 4, cudaMemcpyDefault, stream));
    with_scratch(stream, [&](void *scratch, size_t &bytes) {
        return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, sorted, n, 0, 32, stream);
    });
    with_scratch(stream, [&](void *scratch, size_t &bytes) {
        return cub::DeviceReduce::Sum(scratch, bytes, sorted, sum, n, stream);
    });
    CHECK(cudaMemcpyAsync(host.data(), sorted, n * 4, cudaMemcpyDefault, stream));
    CHECK(cudaMemcpyAsync(&total, sum, 4, cudaMemcpyDefault, stream));
    CHECK(cudaStreamSynchronize(stream));
    printf("from %u to %u, checksum %08x, sum %u\n", host[1], host[n - 1], checksum(host.data(), n * 4), total);
}
