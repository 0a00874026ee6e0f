// Successive over-relaxation for Poisson's equation, in place, one colour of the chequerboard to a launch.

extern "C" __global__ void sor(double *u, const double *f, int nx, int ny, int colour, double omega) {
    int j = blockIdx.y * blockDim.y + threadIdx.y;
    int i = 2 * (blockIdx.x * blockDim.x + threadIdx.x) + ((j + colour) & 1);
    if (i < 1 || j < 1 || i >= nx - 1 || j >= ny - 1) return;
    int at = j * nx + i;
    double target = 0.25 * (u[at - 1] + u[at + 1] + u[at - nx] + u[at + nx] - f[at]);
    u[at] += omega * (target - u[at]);
}

// The expected result, from one block.
extern "C" __global__ void reference(double *u, const double *f, int nx, int ny, double omega) {
    for (int pass = 0; pass < 4; pass++) {
        for (int j = 1; j < ny - 1; j++)
            for (int i = 1 + threadIdx.x; i < nx - 1; i += blockDim.x) {
                double *p = u + j * nx + i;
                if ((i + j + pass) % 2 == 0) *p = (1 - omega) * *p + omega * (p[-1] + p[1] + p[-nx] + p[nx] - f[p - u]) / 4;
            }
        __syncthreads();
    }
}
