// Branch divergence: a warp runs the paths that its lanes take one after another.

// A loop of 16 dependent multiply-adds. Each path has its own constant, and so its own code.
template <int PATH>
__device__ float path(float x, float a, int iterations) {
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int d = 0; d < 16; d++) x = fmaf(x, a, 0.03125f * (PATH + 1));
    }
    return x;
}

#define PATH1(n) case n: x = path<n>(x, a, iterations); break;
#define PATH4(n) PATH1(n) PATH1(n + 1) PATH1(n + 2) PATH1(n + 3)
#define PATH16(n) PATH4(n) PATH4(n + 4) PATH4(n + 8) PATH4(n + 12)

// A thread takes one of `ways` equally long paths; `ways` is a power of two up to 32.
// With shift 0 the lanes of a warp disagree. With shift 5 only whole warps do, which costs nothing.
extern "C" __global__ void branch_ways(float *out, unsigned ways, unsigned shift, int iterations, float a) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    float x = t;
    switch ((t >> shift) & (ways - 1)) {
        PATH16(0)
        PATH16(16)
    }
    out[t] = x;
}

// The expected result, with the constant computed instead of branched on.
extern "C" __global__ void reference(float *out, unsigned ways, unsigned shift, int iterations, float a) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    const float constant = 0.03125f * (((t >> shift) & (ways - 1)) + 1);
    float x = t;
    for (int i = 0; i < 16 * iterations; i++) x = fmaf(x, a, constant);
    out[t] = x;
}
