// A recommender's embedding bag: the mean of a few rows of a large table. Sixteen threads take a bag.

constexpr int VECTORS = 16;  // A row is 64 floats.

extern "C" __global__ void embedding_bag(const float4 *__restrict__ table, const long long *__restrict__ indices,
                                         const int *__restrict__ sizes, float4 *__restrict__ out, int most) {
    const int bag = blockIdx.x * blockDim.y + threadIdx.y, size = sizes[bag];
    float4 sum = {};
    for (int k = 0; k < size; k++) {
        const float4 v = table[indices[bag * most + k] * VECTORS + threadIdx.x];
        sum = {sum.x + v.x, sum.y + v.y, sum.z + v.z, sum.w + v.w};
    }
    out[bag * VECTORS + threadIdx.x] = {sum.x / size, sum.y / size, sum.z / size, sum.w / size};
}

// The expected result, a block to a bag and a thread to a float.
extern "C" __global__ void reference(const float *table, const long long *indices, const int *sizes, float *out, int most) {
    float sum = 0;
    for (int k = 0; k < sizes[blockIdx.x]; k++) sum += table[indices[blockIdx.x * most + k] * blockDim.x + threadIdx.x];
    out[blockIdx.x * blockDim.x + threadIdx.x] = sum / sizes[blockIdx.x];
}
