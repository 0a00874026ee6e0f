// Escape counts of the Mandelbrot set. Every rounding is explicit, so that the counts are exact.

__device__ float2 point(int column, int row, int width) {
    const float pixel = 3.2f / width;
    return {fmaf(column, pixel, -2.2f), fmaf(row, pixel, -1.2f)};
}

__device__ bool is_near(float2 z) { return fmaf(z.x, z.x, __fmul_rn(z.y, z.y)) <= 4.0f; }

__device__ float2 step(float2 z, float2 c) {
    return {fmaf(z.x, z.x, fmaf(-z.y, z.y, c.x)), fmaf(__fadd_rn(z.x, z.x), z.y, c.y)};
}

extern "C" __global__ void mandelbrot(int *out, int width, int height, int limit) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= width || row >= height) return;
    const float2 c = point(column, row, width);
    int count = 0;
    for (float2 z = {}; count < limit && is_near(z); z = step(z, c)) count++;
    out[row * width + column] = count;
}

// The expected result without divergence: a warp goes on until its last lane has escaped.
extern "C" __global__ void reference(int *out, int width, int height, int limit) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float2 c = point(i % width, i / width, width);
    float2 z = {};
    int count = 0;
    for (int k = 0; k < limit && __any_sync(0xffffffffu, count == k); k++, z = step(z, c))
        count += count == k && is_near(z);
    if (i < width * height) out[i] = count;
}
