// Three kernels with a bug each. See `warpsim lab bugs`.

// out[t] = in[0] + ... + in[t], for one block.
extern "C" __global__ void prefix_sum(const int *in, int *out) {
    __shared__ int sums[1024];
    const unsigned t = threadIdx.x;
    sums[t] = in[t];
    __syncthreads();
    for (unsigned gap = 1; gap < blockDim.x; gap *= 2) {
        int below = 0;
        if (t >= gap) below = sums[t - gap];
        sums[t] += below;
        __syncthreads();
    }
    out[t] = sums[t];
}

// Counts how often each remainder modulo 64 occurs.
extern "C" __global__ void histogram(const unsigned *in, unsigned *out, unsigned n) {
    __shared__ unsigned bins[64];
    const unsigned t = threadIdx.x;
    if (t < 64) bins[t] = 0;
    __syncthreads();
    for (unsigned i = t; i < n; i += blockDim.x)
        atomicAdd(&bins[in[i] % 64], 1);
    __syncthreads();
    for (unsigned bin = t; bin < 64; bin += blockDim.x)
        out[bin] = bins[bin];
}

// Leaves the highest bid in best[0] and its bidder in best[1]. Each block is one bidder.
extern "C" __global__ void auction(const int *bids, int *best, int *lock) {
    const int bid = bids[blockIdx.x];
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    if (bid <= best[0]) return;
    best[0] = bid;
    best[1] = blockIdx.x;
    __threadfence();
    atomicExch(lock, 0);
}
