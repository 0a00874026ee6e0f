// Conjugate gradients on a sparse matrix in ELLPACK form. The scalars stay on the device: rr[k] and pq[k] are the
// two dot products of iteration k.

__device__ void add_to_total(double value, double *total) {
    __shared__ double partial[32];
    for (int offset = warpSize / 2; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int w = 1; w < blockDim.x / warpSize; w++) value += partial[w];
        atomicAdd(total, value);
    }
}

extern "C" __global__ void multiply(int n, int width, const int *cols, const double *vals, const double *p, double *q, double *pq, int k) {
    double dot = 0.0;
    for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < n; row += blockDim.x * gridDim.x) {
        double sum = 0.0;
        for (int j = 0; j < width; j++) {
            int col = cols[j * n + row];
            if (col >= 0) sum += vals[j * n + row] * p[col];
        }
        q[row] = sum;
        dot += sum * p[row];
    }
    add_to_total(dot, &pq[k]);
}

extern "C" __global__ void update_solution(int n, double *x, double *r, const double *p, const double *q, double *rr, const double *pq, int k) {
    double alpha = rr[k] / pq[k], dot = 0.0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
        dot += r[i] * r[i];
    }
    add_to_total(dot, &rr[k + 1]);
}

extern "C" __global__ void update_direction(int n, double *p, const double *r, const double *rr, int k) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) p[i] = r[i] + rr[k + 1] / rr[k] * p[i];
}

// An implicit diffusion step on a cube, with the right-hand side that makes `answer` its solution.
extern "C" __global__ void make_system(int side, int *cols, double *vals, const double *answer, double *r, double *p, double *rr) {
    const int n = side * side * side, row = blockIdx.x * blockDim.x + threadIdx.x;
    double b = 0;
    if (row < n) {
        cols[row] = row, vals[row] = 40, b = 40 * answer[row];
        for (int j = 1, stride = 1; j < 7; stride *= side)
            for (int step = -1; step <= 1; step += 2, j++) {
                const bool inside = (unsigned)(row / stride % side + step) < side;
                cols[j * n + row] = inside ? row + step * stride : -1;
                vals[j * n + row] = -1;
                if (inside) b -= answer[row + step * stride];
            }
        r[row] = p[row] = b;
    }
    add_to_total(b * b, rr);
}
