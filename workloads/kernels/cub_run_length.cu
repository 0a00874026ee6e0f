// The first step of run-length encoding: where each run of equal values starts, in each page of a column.

#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>

constexpr int kThreads = 256, kItems = 7, kPage = kThreads * kItems;

struct Differ {
    __device__ bool operator()(int a, int b) const { return a != b; }
};

extern "C" __global__ void find_runs(const int *in, unsigned short *starts, int *counts) {
    using Load = cub::BlockLoad<int, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Heads = cub::BlockDiscontinuity<int, kThreads>;
    using Scan = cub::BlockScan<int, kThreads>;
    __shared__ union {
        Load::TempStorage load;
        Heads::TempStorage heads;
        Scan::TempStorage scan;
    } storage;
    int items[kItems], heads[kItems], ranks[kItems], total;
    Load(storage.load).Load(in + blockIdx.x * kPage, items);
    __syncthreads();
    Heads(storage.heads).FlagHeads(heads, items, Differ());
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(heads, ranks, total);
    for (int k = 0; k < kItems; k++)
        if (heads[k]) starts[blockIdx.x * kPage + ranks[k]] = threadIdx.x * kItems + k;
    if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

// The expected result, a thread to a page.
extern "C" __global__ void reference(const int *in, unsigned short *starts, int *counts, int pages) {
    int page = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    if (page >= pages) return;
    for (int i = 0; i < kPage; i++)
        if (i == 0 || in[page * kPage + i] != in[page * kPage + i - 1]) starts[page * kPage + count++] = i;
    counts[page] = count;
}
