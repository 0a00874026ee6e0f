// The latency and interval of single instructions, timed with the SM's own clock. The presets cite these as
// "chains of ...".
//
//     nvcc -arch=sm_90 pipes.cu -o pipes && ./pipes
#include <cstdio>

constexpr int STEPS = 512, WARPS_PER_SUB_CORE = 8;

// Runs STEPS steps in each thread, as CHAINS independent chains. The first round warms the instruction cache.
template <int CHAINS, class Step>
__global__ void chains(long long *cycles, unsigned *sink, unsigned a, unsigned zero, Step step) {
    __shared__ unsigned words[1024];
    for (unsigned i = threadIdx.x; i < 1024; i += blockDim.x) words[i] = 0;
    unsigned x[CHAINS];
    for (int c = 0; c < CHAINS; c++) x[c] = threadIdx.x * a + c;
    long long start = 0;
    for (int round = 0; round < 2; round++) {
        __syncthreads();
        start = clock64();
#pragma unroll 1
        for (int i = 0; i < STEPS / 64; i++) {
#pragma unroll
            for (int k = 0; k < 64; k++) step(x[k % CHAINS], a, zero, words);
        }
        __syncthreads();
    }
    *cycles = clock64() - start;
    for (int c = 0; c < CHAINS; c++) sink[threadIdx.x] += x[c];
}

template <class Step>
void time(const char *name, Step step) {
    long long *cycles, latency, interval;
    unsigned *sink;
    cudaMalloc(&cycles, sizeof *cycles);
    cudaMalloc(&sink, 4096);
    chains<1><<<1, 32>>>(cycles, sink, 3, 0, step);
    cudaMemcpy(&latency, cycles, sizeof latency, cudaMemcpyDeviceToHost);
    chains<4><<<1, 128 * WARPS_PER_SUB_CORE>>>(cycles, sink, 3, 0, step);
    cudaMemcpy(&interval, cycles, sizeof interval, cudaMemcpyDeviceToHost);
    printf("%-28s latency %6.1f  interval %6.2f\n", name, double(latency) / STEPS,
           double(interval) / STEPS / WARPS_PER_SUB_CORE);
}

__constant__ unsigned table[64];

#define STEP(name, ...)                                                                              \
    struct name {                                                                                    \
        __device__ void operator()(unsigned &x, unsigned a, unsigned zero, volatile unsigned *words) { __VA_ARGS__; } \
    };
#define PTX(name, text) STEP(name, asm volatile(text : "+r"(x) : "r"(a), "r"(zero)))

PTX(IntToFloat, "cvt.rn.f32.s32 %0, %0;")
PTX(FloatToInt, "cvt.rzi.s32.f32 %0, %0;")
PTX(ToDoubleAndBack, "{ .reg .f64 d; cvt.f64.f32 d, %0; cvt.rz.f32.f64 %0, d; }")
PTX(PopulationCount, "popc.b32 %0, %0;")
PTX(MultiplyHigh, "mad.hi.u32 %0, %0, %1, %2;")
PTX(MultiplyHighAndTwoFmas, "mad.hi.u32 %0, %0, %1, %2; fma.rn.f32 %0, %0, %1, %2; fma.rn.f32 %0, %0, %1, %2;")
PTX(HalfFma, "fma.rn.f16x2 %0, %0, %1, %2;")
PTX(CompareAndVote, "{ .reg .pred p; setp.gt.u32 p, %0, %1; vote.sync.ballot.b32 %0, p, -1; }")
PTX(ReduceAndXor, "redux.sync.add.u32 %0, %0, -1; xor.b32 %0, %0, %1;")
STEP(AndAndConstantLoad, x = table[x & zero])
STEP(BlockFence, __threadfence_block())
STEP(GpuFence, __threadfence())
STEP(SharedLoad, x = words[(x & zero) + threadIdx.x % 32])
STEP(SharedLoadWith8Conflicts, x = words[(x & zero) + threadIdx.x % 32 * 8])

#define TIME(name) time(#name, name())

int main() {
    TIME(IntToFloat), TIME(FloatToInt), TIME(ToDoubleAndBack), TIME(PopulationCount);
    TIME(MultiplyHigh), TIME(MultiplyHighAndTwoFmas), TIME(HalfFma), TIME(CompareAndVote), TIME(ReduceAndXor);
    TIME(AndAndConstantLoad), TIME(BlockFence), TIME(GpuFence), TIME(SharedLoad), TIME(SharedLoadWith8Conflicts);
    return cudaDeviceSynchronize() != cudaSuccess;
}
