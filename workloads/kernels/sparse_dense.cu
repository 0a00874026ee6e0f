// A CSR matrix times a dense one, as a graph network's layer does: a warp stages 32 entries of its row in shared memory,
// and each lane then sums two of the 64 columns.

constexpr int FEATURES = 64;

extern "C" __global__ void csr_times_dense(int m, const int *indptr, const int *indices, const float *data, const float *dense, float *out) {
    extern __shared__ int staging[];
    int *s_col = staging + threadIdx.y * 32;
    float *s_val = (float *)(staging + blockDim.y * 32) + threadIdx.y * 32;
    int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (row < m) {
        int end = indptr[row + 1];
        float acc0 = 0, acc1 = 0;
        for (int base = indptr[row]; base < end; base += 32) {
            if (base + lane < end) {
                s_col[lane] = indices[base + lane] * FEATURES;
                s_val[lane] = data[base + lane];
            }
            __syncwarp();
            for (int k = 0; k < 32 && base + k < end; k++) {
                acc0 += s_val[k] * dense[s_col[k] + lane];
                acc1 += s_val[k] * dense[s_col[k] + lane + 32];
            }
            __syncwarp();
        }
        out[row * FEATURES + lane] = acc0;
        out[row * FEATURES + lane + 32] = acc1;
    }
}

// Turns numbers below 20 into the starts of rows with 1 to 39 entries.
extern "C" __global__ void make_rows(int m, int *indptr) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row <= m) indptr[row] = 20 * row + (row > 0 && row < m ? indptr[row] : 0);
}

// The expected result, a block to a row.
extern "C" __global__ void reference(const int *indptr, const int *indices, const float *data, const float *dense, float *out) {
    float sum = 0;
    for (int e = indptr[blockIdx.x]; e < indptr[blockIdx.x + 1]; e++) sum += data[e] * dense[indices[e] * FEATURES + threadIdx.x];
    out[blockIdx.x * FEATURES + threadIdx.x] = sum;
}
