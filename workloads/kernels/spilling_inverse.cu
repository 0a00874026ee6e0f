// Inverts many small matrices by Gauss-Jordan elimination, a thread to each. The launch bounds leave 128 registers
// for 81 doubles, so the compiler spills.

constexpr int N = 9;

extern "C" __global__ void __launch_bounds__(128, 4) invert(const double *__restrict__ in, double *__restrict__ out, int batch) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= batch) return;
    double a[N][N];
#pragma unroll
    for (int e = 0; e < N * N; e++) a[e / N][e % N] = in[e * batch + id];
#pragma unroll
    for (int p = 0; p < N; p++) {
        const double scale = 1.0 / a[p][p];
        a[p][p] = 1.0;
#pragma unroll
        for (int j = 0; j < N; j++) a[p][j] *= scale;
#pragma unroll
        for (int i = 0; i < N; i++) {
            if (i == p) continue;
            const double factor = a[i][p];
            a[i][p] = 0.0;
#pragma unroll
            for (int j = 0; j < N; j++) a[i][j] -= factor * a[p][j];
        }
    }
#pragma unroll
    for (int e = 0; e < N * N; e++) out[e * batch + id] = a[e / N][e % N];
}

// Matrices of the form I + u v', and their inverses by the Sherman-Morrison formula.
extern "C" __global__ void make_matrices(const double *u, const double *v, double *matrices, double *inverses, int batch) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= batch) return;
    double denominator = 1;
    for (int i = 0; i < N; i++) denominator += u[id * N + i] * v[id * N + i];
#pragma unroll 1
    for (int e = 0; e < N * N; e++) {
        const double identity = e / N == e % N, product = u[id * N + e / N] * v[id * N + e % N];
        matrices[e * batch + id] = identity + product;
        inverses[e * batch + id] = identity - product / denominator;
    }
}
