// The latency of each level of memory: one thread follows a ring, so each load waits for the one before.

constexpr unsigned LINE = 32;  // Words in a cache line. A ring in global memory has one node in each.

extern "C" __global__ void make_ring(unsigned *next, unsigned nodes, unsigned hop) {
    const unsigned node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node < nodes) next[node * LINE] = (node + hop) % nodes * LINE;
}

// `steps` is a multiple of 16.
template <class Load>
__device__ unsigned chase(int steps, Load load) {
    unsigned at = 0;
#pragma unroll 1
    for (int i = 0; i < steps; i += 16) {
#pragma unroll
        for (int k = 0; k < 16; k++) at = load(at);
    }
    return at;
}

extern "C" __global__ void chase_through_l1(const unsigned *next, unsigned *out, int steps) {
    *out = chase(steps, [=](unsigned at) { return next[at]; }) / LINE;
}

extern "C" __global__ void chase_past_l1(const unsigned *next, unsigned *out, int steps) {
    *out = chase(steps, [=](unsigned at) { return __ldcg(next + at); }) / LINE;
}

// The ring has a node for each thread. It holds byte offsets, which leaves no arithmetic between the loads.
extern "C" __global__ void chase_shared(unsigned *out, unsigned hop, int steps) {
    __shared__ unsigned next[256];
    next[threadIdx.x] = (threadIdx.x + hop) % blockDim.x * 4;
    __syncthreads();
    if (threadIdx.x > 0) return;
    *out = chase(steps, [](unsigned at) { return *(const unsigned *)((const char *)next + at); }) / 4;
}

// Almost no work: what remains is the cost of a launch and of handing out its blocks.
extern "C" __global__ void mark_block(unsigned *out) {
    if (threadIdx.x == 0) out[blockIdx.x] = blockIdx.x + 1;
}
