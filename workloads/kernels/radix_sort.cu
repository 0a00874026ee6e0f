// A pass of a least-significant-digit radix sort, on six bits. Each warp counts its own segment, the counts are
// scanned, and each warp then scatters its keys in order.

constexpr unsigned DIGITS = 64, SEGMENT = 1024, WARPS = 4;

extern "C" __global__ void count_digits(const unsigned *keys, unsigned *counts, int shift) {
    __shared__ unsigned tally[WARPS][DIGITS];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, segment = blockIdx.x * WARPS + warp;
    tally[warp][lane] = tally[warp][lane + 32] = 0;
    __syncwarp();
    for (unsigned i = lane; i < SEGMENT; i += 32) atomicAdd(&tally[warp][(keys[segment * SEGMENT + i] >> shift) % DIGITS], 1);
    __syncwarp();
    for (unsigned digit = lane; digit < DIGITS; digit += 32) counts[digit * gridDim.x * WARPS + segment] = tally[warp][digit];
}

// An exclusive scan by one block of 1024 threads, each of which takes `each` counts.
extern "C" __global__ void scan_counts(unsigned *counts, int each) {
    __shared__ unsigned sums[1024];
    unsigned *mine = counts + threadIdx.x * each, total = 0;
    for (int i = 0; i < each; i++) total += mine[i];
    sums[threadIdx.x] = total;
    for (unsigned gap = 1; gap < 1024; gap *= 2) {
        __syncthreads();
        const unsigned before = threadIdx.x >= gap ? sums[threadIdx.x - gap] : 0;
        __syncthreads();
        sums[threadIdx.x] += before;
    }
    unsigned running = sums[threadIdx.x] - total;
    for (int i = 0; i < each; i++) {
        const unsigned count = mine[i];
        mine[i] = running;
        running += count;
    }
}

extern "C" __global__ void scatter(const unsigned *keys, unsigned *out, const unsigned *offsets, int shift) {
    __shared__ unsigned next[WARPS][DIGITS];
    const unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32, segment = blockIdx.x * WARPS + warp;
    for (unsigned digit = lane; digit < DIGITS; digit += 32) next[warp][digit] = offsets[digit * gridDim.x * WARPS + segment];
    __syncwarp();
    for (unsigned i = lane; i < SEGMENT; i += 32) {
        const unsigned key = keys[segment * SEGMENT + i], digit = (key >> shift) % DIGITS;
        const unsigned peers = __match_any_sync(0xffffffffu, digit), rank = __popc(peers & ((1u << lane) - 1));
        out[next[warp][digit] + rank] = key;
        __syncwarp();
        if (rank == 0) next[warp][digit] += __popc(peers);
        __syncwarp();
    }
}
