// What the tensor-core matrix products share. Each computes C = A B for row-major n x n matrices, where A and B hold
// halves and C floats, and n is a multiple of 128.
#pragma once
#include <cuda_fp16.h>

static __device__ unsigned shared_address(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// The expected result, without tensor cores: a block to eight rows, and four columns to a thread.
extern "C" __global__ void reference(const __half2 *a, const __half2 *b, float4 *c, int n) {
    float4 sum[8] = {};
    for (int k = 0; k < n; k += 2) {
        float2 right[2][2];
        for (int i = 0; i < 4; i++) right[i / 2][i % 2] = __half22float2(b[(k + i / 2) * n / 2 + 2 * threadIdx.x + i % 2]);
#pragma unroll
        for (int row = 0; row < 8; row++) {
            const float2 left = __half22float2(a[((8 * blockIdx.x + row) * n + k) / 2]);
            for (int i = 0; i < 2; i++) {
                const float scale = i ? left.y : left.x;
                sum[row].x += scale * right[i][0].x, sum[row].y += scale * right[i][0].y;
                sum[row].z += scale * right[i][1].x, sum[row].w += scale * right[i][1].y;
            }
        }
    }
    for (int row = 0; row < 8; row++) c[(8 * blockIdx.x + row) * blockDim.x + threadIdx.x] = sum[row];
}
