// What it costs to order accesses: fences, atomics and acquiring loads, alone and as the parts of a grid barrier; and
// what a generic address adds to a load from shared memory. The presets cite these results.
//
//     nvcc -arch=sm_90 ordering.cu -o ordering && ./ordering
#include <algorithm>
#include <cstdio>

constexpr int STEPS = 32, MOST_BLOCKS = 132, APART = 1056;

__device__ void release() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

__device__ unsigned acquire(const unsigned *flag) {
    unsigned value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
    return value;
}

// A step gets a word of its block's own, and one that all blocks share. It gives zero, on which the next depends.
#define STEP(name, ...)                                                              \
    struct name {                                                                    \
        __device__ unsigned operator()(unsigned *own, unsigned *common) { __VA_ARGS__; } \
    };
STEP(Fence, release(); return 0)
STEP(SequentialFence, __threadfence(); return 0)
STEP(SystemFence, __threadfence_system(); return 0)
STEP(StoreAndFence, *own = 0; release(); return 0)
STEP(ReductionAndFence, asm volatile("red.relaxed.gpu.add.u32 [%0], 0;" ::"l"(own) : "memory"); release(); return 0)
STEP(Atomic, return atomicAdd(own, 0))
STEP(FenceAndAtomic, release(); return atomicAdd(own, 0))
STEP(CommonAtomic, return atomicAdd(common, 0))
STEP(VolatileLoad, return *(volatile unsigned *)own)
STEP(Acquire, return acquire(own))
STEP(CommonAcquire, return acquire(common))
STEP(AtomicAndAcquire, return acquire(own + atomicAdd(own, 0)))
STEP(StoreAndAcquire, *own = 0; return acquire(own))

template <class Step>
__global__ void repeat(unsigned *words, int *cycles) {
    unsigned zero = 0, start = 0;
#pragma unroll 1
    for (int step = -2; step < STEPS; step++) {
        if (step == 0) start = clock();
        zero = Step()(words + (blockIdx.x + 1) * APART + zero, words + zero);
    }
    if (zero == 0) cycles[blockIdx.x] = (unsigned(clock()) - start) / STEPS;
}

// Times a grid barrier up to the end of its fence (0), its atomic (1) or its wait (2).
template <int PART>
__global__ void barrier(unsigned *words, int *cycles) {
    unsigned sum = 0;
#pragma unroll 1
    for (int step = -2; step < STEPS; step++) {
        unsigned times[4] = {unsigned(clock())};
        release();
        times[1] = clock();
        const unsigned old = atomicAdd(words, blockIdx.x == 0 ? 0x80000001 - gridDim.x : 1);
        if (old == 0x40000000) break;  // never, but the clock is read after the reply
        times[2] = clock();
        while (((old ^ acquire(words)) & 0x80000000) == 0) {}
        times[3] = clock();
        if (step >= 0) sum += times[PART + 1] - times[0];
    }
    cycles[blockIdx.x] = sum / STEPS;
}

// The compiler cannot tell where a generic pointer points, as `words` might be null.
template <class T, bool IS_GENERIC>
__global__ void chase(unsigned *words, int *cycles) {
    __shared__ T cell;
    cell = T{};
    const char *at = IS_GENERIC && !words ? (const char *)cycles : (const char *)&cell;
    __syncthreads();
    unsigned start = 0;
#pragma unroll 1
    for (int round = 0; round < 2; round++) {
        start = clock();
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            const T value = *(const T *)at;
            unsigned zero = 0;
            for (int word = 0; word < sizeof(T) / 4; word++) zero |= ((const unsigned *)&value)[word];
            at += zero;
        }
    }
    if (at) cycles[blockIdx.x] = (unsigned(clock()) - start) / STEPS;
}

unsigned *words;
int *cycles;

void report(const char *name, void (*kernel)(unsigned *, int *), int threads) {
    printf("%-28s", name);
    for (int blocks : {1, 16, MOST_BLOCKS}) {
        int times[MOST_BLOCKS];
        cudaMemset(words, 0, 4 * APART * (MOST_BLOCKS + 1));
        kernel<<<blocks, threads>>>(words, cycles);
        cudaMemcpy(times, cycles, 4 * blocks, cudaMemcpyDeviceToHost);
        std::sort(times, times + blocks);
        printf(" | %3d blocks: %5d %5d %5d", blocks, times[0], times[blocks / 2], times[blocks - 1]);
    }
    printf("\n");
}

int main() {
    cudaMalloc(&words, 4 * APART * (MOST_BLOCKS + 1));
    cudaMalloc(&cycles, 4 * MOST_BLOCKS);
    printf("Cycles for a step: the least, the median and the most of the blocks\n");
#define REPEAT(step) report(#step, repeat<step>, 1)
    REPEAT(Fence), REPEAT(SequentialFence), REPEAT(SystemFence), REPEAT(StoreAndFence), REPEAT(ReductionAndFence);
    REPEAT(Atomic), REPEAT(FenceAndAtomic), REPEAT(CommonAtomic), REPEAT(VolatileLoad), REPEAT(Acquire);
    REPEAT(CommonAcquire), REPEAT(AtomicAndAcquire), REPEAT(StoreAndAcquire);
    report("barrier, to its fence", barrier<0>, 1);
    report("barrier, to its atomic", barrier<1>, 1);
    report("barrier", barrier<2>, 1);
    report("shared load", chase<unsigned, false>, 32);
    report("generic load", chase<unsigned, true>, 32);
    report("shared load of 16 bytes", chase<uint4, false>, 32);
    report("generic load of 16 bytes", chase<uint4, true>, 32);
    report("the same, four warps", chase<uint4, true>, 128);
    report("the same, 32 warps", chase<uint4, true>, 1024);
    report("shared, 32 warps", chase<uint4, false>, 1024);
    return cudaDeviceSynchronize() != cudaSuccess;
}
