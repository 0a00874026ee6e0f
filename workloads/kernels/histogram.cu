// A 256-bin histogram of bytes.

// Every byte is an atomic in L2.
extern "C" __global__ void histogram_global(const unsigned char *in, unsigned *bins, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&bins[in[i]], 1u);
}

// Each block of 256 threads counts in shared memory, and merges once.
extern "C" __global__ void histogram_private(const unsigned char *in, unsigned *bins, int n) {
    __shared__ unsigned mine[256];
    mine[threadIdx.x] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&mine[in[i]], 1u);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], mine[threadIdx.x]);
}

// The expected result: each thread counts on its own, and a bin is added to once for each thread.
extern "C" __global__ void reference(const unsigned char *in, unsigned *bins, int n) {
    unsigned mine[256] = {};
    for (int i = threadIdx.x; i < n; i += blockDim.x) mine[in[i]]++;
    for (int bin = 0; bin < 256; bin++) atomicAdd(&bins[bin], mine[bin]);
}
