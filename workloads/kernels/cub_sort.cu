// Sorts each run of 1024 keys by their low 20 bits, with CUB's block primitives.

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 128, ITEMS = 8;

extern "C" __global__ void __launch_bounds__(THREADS) sort_runs(const unsigned *in, unsigned *out) {
    using Load = cub::BlockLoad<unsigned, THREADS, ITEMS, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Sort = cub::BlockRadixSort<unsigned, THREADS, ITEMS>;
    __shared__ union {
        Load::TempStorage load;
        Sort::TempStorage sort;
    } storage;
    unsigned keys[ITEMS];
    Load(storage.load).Load(in + blockIdx.x * THREADS * ITEMS, keys);
    __syncthreads();
    Sort(storage.sort).SortBlockedToStriped(keys, 0, 20);
    cub::StoreDirectStriped<THREADS>(threadIdx.x, out + blockIdx.x * THREADS * ITEMS, keys);
}

// `sorted` comes in holding random numbers below 1024. Makes each run rise, and shuffles it into `shuffled`.
extern "C" __global__ void make_keys(unsigned *sorted, unsigned *shuffled, const unsigned *order) {
    const unsigned first = blockIdx.x * 1024;
    sorted[first + threadIdx.x] += threadIdx.x * 1024;
    shuffled[first + order[(threadIdx.x + blockIdx.x) % 1024]] = sorted[first + threadIdx.x];
}
