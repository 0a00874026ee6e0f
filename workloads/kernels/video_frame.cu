// Turns a decoded NV12 frame into the planes of RGB floats that a network takes, a thread to 2 x 2 pixels.

#include <stdint.h>

__device__ static inline float3 ToRgb(uint8_t luma, uchar2 chroma) {
    const float y = 1.164f * (luma - 16), u = chroma.x - 128.0f, v = chroma.y - 128.0f;
    return make_float3(__saturatef((y + 1.793f * v) * (1.0f / 255)), __saturatef((y - 0.213f * u - 0.533f * v) * (1.0f / 255)),
                       __saturatef((y + 2.112f * u) * (1.0f / 255)));
}

extern "C" __global__ void Nv12ToPlanarRgb(const uint8_t *pNv12, int nPitch, float *pRgb, int nWidth, int nHeight) {
    const int x = (threadIdx.x + blockIdx.x * blockDim.x) * 2;
    const int y = (threadIdx.y + blockIdx.y * blockDim.y) * 2;
    if (x + 1 >= nWidth || y + 1 >= nHeight) return;
    const uchar2 chroma = *(const uchar2 *)(pNv12 + (nHeight + y / 2) * nPitch + x);
    for (int row = y; row < y + 2; row++) {
        const uchar2 luma = *(const uchar2 *)(pNv12 + row * nPitch + x);
        const float3 left = ToRgb(luma.x, chroma), right = ToRgb(luma.y, chroma);
        float *pDst = pRgb + row * nWidth + x;
        *(float2 *)pDst = make_float2(left.x, right.x);
        *(float2 *)(pDst + nWidth * nHeight) = make_float2(left.y, right.y);
        *(float2 *)(pDst + 2 * nWidth * nHeight) = make_float2(left.z, right.z);
    }
}

// The expected result, a block to a row.
extern "C" __global__ void reference(const uint8_t *frame, int pitch, float *rgb, int width, int height) {
    const float matrix[3][2] = {{0, 1.793f}, {-0.213f, -0.533f}, {2.112f, 0}};
    for (int x = threadIdx.x, y = blockIdx.x; x < width; x += blockDim.x) {
        const uint8_t *chroma = frame + (height + y / 2) * pitch + x / 2 * 2;
        const float luma = frame[y * pitch + x] - 16, u = chroma[0] - 128, v = chroma[1] - 128;
        for (int c = 0; c < 3; c++)
            rgb[(c * height + y) * width + x] = fminf(fmaxf(1.164f * luma + matrix[c][0] * u + matrix[c][1] * v, 0), 255) * (1.0f / 255);
    }
}
