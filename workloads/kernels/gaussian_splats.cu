// The last stage of Gaussian splatting: a block fetches its tile's splats, and each pixel blends them until it is opaque.

struct alignas(16) Splat {
    float x, y, sharp_x, sharp_y, opacity, colour[3];
};
constexpr int kMost = 96;

extern "C" __global__ void blend(const Splat *__restrict__ splats, const int *lists, const int *counts, float *image) {
    __shared__ Splat batch[kMost];
    const int tile = blockIdx.y * gridDim.x + blockIdx.x, rank = threadIdx.y * 16 + threadIdx.x, count = counts[tile];
    if (rank < count) batch[rank] = splats[lists[tile * kMost + rank]];
    __syncthreads();
    float clear = 1, colour[3] = {};
    for (int i = 0; i < count && clear > 1e-4f; i++) {
        const float dx = threadIdx.x - 16 * batch[i].x, dy = threadIdx.y - 16 * batch[i].y;
        const float alpha = batch[i].opacity * __expf(-0.1f * (batch[i].sharp_x * dx * dx + batch[i].sharp_y * dy * dy));
        if (alpha < 1e-4f) continue;
        for (int c = 0; c < 3; c++) colour[c] += batch[i].colour[c] * alpha * clear;
        clear *= 1 - alpha;
    }
    for (int c = 0; c < 3; c++) image[((c * gridDim.y + blockIdx.y) * 16 + threadIdx.y) * gridDim.x * 16 + blockIdx.x * blockDim.x + threadIdx.x] = colour[c];
}

// The expected result, from back to front, with nothing skipped.
extern "C" __global__ void reference(const Splat *splats, const int *lists, const int *counts, float *image) {
    const int tile = blockIdx.y * gridDim.x + blockIdx.x;
    float colour[3] = {};
    for (int i = counts[tile] - 1; i >= 0; i--) {
        const Splat s = splats[lists[tile * kMost + i]];
        const float dx = threadIdx.x - 16 * s.x, dy = threadIdx.y - 16 * s.y;
        const float alpha = s.opacity * expf(-0.1f * (s.sharp_x * dx * dx + s.sharp_y * dy * dy));
        for (int c = 0; c < 3; c++) colour[c] += alpha * (s.colour[c] - colour[c]);
    }
    for (int c = 0; c < 3; c++) image[((c * gridDim.y + blockIdx.y) * 16 + threadIdx.y) * gridDim.x * 16 + blockIdx.x * blockDim.x + threadIdx.x] = colour[c];
}
