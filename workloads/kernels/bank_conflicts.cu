// Bank conflicts: word w of shared memory is in bank w % 32, and a bank gives one word a cycle.

__device__ unsigned word(unsigned i) { return i * i + blockIdx.x; }

// Lane l reads word l * stride, 16 times an iteration. Blocks have 256 threads, and stride is at most 34.
extern "C" __global__ void strided_shared(unsigned *out, unsigned stride, int iterations) {
    __shared__ unsigned words[1536];
#pragma unroll
    for (int k = 0; k < 6; k++) words[threadIdx.x + 256 * k] = word(threadIdx.x + 256 * k);
    __syncthreads();

    // Volatile, so that the compiler keeps every load.
    const volatile unsigned *mine = words + (threadIdx.x & 31) * stride;
    unsigned sum = 0;
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < 16; k++) sum += mine[32 * k];
    }
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// The expected result, without shared memory.
extern "C" __global__ void reference(unsigned *out, unsigned stride, int iterations) {
    unsigned sum = 0;
    for (int k = 0; k < 16; k++) sum += word((threadIdx.x & 31) * stride + 32 * k);
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum * iterations;
}
