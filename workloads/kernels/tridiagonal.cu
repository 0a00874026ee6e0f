// Solves many tridiagonal systems by the Thomas algorithm in double precision, a thread to each.
// The systems are interleaved. The upper diagonal and the right-hand side are overwritten.

extern "C" __global__ void thomas(const double *lower, const double *diagonal, double *upper, double *x, int order, int n) {
    const int system = blockIdx.x * blockDim.x + threadIdx.x;
    if (system >= n) return;
    double last_upper = 0, last_x = 0;
    for (int i = system; i < order * n; i += n) {
        const double pivot = diagonal[i] - lower[i] * last_upper;
        upper[i] = last_upper = upper[i] / pivot;
        x[i] = last_x = (x[i] - lower[i] * last_x) / pivot;
    }
    for (int i = system + (order - 2) * n; i >= 0; i -= n) x[i] = last_x = x[i] - upper[i] * last_x;
}

// The right-hand side that has the given solution.
extern "C" __global__ void multiply(const double *lower, const double *diagonal, const double *upper,
                                    const double *solution, double *out, int order, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= order * n) return;
    out[i] = diagonal[i] * solution[i] + (i >= n ? lower[i] * solution[i - n] : 0) +
             (i + n < order * n ? upper[i] * solution[i + n] : 0);
}
