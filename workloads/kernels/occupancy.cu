// Occupancy: an SM hides the latency of one warp's load by running other warps, if it holds any.

// A ring of nodes, one to a 32-byte sector. Each holds the index of the next.
constexpr unsigned NODES = 8192, WORDS = 8, HOP = 2731;

extern "C" __global__ void make_ring(unsigned *next) {
    const unsigned node = blockIdx.x * blockDim.x + threadIdx.x;
    next[node * WORDS] = (node + HOP) % NODES * WORDS;
}

// Each warp walks the ring, so each load waits for the one before. The loads skip L1 and ask for a single
// sector, which leaves latency as the only cost. Dynamic shared memory is unused: it limits the resident blocks.
extern "C" __global__ void walk(const unsigned *next, unsigned *out, int steps) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned at = t / 32 % NODES * WORDS;
#pragma unroll 1
    for (int i = 0; i < steps; i++) at = __ldcg(next + at);
    out[t] = at;
}

// The expected result, without walking.
extern "C" __global__ void reference(unsigned *out, int steps) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    out[t] = (t / 32 + steps * HOP) % NODES * WORDS;
}
