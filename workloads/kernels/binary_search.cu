// For each query, the first place in a sorted array whose key is not less.

extern "C" __global__ void lower_bound(const long long *keys, int count, const long long *queries, int *places, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const long long query = queries[i];
    int low = 0, high = count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (keys[middle] < query) low = middle + 1;
        else high = middle;
    }
    places[i] = low;
}

// The expected result, for keys that are the multiples of `step`.
extern "C" __global__ void reference(int step, const long long *queries, int *places, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) places[i] = (queries[i] + step - 1) / step;
}
