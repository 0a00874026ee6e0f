// The order of the floats in each row of a matrix, with CUB's block merge sort of keys and indices.

#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_store.cuh>

constexpr int BLOCK_THREADS = 256, ITEMS_PER_THREAD = 8, ROW = BLOCK_THREADS * ITEMS_PER_THREAD;

struct Less {
    __device__ bool operator()(float a, float b) const { return a < b; }
};

extern "C" __global__ void argsort(const float *d_keys, int *d_order) {
    using BlockSort = cub::BlockMergeSort<float, BLOCK_THREADS, ITEMS_PER_THREAD, int>;
    __shared__ BlockSort::TempStorage temp_storage;
    float keys[ITEMS_PER_THREAD];
    int indices[ITEMS_PER_THREAD];
    cub::LoadDirectBlocked(threadIdx.x, d_keys + blockIdx.x * ROW, keys);
    for (int i = 0; i < ITEMS_PER_THREAD; ++i) indices[i] = threadIdx.x * ITEMS_PER_THREAD + i;
    BlockSort(temp_storage).Sort(keys, indices, Less());
    cub::StoreDirectBlocked(threadIdx.x, d_order + blockIdx.x * ROW, indices);
}

// Deals rising keys out to shuffled places, differently in each row, and notes the places.
extern "C" __global__ void make_keys(const int *shuffle, float *keys, int *expected) {
    for (int rank = threadIdx.x, row = blockIdx.x; rank < ROW; rank += blockDim.x) {
        const int place = shuffle[(rank * (2 * row + 1) + row) % ROW];
        keys[row * ROW + place] = 0.37f * rank - row;
        expected[row * ROW + rank] = place;
    }
}
