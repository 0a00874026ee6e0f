// nvcc: -G
// A 3 x 3 box blur as a debug build: nothing is inlined or optimised, and variables live on the stack.

struct Image {
    const float *pixels;
    int width, height;
};

__device__ int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

__device__ float pixel(const Image &image, int x, int y) {
    return image.pixels[clamp(y, 0, image.height - 1) * image.width + clamp(x, 0, image.width - 1)];
}

extern "C" __global__ void blur(const float *in, float *out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Image image = {in, width, height};
    float sum = 0;
    for (int dy = -1; dy <= 1; dy++)
        for (int dx = -1; dx <= 1; dx++) sum += pixel(image, x + dx, y + dy);
    out[y * width + x] = sum / 9;
}

// The expected result, a block to a row and a thread to a pixel.
extern "C" __global__ void reference(const float *in, float *out) {
    const int x = threadIdx.x, y = blockIdx.x, width = blockDim.x;
    const int left = x - (x > 0), right = x + (x < width - 1);
    const float *row = in + y * width, *up = row - (y > 0) * width, *down = row + (y < gridDim.x - 1) * width;
    out[y * width + x] = (up[left] + up[x] + up[right] + row[left] + row[x] + row[right] + down[left] + down[x] + down[right]) / 9;
}
