// One step of a D2Q9 lattice Boltzmann fluid on a torus: pull from the neighbours, then relax towards equilibrium.
// At a solid cell, whose flag is zero, the populations bounce back.

__constant__ int step_x[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, step_y[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
__constant__ int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
__constant__ float weight[9] = {4.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 9, 1.f / 36, 1.f / 36, 1.f / 36, 1.f / 36};

extern "C" __global__ void stream_and_collide(const float *__restrict__ in, float *__restrict__ out,
                                              const unsigned char *__restrict__ flags, int width, int height, float omega) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, cells = width * height, here = y * width + x;
    if (x >= width) return;
    const int west = x == 0 ? width - 1 : x - 1, east = x == width - 1 ? 0 : x + 1;
    const int south = (y == 0 ? height - 1 : y - 1) * width, north = (y == height - 1 ? 0 : y + 1) * width;
    const int from[9] = {here, y * width + west, south + x, y * width + east, north + x,
                         south + west, south + east, north + east, north + west};
    float f[9], density = 0;
#pragma unroll
    for (int q = 0; q < 9; q++) density += f[q] = in[q * cells + from[q]];
    if (flags[here] == 0) {
#pragma unroll
        for (int q = 0; q < 9; q++) out[opposite[q] * cells + here] = f[q];
        return;
    }
    const float ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density, uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density;
    const float along[9] = {0, ux, uy, -ux, -uy, ux + uy, uy - ux, -ux - uy, ux - uy}, rest = 1 - 1.5f * (ux * ux + uy * uy);
#pragma unroll
    for (int q = 0; q < 9; q++)
        out[q * cells + here] = f[q] + omega * (weight[q] * density * (rest + along[q] * (3 + 4.5f * along[q])) - f[q]);
}

// The expected result, from the tables.
extern "C" __global__ void reference(const float *in, float *out, const unsigned char *flags, int width, int height, float omega) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
    if (x >= width) return;
    float f[9], density = 0, ux = 0, uy = 0;
    for (int q = 0; q < 9; q++) {
        f[q] = in[(q * height + (y - step_y[q] + height) % height) * width + (x - step_x[q] + width) % width];
        density += f[q];
        ux += f[q] * step_x[q];
        uy += f[q] * step_y[q];
    }
    ux /= density;
    uy /= density;
    for (int q = 0; q < 9; q++) {
        const float u = step_x[q] * ux + step_y[q] * uy;
        const float equilibrium = weight[q] * density * (1 + 3 * u + 4.5f * u * u - 1.5f * (ux * ux + uy * uy));
        out[(q * height + y) * width + x] = flags[y * width + x] ? (1 - omega) * f[q] + omega * equilibrium : f[opposite[q]];
    }
}
