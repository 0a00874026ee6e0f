// One five-point step of heat diffusion. The border keeps its values.
extern "C" __global__ void stencil(const float *in, float *out, int width, int height, float rate) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const int i = y * width + x;
    float value = in[i];
    if (x > 0 && y > 0 && x < width - 1 && y < height - 1)
        value += rate * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width] - 4 * value);
    out[i] = value;
}

// The expected result, as a weighted mean. A block takes a row.
extern "C" __global__ void reference(const float *in, float *out, int width, float rate) {
    const float *row = in + blockIdx.x * width;
    for (int x = threadIdx.x; x < width; x += blockDim.x) {
        const bool border = x == 0 || x == width - 1 || blockIdx.x == 0 || blockIdx.x == gridDim.x - 1;
        out[blockIdx.x * width + x] =
            border ? row[x] : (1 - 4 * rate) * row[x] + rate * (row[x - width] + row[x - 1] + row[x + 1] + row[x + width]);
    }
}
