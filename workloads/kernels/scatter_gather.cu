// Stores that fill only a part of each sector, and loads that follow an index.

extern "C" __global__ void strided_store(const unsigned *in, unsigned *out, int n, int stride) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i * stride] = in[i];
}

extern "C" __global__ void store_reference(unsigned *out, int n, int stride) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i * stride] = i + 1;
}

// Moves each index from anywhere to within the aligned `window` around its own place.
extern "C" __global__ void confine(unsigned *index, unsigned window) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    index[i] = i / window * window + index[i] % window;
}

extern "C" __global__ void gather(const unsigned *in, const unsigned *index, unsigned *out) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[index[i]];
}
