// nvcc: -arch=sm_90 -lineinfo
// Kernels whose data is spread over the shared memory of a cluster's blocks.
#include <cooperative_groups.h>

constexpr unsigned THREADS = 256, BINS = 16384, CELLS = 4 * THREADS;

// A cluster keeps one histogram, and each of its blocks a share of the bins. Larger clusters leave fewer histograms
// to add up in global memory, but more of their atomics cross to another SM.
template <unsigned BLOCKS>
__device__ void histogram(const uint4 *values, unsigned *counts, unsigned quads) {
    constexpr unsigned SHARE = BINS / BLOCKS;
    extern __shared__ unsigned bins[];
    const auto cluster = cooperative_groups::this_cluster();
    for (unsigned bin = threadIdx.x; bin < SHARE; bin += THREADS) bins[bin] = 0;
    cluster.sync();
    for (unsigned i = blockIdx.x * THREADS + threadIdx.x; i < quads; i += gridDim.x * THREADS) {
        const uint4 quad = values[i];
        for (unsigned bin : {quad.x, quad.y, quad.z, quad.w})
            atomicAdd(cluster.map_shared_rank(bins, bin / SHARE) + bin % SHARE, 1);
    }
    cluster.sync();
    for (unsigned bin = threadIdx.x; bin < SHARE; bin += THREADS) atomicAdd(&counts[cluster.block_rank() * SHARE + bin], bins[bin]);
}

extern "C" __global__ void histogram_reference(const unsigned *values, unsigned *counts, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&counts[values[i]], 1);
}

static __device__ float diffuse(float before, float here, float after) { return 0.5f * here + 0.25f * (before + after); }

// Heat spreads round a ring, of which each block of a cluster holds CELLS cells. A step reads one cell of each
// neighbouring block, so the ring stays in shared memory from the first step to the last.
template <unsigned BLOCKS>
__device__ void ring(const float *in, float *out, int steps) {
    __shared__ float cells[2][CELLS];
    const auto cluster = cooperative_groups::this_cluster();
    const unsigned rank = cluster.block_rank();
    for (unsigned i = threadIdx.x; i < CELLS; i += THREADS) cells[0][i] = in[blockIdx.x * CELLS + i];
    cluster.sync();
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        float *now = cells[step % 2];
#pragma unroll
        for (unsigned part = 0; part < CELLS / THREADS; part++) {
            const unsigned i = part * THREADS + threadIdx.x;
            const float before = i > 0 ? now[i - 1] : cluster.map_shared_rank(now, (rank + BLOCKS - 1) % BLOCKS)[CELLS - 1];
            const float after = i < CELLS - 1 ? now[i + 1] : cluster.map_shared_rank(now, (rank + 1) % BLOCKS)[0];
            cells[1 - step % 2][i] = diffuse(before, now[i], after);
        }
        cluster.sync();
    }
    for (unsigned i = threadIdx.x; i < CELLS; i += THREADS) out[blockIdx.x * CELLS + i] = cells[steps % 2][i];
}

// One block to a ring of `length` cells.
extern "C" __global__ void ring_reference(const float *in, float *out, int steps, unsigned length) {
    extern __shared__ float copies[];
    for (unsigned i = threadIdx.x; i < length; i += blockDim.x) copies[i] = in[blockIdx.x * length + i];
    for (int step = 0; step < steps; step++) {
        __syncthreads();
        const float *now = copies + step % 2 * length;
        for (unsigned i = threadIdx.x; i < length; i += blockDim.x)
            copies[(1 - step % 2) * length + i] = diffuse(now[(i ? i : length) - 1], now[i], now[i + 1 < length ? i + 1 : 0]);
    }
    for (unsigned i = threadIdx.x; i < length; i += blockDim.x) out[blockIdx.x * length + i] = copies[steps % 2 * length + i];
}

#define KERNELS(BLOCKS)                                                                               \
    extern "C" __global__ void __cluster_dims__(BLOCKS, 1, 1)                                         \
        histogram_##BLOCKS(const uint4 *values, unsigned *counts, unsigned quads) {                   \
        histogram<BLOCKS>(values, counts, quads);                                                     \
    }                                                                                                 \
    extern "C" __global__ void __cluster_dims__(BLOCKS, 1, 1) ring_##BLOCKS(const float *in, float *out, int steps) { \
        ring<BLOCKS>(in, out, steps);                                                                 \
    }
KERNELS(2) KERNELS(4) KERNELS(8)
