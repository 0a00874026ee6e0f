// A multigrid smoother of 27 points with zero boundaries. A block loads its tile and the halo, and then sums from it.

extern "C" __global__ void smooth(const float *__restrict__ in, float *__restrict__ out, int nx, int ny, int nz) {
    __shared__ float tile[6][10][18];
    const int x0 = blockIdx.x * 16, y0 = blockIdx.y * 8, z0 = blockIdx.z * 4;
    const int tx = threadIdx.x, ty = threadIdx.y, tz = threadIdx.z;
    for (int t = (tz * 8 + ty) * 16 + tx; t < 6 * 10 * 18; t += 512) {
        const int i = t % 18, j = t / 18 % 10, k = t / 180, x = x0 + i - 1, y = y0 + j - 1, z = z0 + k - 1;
        const bool inside = x >= 0 && x < nx && y >= 0 && y < ny && z >= 0 && z < nz;
        tile[k][j][i] = inside ? in[(z * ny + y) * nx + x] : 0.f;
    }
    __syncthreads();
    if (x0 + tx >= nx || y0 + ty >= ny || z0 + tz >= nz) return;
    const float weight[4] = {1 / 64.f, 1 / 32.f, 1 / 16.f, 1 / 8.f};
    float sum = 0;
    for (int k = 0; k < 3; k++)
        for (int j = 0; j < 3; j++)
            for (int i = 0; i < 3; i++) sum += weight[i % 2 + j % 2 + k % 2] * tile[tz + k][ty + j][tx + i];
    out[((z0 + tz) * ny + y0 + ty) * nx + x0 + tx] = sum;
}

// The expected result, a block to a row.
extern "C" __global__ void reference(const float *in, float *out) {
    const int nx = blockDim.x, ny = gridDim.x, nz = gridDim.y, x = threadIdx.x, y = blockIdx.x, z = blockIdx.y;
    float sum = 0;
    for (int k = max(z - 1, 0); k < min(z + 2, nz); k++)
        for (int j = max(y - 1, 0); j < min(y + 2, ny); j++)
            for (int i = max(x - 1, 0); i < min(x + 2, nx); i++) sum += in[(k * ny + j) * nx + i] * (1 << ((i == x) + (j == y) + (k == z)));
    out[(z * ny + y) * nx + x] = sum / 64;
}
