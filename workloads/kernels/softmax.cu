// The softmax of each row, a block of 128 threads to a row.

// Gives every thread the combination of all the block's values.
template <class Combine>
__device__ float block_reduce(float value, float *part, Combine combine) {
    for (int gap = 16; gap > 0; gap /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, gap));
    if (threadIdx.x % 32 == 0) part[threadIdx.x / 32] = value;
    __syncthreads();
    return combine(combine(part[0], part[1]), combine(part[2], part[3]));
}

extern "C" __global__ void softmax(const float *in, float *out, int columns) {
    __shared__ float maxima[4], sums[4];
    in += blockIdx.x * columns;
    out += blockIdx.x * columns;
    float top = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < columns; i += 128) top = fmaxf(top, in[i]);
    top = block_reduce(top, maxima, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < columns; i += 128) sum += expf(in[i] - top);
    const float scale = 1.0f / block_reduce(sum, sums, [](float a, float b) { return a + b; });
    for (int i = threadIdx.x; i < columns; i += 128) out[i] = expf(in[i] - top) * scale;
}

// The expected result, a thread to a row. The inputs are too small to overflow.
extern "C" __global__ void reference(const float *in, float *out, int columns) {
    const int first = blockIdx.x * blockDim.x * columns + threadIdx.x * columns;
    float sum = 0;
    for (int i = first; i < first + columns; i++) sum += __expf(in[i]);
    const float scale = 1 / sum;
    for (int i = first; i < first + columns; i++) out[i] = __expf(in[i]) * scale;
}
