// Parallel-beam back-projection with linear interpolation between detectors.

extern "C" __global__ void back_project(const float *__restrict__ sinogram, float *image, int side, int views) {
    extern __shared__ float2 direction[];
    for (int v = threadIdx.y * blockDim.x + threadIdx.x; v < views; v += blockDim.x * blockDim.y)
        sincospif((float)v / views, &direction[v].y, &direction[v].x);
    __syncthreads();
    const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    const float x = column - 0.5f * side, y = row - 0.5f * side;
    float sum = 0;
    for (int v = 0; v < views; v++) {
        const float t = x * direction[v].x + y * direction[v].y + side, below = floorf(t);
        const float *detector = sinogram + v * 2 * side + (int)below;
        sum += detector[0] + (t - below) * (detector[1] - detector[0]);
    }
    image[row * side + column] = sum / views;
}

// The expected result, with each angle worked out where it is used.
extern "C" __global__ void reference(const float *sinogram, float *image, int side, int views) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= side * side) return;
    for (int v = 0; v < views; v++) {
        const float angle = (float)v / views, t = (i % side - 0.5f * side) * cospif(angle) + (i / side - 0.5f * side) * sinpif(angle) + side;
        const int k = t;
        image[i] += ((k + 1 - t) * sinogram[v * 2 * side + k] + (t - k) * sinogram[v * 2 * side + k + 1]) / views;
    }
}
