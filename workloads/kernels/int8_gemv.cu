// A quantised matrix times a vector, as in a language model's decoding step: 8-bit dot products, a warp to a row.

extern "C" __global__ void gemv(const int4 *__restrict__ weights, const int4 *__restrict__ x, const float *__restrict__ scales,
                                float *__restrict__ y, int columns) {
    const int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, vectors = columns / 16;
    int sum = 0;
    for (int i = threadIdx.x % 32; i < vectors; i += 32) {
        const int4 w = weights[(size_t)row * vectors + i], v = x[i];
        sum = __dp4a(w.x, v.x, __dp4a(w.y, v.y, __dp4a(w.z, v.z, __dp4a(w.w, v.w, sum))));
    }
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(0xffffffffu, sum, gap);
    if (threadIdx.x % 32 == 0) y[row] = sum * scales[row];
}

// The expected result, a thread to a row and without dp4a.
extern "C" __global__ void reference(const char4 *weights, const char4 *x, const float *scales, float *y, int columns) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    int sum = 0;
    for (int i = 0; i < columns / 4; i++) {
        const char4 w = weights[row * (columns / 4) + i], v = x[i];
        sum += w.x * v.x + w.y * v.y + w.z * v.z + w.w * v.w;
    }
    y[row] = sum * scales[row];
}
