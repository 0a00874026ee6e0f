// A 3 x 3 median filter on a 16-bit image, by a partial selection sort. The border is left at zero.

extern "C" __global__ void median(const unsigned short *in, unsigned short *out, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x + 1, y = blockIdx.y * blockDim.y + threadIdx.y + 1;
    if (x >= width - 1 || y >= height - 1) return;
    unsigned short window[9];
    for (int k = 0; k < 9; k++) window[k] = in[(y + k / 3 - 1) * width + x + k % 3 - 1];
    for (int i = 0; i < 5; i++) {
        for (int j = i + 1; j < 9; j++) {
            if (window[j] < window[i]) {
                const unsigned short smaller = window[j];
                window[j] = window[i];
                window[i] = smaller;
            }
        }
    }
    out[y * width + x] = window[4];
}

__device__ int middle(int a, int b, int c) { return max(min(a, b), min(max(a, b), c)); }

// The expected result: the middle one of the rows' largest least, middle middle and least largest.
extern "C" __global__ void reference(const unsigned short *in, unsigned short *out, int width) {
    for (int x = threadIdx.x + 1; x < width - 1; x += blockDim.x) {
        int low = 0, high = 65535, middles[3];
        for (int row = 0; row < 3; row++) {
            const unsigned short *p = in + (blockIdx.x + row) * width + x;
            const int a = p[-1], b = p[0], c = p[1];
            low = max(low, min(a, min(b, c)));
            high = min(high, max(a, max(b, c)));
            middles[row] = middle(a, b, c);
        }
        out[(blockIdx.x + 1) * width + x] = middle(low, middle(middles[0], middles[1], middles[2]), high);
    }
}
