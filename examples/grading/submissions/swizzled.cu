// Right and fast: it turns each row of the tile, where the teacher's solution pads it.
__global__ void transpose(const float *in, float *out, int n) {
    __shared__ float tile[32][32];
    const int x = threadIdx.x, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int y = threadIdx.y; y < 32; y += 8) tile[y][x ^ y] = in[(top + y) * n + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += 8) out[(left + y) * n + top + x] = tile[x][y ^ x];
}
