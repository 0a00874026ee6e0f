// It never ends: blockDim.z is 1, so the step is 0.
__global__ void transpose(const float *in, float *out, int n) {
    const int column = blockIdx.x * 32 + threadIdx.x, top = blockIdx.y * 32;
    for (int y = threadIdx.y; y < 32; y += blockDim.z / 4) out[column * n + top + y] = in[(top + y) * n + column];
}
