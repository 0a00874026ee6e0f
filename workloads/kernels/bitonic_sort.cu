// Batcher's bitonic sort. Strides below 1024 work in shared memory, and each longer one takes a launch.

constexpr unsigned kRun = 4096;

__device__ void order(float &a, float &b, bool descending) {
    if ((a > b) != descending) {
        float t = a;
        a = b;
        b = t;
    }
}

extern "C" __global__ void sort_local(float *keys, unsigned first, unsigned last) {
    __shared__ float s[1024];
    const unsigned base = blockIdx.x * 1024, t = threadIdx.x;
    s[t] = keys[base + t], s[t + 512] = keys[base + t + 512];
    for (unsigned size = first; size <= last; size *= 2)
        for (unsigned stride = min(size / 2, 512u); stride > 0; stride /= 2) {
            __syncthreads();
            const unsigned i = 2 * t - (t & (stride - 1));
            order(s[i], s[i + stride], (base + i) % kRun & size);
        }
    __syncthreads();
    keys[base + t] = s[t], keys[base + t + 512] = s[t + 512];
}

extern "C" __global__ void merge_global(float *keys, unsigned size, unsigned stride) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x, i = 2 * t - (t & (stride - 1));
    order(keys[i], keys[i + stride], i % kRun & size);
}

// The expected result, and a shuffle of each of its runs.
extern "C" __global__ void make_keys(const unsigned *shuffle, float *keys, float *expected) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x, run = i / kRun;
    keys[run * kRun + shuffle[(i + 97 * run) % kRun]] = expected[i] = i * 0.5f;
}
