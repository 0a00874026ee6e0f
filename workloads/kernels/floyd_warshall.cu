// All shortest paths by the blocked Floyd-Warshall algorithm: each round does the pivot tile, then its row and column,
// then the rest.

#define B 32
#define AT(tile_row, tile_col) dist[((tile_row) * B + ty) * n + (tile_col) * B + tx]

extern "C" __global__ void pivot_tile(int *dist, int n, int round) {
    __shared__ int s[B][B];
    const int tx = threadIdx.x, ty = threadIdx.y;
    s[ty][tx] = AT(round, round);
    __syncthreads();
    for (int k = 0; k < B; ++k) {
        int through = s[ty][k] + s[k][tx];
        if (through < s[ty][tx]) s[ty][tx] = through;
        __syncthreads();
    }
    AT(round, round) = s[ty][tx];
}

extern "C" __global__ void pivot_cross(int *dist, int n, int round) {
    if (blockIdx.x == round) return;
    __shared__ int pivot[B][B], own[B][B];
    const int tx = threadIdx.x, ty = threadIdx.y;
    const int row = blockIdx.y == 0 ? round : blockIdx.x, col = blockIdx.y == 0 ? blockIdx.x : round;
    pivot[ty][tx] = AT(round, round);
    own[ty][tx] = AT(row, col);
    __syncthreads();
    for (int k = 0; k < B; ++k) {
        int through = blockIdx.y == 0 ? pivot[ty][k] + own[k][tx] : own[ty][k] + pivot[k][tx];
        if (through < own[ty][tx]) own[ty][tx] = through;
        __syncthreads();
    }
    AT(row, col) = own[ty][tx];
}

extern "C" __global__ void other_tiles(int *dist, int n, int round) {
    if (blockIdx.x == round || blockIdx.y == round) return;
    __shared__ int left[B][B], above[B][B];
    const int tx = threadIdx.x, ty = threadIdx.y;
    left[ty][tx] = AT(blockIdx.y, round);
    above[ty][tx] = AT(round, blockIdx.x);
    __syncthreads();
    int best = AT(blockIdx.y, blockIdx.x);
#pragma unroll
    for (int k = 0; k < B; ++k) best = min(best, left[ty][k] + above[k][tx]);
    AT(blockIdx.y, blockIdx.x) = best;
}

// The textbook's loops, in one block with a thread to a column.
extern "C" __global__ void reference(int *dist, int n) {
    for (int k = 0, j = threadIdx.x; k < n; k++) {
        for (int i = 0; i < n; i++)
            if (dist[i * n + k] + dist[k * n + j] < dist[i * n + j]) dist[i * n + j] = dist[i * n + k] + dist[k * n + j];
        __syncthreads();
    }
}
