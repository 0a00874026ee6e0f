// Locality in the caches and in DRAM. Word w of the input holds w.

// A block of 256 threads reads `reads` words, going round and round the first `words`, a multiple of 1024.
extern "C" __global__ void circle(const unsigned *in, unsigned *out, unsigned words, unsigned reads) {
    unsigned sum = 0, at = threadIdx.x;
#pragma unroll 1
    for (unsigned done = 0; done < reads; done += 1024) {
        sum += in[at] + in[at + 256] + in[at + 512] + in[at + 768];
        at += 1024;
        if (at >= words) at -= words;
    }
    out[threadIdx.x] = sum;
}

extern "C" __global__ void circle_reference(unsigned *out, unsigned words, unsigned reads) {
    unsigned sum = 0;
    for (unsigned i = threadIdx.x; i < reads; i += 256) sum += i % words;
    out[threadIdx.x] = sum;
}

// Keeps runs of 2^shift vectors together, and shuffles the runs over a buffer of `mask` + 1 vectors.
// Each step of the shuffle can be undone, so no vector is read twice.
__device__ unsigned shuffled(unsigned i, unsigned shift, unsigned mask) {
    unsigned run = (i >> shift) * 0x9e3779b1u & mask >> shift;
    run = (run ^ run >> 7) * 0x85ebca6bu;
    return (run << shift | i & (1 << shift) - 1) & mask;
}

// A thread reads four vectors. The shorter the runs, the fewer bytes DRAM gives for each row that it opens.
extern "C" __global__ void read_runs(const uint4 *in, unsigned *out, unsigned shift, unsigned mask) {
    unsigned sum = 0;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        const uint4 v = in[shuffled((4 * blockIdx.x + k) * 256 + threadIdx.x, shift, mask)];
        sum += v.x + v.y + v.z + v.w;
    }
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}

extern "C" __global__ void runs_reference(unsigned *out, unsigned shift, unsigned mask) {
    unsigned sum = 0;
    for (int k = 0; k < 4; k++) sum += 16 * shuffled((4 * blockIdx.x + k) * 256 + threadIdx.x, shift, mask) + 6;
    out[blockIdx.x * 256 + threadIdx.x] = sum;
}
