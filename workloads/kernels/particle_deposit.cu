// Particle-in-cell: each particle shares its charge among the four grid points around it, with float atomics.

extern "C" __global__ void deposit(const float3 *particles, float *grid, int side, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float3 particle = particles[i];
    const float x = particle.x * (side - 1), y = particle.y * (side - 1), charge = particle.z;
    const float right = x - floorf(x), up = y - floorf(y);
    float *corner = grid + (int)y * side + (int)x;
    atomicAdd(corner, charge * (1 - right) * (1 - up));
    atomicAdd(corner + 1, charge * right * (1 - up));
    atomicAdd(corner + side, charge * (1 - right) * up);
    atomicAdd(corner + side + 1, charge * right * up);
}

// The expected result, from the tent function and in double precision.
extern "C" __global__ void reference(const float *particles, double *grid, int side, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float x = particles[3 * i] * (side - 1), y = particles[3 * i + 1] * (side - 1);
    for (int corner = 0; corner < 4; corner++) {
        const int column = (int)x + corner % 2, row = (int)y + corner / 2;
        atomicAdd(&grid[row * side + column], particles[3 * i + 2] * (1 - fabsf(x - column)) * (1 - fabsf(y - row)));
    }
}
