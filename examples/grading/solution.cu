// The teacher's solution, which `warpsim run homework.ron` runs, and the reference for every submission.

__global__ void transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][33];
    const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][x] = in[(top + y) * n + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + top + x] = tile[x][y];
}

__global__ void reference(const float *in, float *out) {
    out[blockIdx.x * blockDim.x + threadIdx.x] = in[threadIdx.x * blockDim.x + blockIdx.x];
}
