// A finite-element stiffness matrix in blocked ELLPACK form. Columns are relative to the diagonal, and x has a halo.

constexpr int kHalo = 400;

extern "C" __global__ void multiply(const int *lengths, const int *offsets, const double *__restrict__ values, const double3 *__restrict__ x, double3 *y, int nodes) {
    const int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node >= nodes) return;
    double sum[3] = {};
    for (int slot = 0; slot < lengths[node]; slot++) {
        const double3 v = x[kHalo + node + offsets[slot * nodes + node]];
        const double *a = values + (size_t)slot * 9 * nodes + node;
        for (int r = 0; r < 3; r++, a += 3 * nodes) sum[r] += a[0] * v.x + a[nodes] * v.y + a[2 * nodes] * v.z;
    }
    y[node] = make_double3(sum[0], sum[1], sum[2]);
}

// The expected result, a thread to a scalar row.
extern "C" __global__ void reference(const int *lengths, const int *offsets, const double *values, const double *x, double *y, int nodes) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x, node = row / 3;
    if (node >= nodes) return;
    for (int k = 0; k < 3 * lengths[node]; k++)
        y[row] += values[(k / 3 * 9 + row % 3 * 3 + k % 3) * nodes + node] * x[3 * (kHalo + node + offsets[k / 3 * nodes + node]) + k % 3];
}
