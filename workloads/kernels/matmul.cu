// C = A B for row-major n x n matrices, where n is a multiple of 64.

// A thread reads a row of A and a column of B from global memory.
extern "C" __global__ void matmul_naive(const float *a, const float *b, float *c, int n) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < n; k++) sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

// Tiles of A and B go through shared memory, so each element that is loaded is used TILE times.
template <int TILE>
__device__ void tiled(const float *a, const float *b, float *c, int n) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (int first = 0; first < n; first += TILE) {
        a_tile[y][x] = a[row * n + first + x];
        b_tile[y][x] = b[(first + y) * n + column];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

#define TILED(TILE)                                                                                 \
    extern "C" __global__ void matmul_tiled_##TILE(const float *a, const float *b, float *c, int n) { \
        tiled<TILE>(a, b, c, n);                                                                    \
    }
TILED(4) TILED(8) TILED(16) TILED(32)

// A 16 x 16 block makes 64 x 64 of C, and each thread keeps 4 x 4 of it in registers.
extern "C" __global__ void matmul_registers(const float *a, const float *b, float *c, int n) {
    __shared__ __align__(16) float a_tile[16][68], b_tile[16][64];  // A's tile is transposed and padded.
    const int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 64, top = blockIdx.y * 64;
    float sum[4][4] = {};
    for (int first = 0; first < n; first += 16) {
#pragma unroll
        for (int i = 0; i < 4; i++) a_tile[x][y + 16 * i] = a[(top + y + 16 * i) * n + first + x];
        *(float4 *)&b_tile[y][4 * x] = *(const float4 *)&b[(first + y) * n + left + 4 * x];
        __syncthreads();
#pragma unroll
        for (int k = 0; k < 16; k++) {
            const float4 av = *(const float4 *)&a_tile[k][4 * y], bv = *(const float4 *)&b_tile[k][4 * x];
            const float as[4] = {av.x, av.y, av.z, av.w}, bs[4] = {bv.x, bv.y, bv.z, bv.w};
#pragma unroll
            for (int i = 0; i < 4; i++) {
#pragma unroll
                for (int j = 0; j < 4; j++) sum[i][j] += as[i] * bs[j];
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 4; i++)
        *(float4 *)&c[(top + 4 * y + i) * n + left + 4 * x] = make_float4(sum[i][0], sum[i][1], sum[i][2], sum[i][3]);
}

// The expected result, a block to a row and four columns to a thread.
extern "C" __global__ void reference(const float *a, const float4 *b, float4 *c, int n) {
    float4 sum = {};
    for (int k = 0; k < n; k++) {
        const float scale = a[blockIdx.x * n + k];
        const float4 v = b[k * blockDim.x + threadIdx.x];
        sum = {sum.x + scale * v.x, sum.y + scale * v.y, sum.z + scale * v.z, sum.w + scale * v.w};
    }
    c[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}
