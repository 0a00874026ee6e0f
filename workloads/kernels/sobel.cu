// The strength of the edges in an 8-bit image. The border is left alone.
extern "C" __global__ void sobel(const unsigned char *in, unsigned char *out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < 1 || y < 1 || x >= width - 1 || y >= height - 1) return;
    const unsigned char *middle = in + y * width + x, *up = middle - width, *down = middle + width;
    const int gx = (up[1] + 2 * middle[1] + down[1]) - (up[-1] + 2 * middle[-1] + down[-1]);
    const int gy = (down[-1] + 2 * down[0] + down[1]) - (up[-1] + 2 * up[0] + up[1]);
    out[y * width + x] = min((abs(gx) + abs(gy)) / 2, 255);
}

// The expected result, from the operator's weights. A block takes one of the inner rows.
extern "C" __global__ void reference(const unsigned char *in, unsigned char *out, int width) {
    const int y = blockIdx.x + 1;
    for (int x = threadIdx.x + 1; x < width - 1; x += blockDim.x) {
        int gx = 0, gy = 0;
        for (int dy = -1; dy <= 1; dy++) {
            for (int dx = -1; dx <= 1; dx++) {
                const int pixel = in[(y + dy) * width + x + dx];
                gx += dx * (2 - abs(dy)) * pixel;
                gy += dy * (2 - abs(dx)) * pixel;
            }
        }
        out[y * width + x] = min((abs(gx) + abs(gy)) / 2, 255);
    }
}
