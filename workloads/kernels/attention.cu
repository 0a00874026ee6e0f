// Scaled dot-product attention without tensor cores. A thread holds one query and its output in registers, while
// tiles of keys and values pass through shared memory and the softmax is kept up to date.

constexpr int DEPTH = 32, TILE = 32;

extern "C" __global__ void attention(const float *queries, const float *keys, const float *values, float *out, int length) {
    __shared__ float key_tile[TILE][DEPTH], value_tile[TILE][DEPTH];
    const int head = blockIdx.y * length * DEPTH, mine = head + (blockIdx.x * blockDim.x + threadIdx.x) * DEPTH;
    float query[DEPTH], sum[DEPTH] = {}, top = -INFINITY, weights = 0;
    for (int d = 0; d < DEPTH; d++) query[d] = queries[mine + d] * rsqrtf(DEPTH);
    for (int first = 0; first < length; first += TILE) {
        for (int i = threadIdx.x; i < TILE * DEPTH; i += blockDim.x) {
            key_tile[i / DEPTH][i % DEPTH] = keys[head + first * DEPTH + i];
            value_tile[i / DEPTH][i % DEPTH] = values[head + first * DEPTH + i];
        }
        __syncthreads();
        for (int k = 0; k < TILE; k++) {
            float score = 0;
            for (int d = 0; d < DEPTH; d++) score += query[d] * key_tile[k][d];
            const float new_top = fmaxf(top, score), fade = __expf(top - new_top), weight = __expf(score - new_top);
            for (int d = 0; d < DEPTH; d++) sum[d] = sum[d] * fade + weight * value_tile[k][d];
            weights = weights * fade + weight;
            top = new_top;
        }
        __syncthreads();
    }
    for (int d = 0; d < DEPTH; d++) out[mine + d] = sum[d] / weights;
}

// The expected result, a block to a query, with its scores written out. The inputs are too small to overflow.
extern "C" __global__ void reference(const float *queries, const float *keys, const float *values, float *out, int length) {
    extern __shared__ float weights[];
    const int head = blockIdx.y * length * DEPTH, mine = head + blockIdx.x * DEPTH;
    for (int k = threadIdx.x; k < length; k += DEPTH) {
        float score = 0;
        for (int d = 0; d < DEPTH; d++) score += queries[mine + d] * keys[head + k * DEPTH + d];
        weights[k] = expf(score / sqrtf(DEPTH));
    }
    __syncthreads();
    float sum = 0, total = 0;
    for (int k = 0; k < length; k++) {
        sum += weights[k] * values[head + k * DEPTH + threadIdx.x];
        total += weights[k];
    }
    out[mine + threadIdx.x] = sum / total;
}
