// Wrong: it only copies.
__global__ void transpose(const float *in, float *out, int n) {
    const int column = blockIdx.x * 32 + threadIdx.x, top = blockIdx.y * 32;
    for (int y = threadIdx.y; y < 32; y += 8) out[(top + y) * n + column] = in[(top + y) * n + column];
}
