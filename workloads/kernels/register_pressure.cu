// Register pressure: the more values a thread holds, the fewer warps fit an SM to hide each other's loads.

// A ring of nodes, one to a 32-byte sector. Each holds the index of the next.
constexpr unsigned NODES = 8192, WORDS = 8;

// A generator of full period, so that the ring takes in every node in no regular order.
__device__ unsigned after(unsigned node) { return (node * 2733 + 1237) % NODES; }

extern "C" __global__ void make_ring(unsigned *next) {
    const unsigned node = blockIdx.x * blockDim.x + threadIdx.x;
    next[node * WORDS] = after(node) * WORDS;
}

// The values are made in one order before the walk and used in the other after it, so all stay in registers.
template <int VALUES>
__device__ void walk(const unsigned *next, unsigned *out, int steps) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned held[VALUES] = {t};
#pragma unroll
    for (int k = 1; k < VALUES; k++) held[k] = held[k - 1] * held[k - 1] + t;
    unsigned at = t / 32 % NODES * WORDS;
#pragma unroll 1
    for (int i = 0; i < steps; i++) at = __ldcg(next + at);
#pragma unroll
    for (int k = VALUES - 1; k >= 0; k--) at = at * 3 + held[k];
    out[t] = at;
}

#define WALK(VALUES)                                                                         \
    extern "C" __global__ void walk_##VALUES(const unsigned *next, unsigned *out, int steps) { \
        walk<VALUES>(next, out, steps);                                                      \
    }
WALK(16) WALK(48) WALK(80) WALK(112) WALK(144) WALK(208)

// The expected result, without loading or holding anything.
extern "C" __global__ void reference(unsigned *out, int steps, int values) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned sum = 0, value = t, weight = 1;
    for (int k = 0; k < values; k++, value = value * value + t, weight *= 3) sum += weight * value;
    unsigned node = t / 32 % NODES;
    for (int i = 0; i < steps; i++) node = after(node);
    out[t] = sum + weight * node * WORDS;
}
