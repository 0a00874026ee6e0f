// One token through a quantised layer, a warp to a row. Nibbles k and k + 4 of a word are neighbouring weights.

#include <cuda_fp16.h>

extern "C" __global__ void linear(const unsigned *__restrict__ weights, const half *__restrict__ scales, const uint4 *__restrict__ x, float *out, int columns) {
    const int row = blockIdx.x * blockDim.y + threadIdx.y, words = columns / 8;
    float sum = 0;
    for (int w = threadIdx.x; w < words; w += 32) {
        const unsigned packed = weights[row * words + w];
        const uint4 inputs = x[w];
        half2 part = __float2half2_rn(0);
        for (int k = 0; k < 4; k++) {
            // In the mantissa of 1024, a nibble counts in ones.
            const unsigned bits = (packed >> 4 * k & 0x000f000f) | 0x64006400;
            const half2 weight = __hsub2(reinterpret_cast<const half2 &>(bits), __float2half2_rn(1032));
            part = __hfma2(weight, reinterpret_cast<const half2 *>(&inputs)[k], part);
        }
        sum += (__low2float(part) + __high2float(part)) * __half2float(scales[(row * words + w) / 16]);
    }
    for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
    if (threadIdx.x == 0) out[row] = sum;
}

// The expected result, a thread to a row, in single precision.
extern "C" __global__ void reference(const unsigned *weights, const half *scales, const half *x, float *out, int rows, int columns) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int c = 0; c < columns; c++) {
        const int at = row * columns + c, nibble = weights[at / 8] >> (c % 8 / 2 * 4 + c % 2 * 16) & 15;
        sum += (nibble - 8) * float(scales[at / 128]) * float(x[c]);
    }
    out[row] = sum;
}
