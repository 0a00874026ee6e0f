// It does not compile.
__global__ void transpose(const float *in, float *out, int n) {
    const int column = blockIdx.x * 32 + threadIdx.x, top = blockIdx.y * 32;
    out[column * n + top] = in[row * n + column];
}
