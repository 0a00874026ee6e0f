// Coalescing: memory moves in 32-byte sectors, so a warp whose lanes read far apart fetches bytes that it
// does not use.
extern "C" __global__ void strided_load(const unsigned *in, unsigned *out, int n, int stride, int offset) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i * stride + offset];
}
