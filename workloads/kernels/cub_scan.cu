// The running sum along each row of a matrix, with CUB's block scan and a carry from tile to tile.

#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int THREADS = 192, ITEMS = 5;

struct Carry {
    int total;

    __device__ int operator()(int tile_total) {
        const int before = total;
        total += tile_total;
        return before;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) scan_rows(const int *in, int *out, int columns) {
    using Load = cub::BlockLoad<int, THREADS, ITEMS, cub::BLOCK_LOAD_TRANSPOSE>;
    using Scan = cub::BlockScan<int, THREADS>;
    using Store = cub::BlockStore<int, THREADS, ITEMS, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ union {
        Load::TempStorage load;
        Scan::TempStorage scan;
        Store::TempStorage store;
    } storage;
    const size_t row = (size_t)blockIdx.x * columns;
    Carry carry{0};
    for (int first = 0; first < columns; first += THREADS * ITEMS) {
        int items[ITEMS];
        Load(storage.load).Load(in + row + first, items, columns - first, 0);
        __syncthreads();
        Scan(storage.scan).InclusiveSum(items, items, carry);
        __syncthreads();
        Store(storage.store).Store(out + row + first, items, columns - first);
        __syncthreads();
    }
}

// The expected result, a thread to a row.
extern "C" __global__ void reference(const int *in, int *out, int rows, int columns) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    for (int i = row * columns, sum = 0; i < (row + 1) * columns; i++) out[i] = sum += in[i];
}
