// A pooling layer whose shape is known only at run time.

extern "C" __global__ void max_pool(int count, const float *in, int height, int width, int out_height, int out_width, int window, int stride, float *out, int *mask) {
    for (int index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += blockDim.x * gridDim.x) {
        const int left = index % out_width * stride, top = index / out_width % out_height * stride;
        const float *plane = in + index / out_width / out_height * height * width;
        float largest = -INFINITY;
        int where = -1;
        for (int y = top; y < min(top + window, height); y++)
            for (int x = left; x < min(left + window, width); x++)
                if (plane[y * width + x] > largest) where = y * width + x, largest = plane[where];
        out[index] = largest;
        mask[index] = where;
    }
}

// The expected result for AlexNet's first pool, a block to a plane.
extern "C" __global__ void reference(const float *in, float *out, int *mask) {
    const float *plane = in + blockIdx.x * 55 * 55;
    const int corner = 110 * threadIdx.y + 2 * threadIdx.x, at = (blockIdx.x * 27 + threadIdx.y) * 27 + threadIdx.x;
    int best = corner;
    for (int k = 1; k < 9; k++)
        if (plane[corner + k / 3 * 55 + k % 3] > plane[best]) best = corner + k / 3 * 55 + k % 3;
    out[at] = plane[best], mask[at] = best;
}
