// The bandwidth of each level of memory, with coalesced 16-byte accesses from blocks of 256 threads.
// Word w of the input holds w, so a thread's sum tells whether it read the right words.

constexpr unsigned BATCH = 4;  // Loads that a thread has in flight.

__device__ unsigned sum_of(uint4 v) { return v.x + v.y + v.z + v.w; }
__device__ uint4 vector_at(unsigned i) { return make_uint4(4 * i, 4 * i + 1, 4 * i + 2, 4 * i + 3); }

// The blocks take turns along the buffer, and start again when they reach the end of its `mask` + 1 vectors.
__device__ unsigned place(unsigned iteration, unsigned k, unsigned mask) {
    return (((iteration * gridDim.x + blockIdx.x) * BATCH * 256 + threadIdx.x) & mask) + 256 * k;
}

template <class Load>
__device__ void read_all(unsigned *out, unsigned mask, int iterations, Load load) {
    unsigned sum = 0;
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < BATCH; k++) sum += sum_of(load(place(i, k, mask)));
    }
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}

extern "C" __global__ void read_through_l1(const uint4 *in, unsigned *out, unsigned mask, int iterations) {
    read_all(out, mask, iterations, [=](unsigned i) { return in[i]; });
}

extern "C" __global__ void read_past_l1(const uint4 *in, unsigned *out, unsigned mask, int iterations) {
    read_all(out, mask, iterations, [=](unsigned i) { return __ldcg(in + i); });
}

// The expected result, without reading.
extern "C" __global__ void reference(unsigned *out, unsigned mask, int iterations) {
    read_all(out, mask, iterations, vector_at);
}

extern "C" __global__ void write(uint4 *out, int iterations) {
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < BATCH; k++) out[place(i, k, ~0u)] = vector_at(place(i, k, ~0u));
    }
}

// Reads 16 words an iteration from shared memory, where each word holds 1.
extern "C" __global__ void read_shared(unsigned *out, int iterations) {
    __shared__ unsigned words[768];
    for (int k = 0; k < 3; k++) words[threadIdx.x + 256 * k] = 1;
    __syncthreads();
    // Volatile, so that the compiler keeps every load.
    const volatile unsigned *mine = words + threadIdx.x;
    unsigned sum = 0;
#pragma unroll 1
    for (int i = 0; i < iterations; i++) {
#pragma unroll
        for (int k = 0; k < 16; k++) sum += mine[32 * k];
    }
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}
