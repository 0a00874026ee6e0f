// y = A x, with A in compressed sparse rows.

// Turns random numbers into rows of 1 to 2 * mean - 1 entries, which lie near the diagonal.
// `starts` comes in holding numbers below `mean`, and `columns` holding distances from the diagonal.
extern "C" __global__ void make_matrix(int *starts, int *columns, int rows, int mean) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= rows) starts[i] += i * mean;
    if (i < (rows + 1) * mean) columns[i] = min(max(i / mean + columns[i], 0), rows - 1);
}

// A thread to a row: uneven loops, and lanes that read far apart.
extern "C" __global__ void spmv_scalar(const int *starts, const int *columns, const float *values, const float *x,
                                       float *y, int rows) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int k = starts[row]; k < starts[row + 1]; k++) sum += values[k] * x[columns[k]];
    y[row] = sum;
}

// A warp to a row: coalesced loads, and idle lanes on short rows.
extern "C" __global__ void spmv_warp(const int *starts, const int *columns, const float *values, const float *x,
                                     float *y, int rows) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
    for (int k = starts[row] + lane; k < starts[row + 1]; k += 32) sum += values[k] * x[columns[k]];
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(0xffffffffu, sum, gap);
    if (lane == 0) y[row] = sum;
}

// The expected result, backwards and in double precision.
extern "C" __global__ void reference(const int *starts, const int *columns, const float *values, const float *x,
                                     float *y, int rows) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    double sum = 0;
    for (int k = starts[row + 1] - 1; k >= starts[row]; k--) sum += (double)values[k] * x[columns[k]];
    y[row] = sum;
}
