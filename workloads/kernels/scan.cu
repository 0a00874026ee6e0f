// An inclusive prefix sum in three launches: scan each block, scan the blocks' totals, and add them back.

__device__ int warp_scan(int value, unsigned lane) {
    for (unsigned gap = 1; gap < 32; gap *= 2) {
        const int below = __shfl_up_sync(0xffffffffu, value, gap);
        if (lane >= gap) value += below;
    }
    return value;
}

// Warps scan by shuffle, and then the first warp scans their totals.
__device__ int block_scan(int value) {
    __shared__ int totals[32];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    value = warp_scan(value, lane);
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    if (warp == 0) totals[lane] = warp_scan(lane < blockDim.x / 32 ? totals[lane] : 0, lane);
    __syncthreads();
    return warp > 0 ? value + totals[warp - 1] : value;
}

extern "C" __global__ void scan_blocks(const int *in, int *out, int *totals, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const int sum = block_scan(i < n ? in[i] : 0);
    if (i < n) out[i] = sum;
    if (threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = sum;
}

// One block goes along the totals, and carries the sum so far.
extern "C" __global__ void scan_totals(int *totals, unsigned n) {
    __shared__ int carry;
    int before = 0;
    for (unsigned first = 0; first < n; first += blockDim.x) {
        const unsigned i = first + threadIdx.x;
        const int sum = before + block_scan(i < n ? totals[i] : 0);
        if (i < n) totals[i] = sum;
        if (threadIdx.x == blockDim.x - 1) carry = sum;
        __syncthreads();
        before = carry;
    }
}

extern "C" __global__ void add_totals(int *out, const int *totals, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (blockIdx.x > 0 && i < n) out[i] += totals[blockIdx.x - 1];
}

// The input is made from the expected result, as the differences between its neighbours.
extern "C" __global__ void differences(const int *sums, int *out, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = sums[i] - (i > 0 ? sums[i - 1] : 0);
}
