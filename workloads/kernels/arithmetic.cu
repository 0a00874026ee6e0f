// Chains of dependent multiply-adds. One chain shows the latency, and many show the throughput.

constexpr int STEPS = 128;  // Multiply-adds in an iteration, over all of a thread's chains.

// The workloads pass a = 1 and b = 1, which the compiler cannot know, so that the result is a count.
template <int CHAINS, class Real>
__device__ void chains(Real *out, int iterations, Real a, Real b) {
    Real x[CHAINS];
#pragma unroll
    for (int c = 0; c < CHAINS; c++) x[c] = threadIdx.x + c;
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < STEPS; k++) x[k % CHAINS] = fma(x[k % CHAINS], a, b);
    }
    Real sum = 0;
#pragma unroll
    for (int c = 0; c < CHAINS; c++) sum += x[c] - (threadIdx.x + c);
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

#define KERNEL(name, Real, CHAINS)                                                            \
    extern "C" __global__ void name##_##CHAINS(Real *out, int iterations, Real a, Real b) { \
        chains<CHAINS>(out, iterations, a, b);                                                \
    }
KERNEL(fp32, float, 1)
KERNEL(fp32, float, 2)
KERNEL(fp32, float, 4)
KERNEL(fp64, double, 4)
KERNEL(fp64, double, 1)

// Reciprocal square roots on the special function unit. The chain settles at 1, so errors do not build up.
extern "C" __global__ void sfu_1(float *out, int iterations) {
    float x = threadIdx.x + 2;
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < STEPS; k++) asm volatile("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}
