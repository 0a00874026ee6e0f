// One step of k-means: each point joins its nearest centroid, and is added to that cluster's sums.
// The coordinates are small whole numbers, so the sums are exact in any order.

constexpr int CLUSTERS = 24, FEATURES = 6;

extern "C" __global__ void assign(const short *points, const short *centroids, int *labels, float *sums, int n) {
    __shared__ float centre[CLUSTERS * FEATURES], partial[CLUSTERS * FEATURES];
    for (int j = threadIdx.x; j < CLUSTERS * FEATURES; j += blockDim.x) {
        centre[j] = centroids[j];
        partial[j] = 0;
    }
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        float point[FEATURES], least = INFINITY;
        int label = 0;
        for (int f = 0; f < FEATURES; f++) point[f] = points[f * n + i];
        for (int c = 0; c < CLUSTERS; c++) {
            float distance = 0;
            for (int f = 0; f < FEATURES; f++) distance += (point[f] - centre[c * FEATURES + f]) * (point[f] - centre[c * FEATURES + f]);
            if (distance < least) {
                least = distance;
                label = c;
            }
        }
        labels[i] = label;
        for (int f = 0; f < FEATURES; f++) atomicAdd(&partial[label * FEATURES + f], point[f]);
    }
    __syncthreads();
    for (int j = threadIdx.x; j < CLUSTERS * FEATURES; j += blockDim.x) atomicAdd(&sums[j], partial[j]);
}

// The expected result, in integers.
extern "C" __global__ void reference(const short *points, const short *centroids, int *labels, int *sums, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    int best = 0x7fffffff;
#pragma unroll 1
    for (int c = 0; c < CLUSTERS; c++) {
        int distance = 0;
        for (int f = 0; f < FEATURES; f++) {
            const int difference = points[f * n + i] - centroids[c * FEATURES + f];
            distance += difference * difference;
        }
        best = min(best, distance * 32 + c);
    }
    for (int f = 0; f < FEATURES; f++) atomicAdd(&sums[best % 32 * FEATURES + f], points[f * n + i]);
    labels[i] = best % 32;
}
