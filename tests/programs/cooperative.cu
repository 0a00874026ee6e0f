// Asks the device what it has, and sizes a cooperative launch by the answer.
#include <cooperative_groups.h>

#include "common.h"

__global__ void __launch_bounds__(64) rotate(int *ring, int rounds) {
    extern __shared__ int held[];
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < rounds; round++) {
        held[threadIdx.x] = ring[(grid.thread_rank() + 77) % grid.size()];
        grid.sync();
        ring[grid.thread_rank()] = held[threadIdx.x] + round;
        grid.sync();
    }
}

int main() {
    cudaDeviceProp p;
    CHECK(cudaGetDeviceProperties(&p, 0));
    printf("capability %d.%d, %d SMs, warps of %d\n", p.major, p.minor, p.multiProcessorCount, p.warpSize);
    printf("block %d (%d, %d, %d), grid (%d, %d, %d)\n", p.maxThreadsPerBlock, p.maxThreadsDim[0], p.maxThreadsDim[1],
           p.maxThreadsDim[2], p.maxGridSize[0], p.maxGridSize[1], p.maxGridSize[2]);
    printf("shared %zu, %zu on request, %zu an SM, %zu reserved\n", p.sharedMemPerBlock, p.sharedMemPerBlockOptin,
           p.sharedMemPerMultiprocessor, p.reservedSharedMemPerBlock);
    printf("an SM has %d threads, %d blocks and %d registers\n", p.maxThreadsPerMultiProcessor,
           p.maxBlocksPerMultiProcessor, p.regsPerMultiprocessor);
    printf("constant %zu, L2 %d, bus %d, %d copy engines\n", p.totalConstMem, p.l2CacheSize, p.memoryBusWidth, p.asyncEngineCount);
    printf("managed %d, cooperative %d, pools %d\n", p.managedMemory, p.cooperativeLaunch, p.memoryPoolsSupported);
    for (auto attribute : {cudaDevAttrClockRate, cudaDevAttrMemoryClockRate, cudaDevAttrSingleToDoublePrecisionPerfRatio}) {
        int value;
        CHECK(cudaDeviceGetAttribute(&value, attribute, 0));
        printf("attribute %d is %d\n", attribute, value);
    }

    const int shared_bytes = 150 << 10;
    int per_sm, least_grid, block, *ring, rounds = 50;
    cudaFuncAttributes attributes;
    CHECK(cudaOccupancyMaxPotentialBlockSize(&least_grid, &block, rotate));
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, rotate, block, shared_bytes));
    printf("%d blocks of %d fill the GPU; with much shared memory %d fit an SM\n", least_grid, block, per_sm);
    CHECK(cudaFuncSetAttribute(rotate, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    CHECK(cudaFuncGetAttributes(&attributes, rotate));
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_sm, rotate, block, shared_bytes));
    printf("with leave for %d bytes, %d; at most %d threads\n", attributes.maxDynamicSharedSizeBytes, per_sm, attributes.maxThreadsPerBlock);

    int blocks = per_sm * p.multiProcessorCount, n = blocks * block, *host = new int[n];
    for (int i = 0; i < n; i++) host[i] = i;
    CHECK(cudaMalloc(&ring, n * 4));
    CHECK(cudaMemcpy(ring, host, n * 4, cudaMemcpyHostToDevice));
    void *arguments[] = {&ring, &rounds};
    for (const char *name : {"100 grid barriers", "100 more"})
        timed(name, [&] { CHECK(cudaLaunchCooperativeKernel(rotate, blocks, block, arguments, shared_bytes)); });
    CHECK(cudaMemcpy(host, ring, n * 4, cudaMemcpyDeviceToHost));
    printf("checksum %08x\n", checksum(host, n * 4));
}
