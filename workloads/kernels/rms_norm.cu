// Adds a residual and normalises each row by its root mean square, in half precision. A warp takes a row.

#include <cuda_fp16.h>

extern "C" __global__ void rms_norm(const __half2 *in, const __half2 *residual, const __half2 *gain, __half2 *out, int pairs) {
    const size_t row = (size_t)(blockIdx.x * blockDim.y + threadIdx.y) * pairs;
    float squares = 0;
    for (int i = threadIdx.x; i < pairs; i += warpSize) {
        const float2 v = __half22float2(__hadd2(in[row + i], residual[row + i]));
        squares += v.x * v.x + v.y * v.y;
    }
    for (int gap = warpSize / 2; gap > 0; gap /= 2) squares += __shfl_xor_sync(0xffffffffu, squares, gap);
    const __half2 scale = __float2half2_rn(rsqrtf(squares / (2 * pairs) + 1e-5f));
    for (int i = threadIdx.x; i < pairs; i += warpSize)
        out[row + i] = __hmul2(__hmul2(__hadd2(in[row + i], residual[row + i]), scale), gain[i]);
}

// The expected result, a thread to a row and in single precision.
extern "C" __global__ void reference(const __half *in, const __half *residual, const __half *gain, __half *out, int columns) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) * columns;
    const auto sum = [=](int i) { return (float)in[row + i] + (float)residual[row + i]; };
    float squares = 0;
    for (int i = 0; i < columns; i++) squares += sum(i) * sum(i);
    const float scale = 1 / sqrtf(squares / columns + 1e-5f);
    for (int i = 0; i < columns; i++) out[row + i] = sum(i) * scale * (float)gain[i];
}
