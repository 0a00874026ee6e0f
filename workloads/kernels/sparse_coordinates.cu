// A thread to a nonzero, sorted by row. A warp sums each row's run, and the run's last lane adds it to the result.

extern "C" __global__ void multiply(const int *rows, const int *columns, const float *values, const float *x, float *y, int entries) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32;
    const int row = i < entries ? rows[i] : -1;
    float sum = i < entries ? values[i] * __ldg(x + columns[i]) : 0;
    for (int step = 1; step < 32; step *= 2) {
        const float other = __shfl_up_sync(~0u, sum, step);
        if (__shfl_up_sync(~0u, row, step) == row && lane >= step) sum += other;
    }
    const int next = __shfl_down_sync(~0u, row, 1);
    if (row >= 0 && (lane == 31 || next != row)) atomicAdd(y + row, sum);
}

// Rows of 1, 3, 5 and so on up to 29 entries, over and over.
extern "C" __global__ void make_rows(int *rows, int entries) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < entries) rows[i] = i / 225 * 15 + (int)sqrtf(i % 225 + 0.5f);
}

// The expected result, an atomic to a nonzero.
extern "C" __global__ void reference(const int *rows, const int *columns, const float *values, const float *x, float *y, int entries) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < entries) atomicAdd(y + rows[i], values[i] * x[columns[i]]);
}
