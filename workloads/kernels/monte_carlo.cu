// Estimates the volume of the unit ball by throwing points at it, with a 64-bit PCG generator in each thread.

#include <cstdint>

struct Pcg {
    uint64_t state, stream;

    __device__ unsigned next() {
        const uint64_t old = state;
        state = old * 6364136223846793005ull + stream;
        const unsigned mixed = (old >> 18 ^ old) >> 27, turn = old >> 59;
        return mixed >> turn | mixed << (-turn & 31);
    }

    // Eleven bits, so that a sum of three squares is exact.
    __device__ float uniform() { return (next() >> 21) * (1.0f / 2048); }
};

extern "C" __global__ void throw_points(unsigned long long *hits, uint64_t seed, int points) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    Pcg random = {seed + t * 0x9e3779b97f4a7c15ull, 2ull * t + 1};
    unsigned inside = 0;
    for (int i = 0; i < points; i++) {
        const float x = random.uniform(), y = random.uniform(), z = random.uniform();
        if (x * x + y * y + z * z < 1) inside++;
    }
    for (int gap = 16; gap > 0; gap /= 2) inside += __shfl_xor_sync(0xffffffffu, inside, gap);
    if (threadIdx.x % 32 == 0) atomicAdd(hits, inside);
}
