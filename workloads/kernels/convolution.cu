// A 17-tap convolution: the taps in constant memory, and a block's 256 samples with their halo in shared memory.

constexpr int RADIUS = 8;
__constant__ float taps[2 * RADIUS + 1] = {-0.004f, -0.011f, -0.016f, -0.002f, 0.041f,  0.108f,  0.176f,  0.219f, 0.231f,
                                           0.187f,  0.122f,  0.053f,  0.006f,  -0.019f, -0.023f, -0.013f, -0.005f};

__device__ float sample(const float *in, int i, int n) { return i >= 0 && i < n ? in[i] : 0.0f; }

extern "C" __global__ void convolve(const float *in, float *out, int n) {
    __shared__ float window[256 + 2 * RADIUS];
    const int t = threadIdx.x, i = blockIdx.x * 256 + t;
    window[t] = sample(in, i - RADIUS, n);
    if (t < 2 * RADIUS) window[t + 256] = sample(in, i + 256 - RADIUS, n);
    __syncthreads();
    float sum = 0;
#pragma unroll
    for (int k = 0; k <= 2 * RADIUS; k++) sum += taps[k] * window[t + k];
    if (i < n) out[i] = sum;
}

// The expected result, straight from global memory.
extern "C" __global__ void reference(const float *in, float *out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int k = -RADIUS; k <= RADIUS; k++) sum += taps[k + RADIUS] * sample(in, i + k, n);
    out[i] = sum;
}
