// The time that one warp's load takes, by the lines and sectors that it touches and by where they are.
// The presets cite these results.
//
//     nvcc -arch=sm_90 latency.cu -o latency && ./latency
#include <cstdio>

constexpr int STEPS = 128;

// Each step's load goes to fresh lines, and its address depends on the last. A lane reads a `T` at `step` bytes from its
// neighbour's. `loads` such loads are in flight together.
template <class T, int LOADS>
__global__ void chase(const char *data, int *cycles, int step, int lanes, int advance, int rounds, int shared_by) {
    const char *next = data + blockIdx.x / shared_by * size_t(STEPS) * LOADS * advance + threadIdx.x % lanes * step;
    unsigned start = 0;
#pragma unroll 1
    for (int round = 0; round < rounds; round++) {
        const char *at = next;
        start = clock();
#pragma unroll 1
        for (int i = 0; i < STEPS; i++) {
            unsigned zero = 0;
#pragma unroll
            for (int k = 0; k < LOADS; k++) {
                const T value = *(const T *)(at + k * advance);
                for (int word = 0; word < sizeof(T) / 4; word++) zero |= ((const unsigned *)&value)[word];
            }
            at += LOADS * advance + zero;
        }
        next = at - STEPS * LOADS * advance;
    }
    if (next) cycles[blockIdx.x] = (unsigned(clock()) - start) / STEPS;
}

__global__ void sweep(const uint4 *data, int *sink) {
    if (data[blockIdx.x * blockDim.x + threadIdx.x].x) *sink = 0;
}

char *data;
int *cycles;

template <class T, int LOADS>
void time(int step, int lanes) {
    const int advance = (step * lanes + 127) / 128 * 128;
    auto mean = [=](int blocks, int advance, int rounds, int shared_by) {
        chase<T, LOADS><<<blocks, 32>>>(data, cycles, step, lanes, advance, rounds, shared_by), cudaDeviceSynchronize();
        int total = 0;
        for (int block = 0; block < blocks; block++) total += cycles[block];
        return total / blocks;
    };
    auto empty_l2 = [] { sweep<<<65536, 256>>>((uint4 *)(data + (768 << 20)), cycles); };
    printf("%d loads of %2zu bytes, %2d lanes %3d apart: L1 %4d", LOADS, sizeof(T), lanes, step, mean(1, 0, 2, 1));
    empty_l2(), printf("  DRAM %4d", mean(1, advance, 1, 1));
    printf("  L2 %4d", mean(1, advance, 1, 1));
    empty_l2(), printf("  all SMs alike: DRAM %4d", mean(132, advance, 1, 132));
    printf("  L2 %4d", mean(132, advance, 1, 132));
    empty_l2(), printf("  all SMs apart: DRAM %4d\n", mean(132, advance, 1, 1));
}

int main() {
    cudaMalloc(&data, 1 << 30), cudaMallocHost(&cycles, 132 * sizeof(int));
    cudaMemset(data, 0, 1 << 30);
    for (int lanes : {1, 8, 16, 32}) time<unsigned, 1>(4, lanes);
    time<uint2, 1>(8, 32), time<uint4, 1>(16, 32), time<unsigned, 1>(16, 32), time<unsigned, 1>(32, 32);
    for (int lanes : {2, 4, 8, 16, 32}) time<unsigned, 1>(128, lanes);
    time<unsigned, 1>(132, 32), time<unsigned, 1>(1028, 4), time<unsigned, 1>(1028, 32);
    time<unsigned, 2>(4, 32), time<unsigned, 4>(4, 32), time<unsigned, 8>(4, 32), time<uint4, 4>(16, 32);
    return cudaDeviceSynchronize() != cudaSuccess;
}
