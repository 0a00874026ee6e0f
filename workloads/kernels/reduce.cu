// The sum of an array, in five steps from plain to fast. Blocks have 256 threads, and each adds its part to `total`.

// Step 1. The threads that work are spread out, so every warp diverges.
extern "C" __global__ void reduce_divergent(const int *in, int *total, unsigned n) {
    __shared__ int part[256];
    const unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (unsigned gap = 1; gap < blockDim.x; gap *= 2) {
        if (t % (2 * gap) == 0) part[t] += part[t + gap];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, part[0]);
}

// Step 2. The threads that work are side by side, but their addresses share banks.
extern "C" __global__ void reduce_strided(const int *in, int *total, unsigned n) {
    __shared__ int part[256];
    const unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    part[t] = i < n ? in[i] : 0;
    __syncthreads();
    for (unsigned gap = 1; gap < blockDim.x; gap *= 2) {
        const unsigned at = 2 * gap * t;
        if (at < blockDim.x) part[at] += part[at + gap];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, part[0]);
}

// Adds the block's values by halves: threads and addresses are both side by side.
__device__ void add_by_halves(int value, int *total) {
    __shared__ int part[256];
    const unsigned t = threadIdx.x;
    part[t] = value;
    __syncthreads();
    for (unsigned gap = blockDim.x / 2; gap > 0; gap /= 2) {
        if (t < gap) part[t] += part[t + gap];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, part[0]);
}

// Step 3.
extern "C" __global__ void reduce_sequential(const int *in, int *total, unsigned n) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    add_by_halves(i < n ? in[i] : 0, total);
}

// Step 4. Half of the threads were idle from the start, so each now adds two elements as it loads them.
extern "C" __global__ void reduce_first_add(const int *in, int *total, unsigned n) {
    const unsigned i = 2 * blockIdx.x * blockDim.x + threadIdx.x, j = i + blockDim.x;
    add_by_halves((i < n ? in[i] : 0) + (j < n ? in[j] : 0), total);
}

__device__ int warp_sum(int value) {
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_down_sync(0xffffffffu, value, gap);
    return value;
}

// Step 5. Eight elements a thread, whose loads are all in flight at once, then shuffles and a single barrier.
extern "C" __global__ void reduce_shuffle(const int *in, int *total, unsigned n) {
    __shared__ int part[8];
    const unsigned t = threadIdx.x;
    int sum = 0;
#pragma unroll
    for (unsigned k = 0; k < 8; k++) {
        const unsigned i = (8 * blockIdx.x + k) * blockDim.x + t;
        sum += i < n ? in[i] : 0;
    }
    sum = warp_sum(sum);
    if (t % 32 == 0) part[t / 32] = sum;
    __syncthreads();
    if (t < 32) {
        sum = warp_sum(t < 8 ? part[t] : 0);
        if (t == 0) atomicAdd(total, sum);
    }
}

// The expected result, with no tree.
extern "C" __global__ void reference(const int *in, int *total, unsigned n) {
    int sum = 0;
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) sum += in[i];
    atomicAdd(total, sum);
}
