// A network's 3 x 3 convolution layer with bias and ReLU, in NCHW order and without padding.
// A thread makes one pixel of four output channels.

constexpr int GROUP = 4;

extern "C" __global__ void conv_relu(const float *__restrict__ in, const float *__restrict__ weights,
                                     const float *__restrict__ bias, float *__restrict__ out, int channels, int side) {
    const int inner = side - 2, pixel = blockIdx.x * blockDim.x + threadIdx.x, first = blockIdx.y * GROUP;
    if (pixel >= inner * inner) return;
    const int x = pixel % inner, y = pixel / inner;
    float sums[GROUP];
    for (int g = 0; g < GROUP; g++) sums[g] = bias[first + g];
    for (int c = 0; c < channels; c++) {
        for (int tap = 0; tap < 9; tap++) {
            const float value = in[(c * side + y + tap / 3) * side + x + tap % 3];
            for (int g = 0; g < GROUP; g++) sums[g] += value * weights[((first + g) * channels + c) * 9 + tap];
        }
    }
    for (int g = 0; g < GROUP; g++) out[(first + g) * inner * inner + pixel] = fmaxf(sums[g], 0);
}

// The expected result, a block to a row of one channel.
extern "C" __global__ void reference(const float *in, const float *weights, const float *bias, float *out, int channels, int side) {
    const float *tap = weights + blockIdx.y * channels * 9;
    float sum = bias[blockIdx.y];
    for (int c = 0; c < channels; c++)
        for (int dy = 0; dy < 3; dy++)
            for (int dx = 0; dx < 3; dx++) sum += *tap++ * in[(c * side + blockIdx.x + dy) * side + threadIdx.x + dx];
    out[(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x] = sum > 0 ? sum : 0;
}
