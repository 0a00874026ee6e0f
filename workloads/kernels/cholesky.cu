// Factors a batch of small symmetric positive definite matrices as L L^T, a warp to each.

constexpr int ORDER = 24;

extern "C" __global__ void cholesky(const float *in, float *out) {
    __shared__ float matrices[2][ORDER][ORDER + 1];
    auto &a = matrices[threadIdx.y];
    const int row = threadIdx.x, first = (blockIdx.x * 2 + threadIdx.y) * ORDER * ORDER;
    for (int i = row; i < ORDER * ORDER; i += 32) a[i / ORDER][i % ORDER] = in[first + i];
    __syncwarp();
    for (int column = 0; column < ORDER; column++) {
        float rest = 0;
        if (row >= column && row < ORDER) {
            rest = a[row][column];
            for (int k = 0; k < column; k++) rest -= a[row][k] * a[column][k];
        }
        const float pivot = sqrtf(__shfl_sync(0xffffffffu, rest, column));
        if (row < ORDER) a[row][column] = rest / pivot;
        __syncwarp();
    }
    for (int i = row; i < ORDER * ORDER; i += 32) out[first + i] = a[i / ORDER][i % ORDER];
}

// `factor` comes in holding random numbers. Makes it lower triangular with a strong diagonal, and multiplies it out.
extern "C" __global__ void make_matrices(float *factor, float *product) {
    const int column = threadIdx.x, row = threadIdx.y, first = blockIdx.x * ORDER * ORDER;
    float *l = factor + first, sum = 0;
    l[row * ORDER + column] = column > row ? 0 : l[row * ORDER + column] + (column == row ? 5 : 0);
    __syncthreads();
    for (int k = 0; k < ORDER; k++) sum += l[row * ORDER + k] * l[column * ORDER + k];
    product[first + row * ORDER + column] = sum;
}
