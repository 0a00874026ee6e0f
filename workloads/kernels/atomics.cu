// Contention: atomics on one address take turns, and those on different addresses need not.

// The threads add to `mask` + 1 counters in turn, each in a 32-byte sector of its own.
extern "C" __global__ void count(unsigned *counters, unsigned mask, unsigned amount) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(&counters[(t & mask) * 8], amount);
}
