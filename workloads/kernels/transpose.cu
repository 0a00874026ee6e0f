// Matrix transpose. A 32 x 8 block moves one 32 x 32 tile; rows and columns are multiples of 32.

// Coalesced loads, scattered stores.
extern "C" __global__ void transpose_naive(const float *in, float *out, int rows, int columns) {
    const int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 32 + threadIdx.y;
    for (int k = 0; k < 32; k += 8) out[column * rows + row + k] = in[(row + k) * columns + column];
}

// Both sides are coalesced, because the tile is turned in shared memory. Reading a column of the tile takes
// 32 passes with no padding, and one pass with a word of it.
template <int PADDING>
__device__ void through_tile(const float *in, float *out, int rows, int columns) {
    __shared__ float tile[32][32 + PADDING];
    const int x = threadIdx.x, y = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    for (int k = 0; k < 32; k += 8) tile[y + k][x] = in[(top + y + k) * columns + left + x];
    __syncthreads();
    for (int k = 0; k < 32; k += 8) out[(left + y + k) * rows + top + x] = tile[x][y + k];
}

#define PADDED(PADDING)                                                                                       \
    extern "C" __global__ void transpose_padding_##PADDING(const float *in, float *out, int rows, int columns) { \
        through_tile<PADDING>(in, out, rows, columns);                                                        \
    }
PADDED(0) PADDED(1) PADDED(2) PADDED(4) PADDED(8) PADDED(16)

// The expected result, a block to each of its rows.
extern "C" __global__ void reference(const float *in, float *out, int rows, int columns) {
    for (int row = threadIdx.x; row < rows; row += blockDim.x)
        out[blockIdx.x * rows + row] = in[row * columns + blockIdx.x];
}
