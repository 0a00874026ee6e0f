// A seven-point stencil in three dimensions. A block marches along z with the current plane in shared memory
// and the planes above and below in registers. The faces of the box are left at zero.

constexpr int TILE_X = 32, TILE_Y = 4;

extern "C" __global__ void heat_3d(const float *__restrict__ in, float *__restrict__ out, int nx, int ny, int nz,
                                   float centre, float neighbour) {
    __shared__ float plane[TILE_Y + 2][TILE_X + 2];
    const int x = blockIdx.x * TILE_X + threadIdx.x, y = blockIdx.y * TILE_Y + threadIdx.y;
    const int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
    const bool inside = x > 0 && y > 0 && x < nx - 1 && y < ny - 1;
    const size_t area = (size_t)nx * ny;
    size_t i = area + y * nx + x;
    float below = in[i - area], here = in[i];
    for (int z = 1; z < nz - 1; z++, i += area) {
        const float above = in[i + area];
        plane[ty][tx] = here;
        if (tx == 1 && x > 0) plane[ty][0] = in[i - 1];
        if (tx == TILE_X && x < nx - 1) plane[ty][tx + 1] = in[i + 1];
        if (ty == 1 && y > 0) plane[0][tx] = in[i - nx];
        if (ty == TILE_Y && y < ny - 1) plane[ty + 1][tx] = in[i + nx];
        __syncthreads();
        const float around = plane[ty][tx - 1] + plane[ty][tx + 1] + plane[ty - 1][tx] + plane[ty + 1][tx];
        if (inside) out[i] = centre * here + neighbour * (around + below + above);
        __syncthreads();
        below = here;
        here = above;
    }
}

// The expected result, a block to each inner row.
extern "C" __global__ void reference(const float *in, float *out, int nx, int ny, float centre, float neighbour) {
    const int area = nx * ny, row = (blockIdx.y + 1) * area + (blockIdx.x + 1) * nx;
    for (int i = row + 1 + threadIdx.x; i < row + nx - 1; i += blockDim.x)
        out[i] = centre * in[i] + neighbour * (in[i - 1] + in[i + 1] + in[i - nx] + in[i + nx] + in[i - area] + in[i + area]);
}
