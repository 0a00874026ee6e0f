// Attention for one new token of each sequence, over a half-precision cache of keys and values kept in pages.
// A block does one head of one sequence; its warps take tokens in turn and merge their partial softmaxes at the end.

#include <cuda_fp16.h>

constexpr int HEAD_DIM = 128, PAGE_TOKENS = 16, NUM_WARPS = 8;

__device__ __forceinline__ float4 load4(const half *p) {
    const uint2 raw = *reinterpret_cast<const uint2 *>(p);
    const float2 lo = __half22float2(reinterpret_cast<const half2 &>(raw.x)), hi = __half22float2(reinterpret_cast<const half2 &>(raw.y));
    return make_float4(lo.x, lo.y, hi.x, hi.y);
}

// The caches are [page][head][token][dimension].
__device__ __forceinline__ int64_t token_offset(const int *pages, int token) {
    return ((static_cast<int64_t>(pages[token / PAGE_TOKENS]) * gridDim.x + blockIdx.x) * PAGE_TOKENS + token % PAGE_TOKENS) * HEAD_DIM;
}

extern "C" __global__ void decode(const half *__restrict__ q, const half *__restrict__ k_cache, const half *__restrict__ v_cache,
                                  const int *__restrict__ page_table, const int *__restrict__ lengths, half *__restrict__ out,
                                  const int max_pages, const float scale) {
    __shared__ float s_max[NUM_WARPS], s_sum[NUM_WARPS];
    __shared__ float4 s_acc[NUM_WARPS][HEAD_DIM / 4];
    const int seq = blockIdx.y, warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const int row = (seq * gridDim.x + blockIdx.x) * HEAD_DIM;
    const float4 query = load4(q + row + 4 * lane);
    float m = -INFINITY, l = 0.f;
    float4 acc = {0.f, 0.f, 0.f, 0.f};
    for (int token = warp; token < lengths[seq]; token += NUM_WARPS) {
        const int64_t offset = token_offset(page_table + seq * max_pages, token) + 4 * lane;
        const float4 k = load4(k_cache + offset), v = load4(v_cache + offset);
        float qk = query.x * k.x + query.y * k.y + query.z * k.z + query.w * k.w;
#pragma unroll
        for (int mask = 16; mask >= 1; mask >>= 1) qk += __shfl_xor_sync(0xffffffff, qk, mask);
        qk *= scale;
        const float m_new = fmaxf(m, qk), keep = __expf(m - m_new), p = __expf(qk - m_new);
        acc = make_float4(acc.x * keep + p * v.x, acc.y * keep + p * v.y, acc.z * keep + p * v.z, acc.w * keep + p * v.w);
        l = l * keep + p;
        m = m_new;
    }
    s_acc[warp][lane] = acc;
    if (lane == 0) s_max[warp] = m, s_sum[warp] = l;
    __syncthreads();
    if (threadIdx.x < HEAD_DIM) {
        float total = 0.f, value = 0.f;
        for (int w = 0; w < NUM_WARPS; w++) m = fmaxf(m, s_max[w]);
        for (int w = 0; w < NUM_WARPS; w++) {
            const float weight = __expf(s_max[w] - m);
            total += weight * s_sum[w];
            value += weight * reinterpret_cast<const float *>(s_acc[w])[threadIdx.x];
        }
        out[row + threadIdx.x] = __float2half(value / total);
    }
}

// The expected result: all the weights first, then a thread to a dimension.
extern "C" __global__ void reference(const half *q, const half *keys, const half *values, const int *page_table, const int *lengths,
                                     half *out, int max_pages, float scale) {
    extern __shared__ float weights[];
    const int *pages = page_table + blockIdx.y * max_pages, length = lengths[blockIdx.y], row = (blockIdx.y * gridDim.x + blockIdx.x) * HEAD_DIM;
    for (int token = threadIdx.x; token < length; token += blockDim.x) {
        const half *key = keys + token_offset(pages, token);
        float dot = 0;
#pragma unroll 4
        for (int d = 0; d < HEAD_DIM; d++) dot += (float)q[row + d] * (float)key[d];
        weights[token] = expf(dot * scale);
    }
    __syncthreads();
    float total = 0, sum = 0;
    for (int token = 0; token < length; token++) total += weights[token], sum += weights[token] * (float)values[token_offset(pages, token) + threadIdx.x];
    out[row + threadIdx.x] = sum / total;
}
