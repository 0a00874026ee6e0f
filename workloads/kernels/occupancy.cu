// Occupancy: an SM hides the latency of one warp's load by running other warps, if it holds any.

// A ring of nodes, one to a 32-byte sector. Each holds the index of the next.
constexpr unsigned NODES = 8192, WORDS = 8;

// A generator of full period, so that the ring takes in every node in no regular order.
__device__ unsigned after(unsigned node) { return (node * 2733 + 1237) % NODES; }

extern "C" __global__ void make_ring(unsigned *next) {
    const unsigned node = blockIdx.x * blockDim.x + threadIdx.x;
    next[node * WORDS] = after(node) * WORDS;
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

// The expected result, without loading.
extern "C" __global__ void reference(unsigned *out, int steps) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned node = t / 32 % NODES;
    for (int i = 0; i < steps; i++) node = after(node);
    out[t] = node * WORDS;
}
