// Stereo matching: a 5 x 5 census transform of each padded image, and then the shift at which the codes differ least.

extern "C" __global__ void census(const unsigned char *image, unsigned *codes, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, pitch = width + 4;
    if (x >= width || y >= height) return;
    unsigned char centre = image[(y + 2) * pitch + x + 2];
    unsigned code = 0;
    for (int j = 0; j < 5; j++)
        for (int i = 0; i < 5; i++) code = code << 1 | (image[(y + j) * pitch + x + i] < centre);
    codes[y * width + x] = code;
}

extern "C" __global__ void match(const unsigned *left, const unsigned *right, unsigned char *disparity, int width, int range) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, at = blockIdx.y * width + x;
    if (x >= width) return;
    int best = 0, lowest = 99;
    for (int d = 0; d < range && d <= x; d++) {
        int cost = __popc(left[at] ^ right[at - d]);
        if (cost < lowest) lowest = cost, best = d;
    }
    disparity[at] = best;
}

// The expected result, a block to a row.
extern "C" __global__ void reference(const unsigned char *left, const unsigned char *right, unsigned char *disparity, int range) {
    __shared__ unsigned codes[1024];
    int x = threadIdx.x, pitch = blockDim.x + 4, centre = (blockIdx.x + 2) * pitch + x + 2;
    unsigned own = 0, other = 0, best = ~0u;
    for (int k = 0; k < 25; k++) {
        int at = centre + (k / 5 - 2) * pitch + k % 5 - 2;
        own |= (left[at] < left[centre]) << k, other |= (right[at] < right[centre]) << k;
    }
    codes[x] = other;
    __syncthreads();
    for (int d = min(x, range - 1); d >= 0; d--) best = min(best, (unsigned)__popc(own ^ codes[x - d]) << 8 | d);
    disparity[blockIdx.x * blockDim.x + threadIdx.x] = best & 255;
}
