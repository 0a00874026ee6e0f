// Bilinear demosaicing of a padded RGGB image, with a branch for each kind of site.

extern "C" __global__ void demosaic(const unsigned short *raw, uchar4 *out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y, pitch = width + 2;
    if (x >= width || y >= height) return;
    const unsigned short *p = raw + (y + 1) * pitch + x + 1;
    int r, g, b;
    if (x % 2 == y % 2) {
        int diagonal = (p[-pitch - 1] + p[-pitch + 1] + p[pitch - 1] + p[pitch + 1]) / 4;
        g = (p[-1] + p[1] + p[-pitch] + p[pitch]) / 4;
        r = y % 2 ? diagonal : *p;
        b = y % 2 ? *p : diagonal;
    } else if (y % 2 == 0) {
        r = (p[-1] + p[1]) / 2, g = *p, b = (p[-pitch] + p[pitch]) / 2;
    } else {
        r = (p[-pitch] + p[pitch]) / 2, g = *p, b = (p[-1] + p[1]) / 2;
    }
    out[y * width + x] = make_uchar4(r >> 4, g >> 4, b >> 4, 255);
}

// The expected result: a site's own colour, or else the mean of its neighbours of that colour.
extern "C" __global__ void reference(const unsigned short *raw, unsigned char *out, int width, int height) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, x = i % width, y = i / width;
    if (y >= height) return;
    for (int c = 0; c < 3; c++) {
        int sum = 0, count = 0;
        for (int k = 0; k < 9; k++) {
            int u = x + k % 3 - 1, v = y + k / 3 - 1;
            if ((u & 1) + (v & 1) == c && (k == 4 || (x & 1) + (y & 1) != c)) sum += raw[(v + 1) * (width + 2) + u + 1], count++;
        }
        out[4 * i + c] = sum / count >> 4;
    }
    out[4 * i + 3] = 255;
}
