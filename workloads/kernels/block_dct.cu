// JPEG's transform: the DCT of each 8 x 8 tile of an image, divided by a quantisation table. A thread does a row of a
// tile and then a column, and a block does sixteen tiles side by side.

#define TILES 16
#define STRIDE (8 * TILES + 1)

// Cn is cos(n pi / 16) / 2.
#define C1 0.49039264f
#define C2 0.46193977f
#define C3 0.41573481f
#define C4 0.35355339f
#define C5 0.27778512f
#define C6 0.19134172f
#define C7 0.09754516f

__device__ void dct8(float *v, int step) {
    float s0 = v[0] + v[7 * step], s1 = v[step] + v[6 * step], s2 = v[2 * step] + v[5 * step], s3 = v[3 * step] + v[4 * step];
    float d0 = v[0] - v[7 * step], d1 = v[step] - v[6 * step], d2 = v[2 * step] - v[5 * step], d3 = v[3 * step] - v[4 * step];
    v[0] = C4 * (s0 + s1 + s2 + s3);
    v[2 * step] = C2 * (s0 - s3) + C6 * (s1 - s2);
    v[4 * step] = C4 * (s0 - s1 - s2 + s3);
    v[6 * step] = C6 * (s0 - s3) - C2 * (s1 - s2);
    v[step] = C1 * d0 + C3 * d1 + C5 * d2 + C7 * d3;
    v[3 * step] = C3 * d0 - C7 * d1 - C1 * d2 - C5 * d3;
    v[5 * step] = C5 * d0 - C1 * d1 + C7 * d2 + C3 * d3;
    v[7 * step] = C7 * d0 - C5 * d1 + C3 * d2 - C1 * d3;
}

extern "C" __global__ void forward_dct(const unsigned char *image, float *coefficients, const unsigned short *quant, int width) {
    __shared__ float strip[8 * STRIDE];
    const int column = threadIdx.y * 8 + threadIdx.x;
    const int origin = blockIdx.y * 8 * width + blockIdx.x * 8 * TILES + column;
    for (int row = 0; row < 8; row++) strip[row * STRIDE + column] = image[origin + row * width] - 128.0f;
    __syncthreads();
    dct8(strip + threadIdx.x * STRIDE + threadIdx.y * 8, 1);
    __syncthreads();
    dct8(strip + column, STRIDE);
    for (int row = 0; row < 8; row++) coefficients[origin + row * width] = strip[row * STRIDE + column] / quant[row * 8 + threadIdx.x];
}

// The expected result from the definition, a thread to a column of a tile.
extern "C" __global__ void reference(const unsigned char *image, float *coefficients, const unsigned short *quant, int width) {
    __shared__ float basis[8][8];
    const int x = blockIdx.x * 64 + threadIdx.x, u = x % 8, top = blockIdx.y * 8;
    basis[threadIdx.x / 8][u] = threadIdx.x < 8 ? sqrtf(0.125f) : cospif((2 * u + 1) * (threadIdx.x / 8) / 16.0f) / 2;
    __syncthreads();
    float sums[8] = {};
#pragma unroll 1
    for (int j = 0; j < 8; j++) {
        float along = 0;
        for (int i = 0; i < 8; i++) along += basis[u][i] * (image[(top + j) * width + x - u + i] - 128);
        for (int v = 0; v < 8; v++) sums[v] += basis[v][j] * along;
    }
    for (int v = 0; v < 8; v++) coefficients[(top + v) * width + x] = sums[v] / quant[v * 8 + u];
}
