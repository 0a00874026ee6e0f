// Signatures for finding near duplicates: the least of each of 64 hashes over a document's runs of three tokens.

__device__ unsigned mix(unsigned h) {
    h = (h ^ h >> 16) * 0x85ebca6bu;
    h = (h ^ h >> 13) * 0xc2b2ae35u;
    return h ^ h >> 16;
}

__device__ unsigned shingle(const unsigned short *t) { return mix(mix(t[0] | (unsigned)t[1] << 16) + t[2]); }

extern "C" __global__ void signatures(const unsigned short *tokens, const int *lengths, const unsigned *seeds, unsigned *out) {
    __shared__ unsigned shingles[256];
    const int count = lengths[blockIdx.x] - 2;
    for (int i = threadIdx.x; i < count; i += blockDim.x) shingles[i] = shingle(tokens + blockIdx.x * 256 + i);
    __syncthreads();
    unsigned seed = seeds[threadIdx.x], least = ~0u;
    for (int i = 0; i < count; i++) least = min(least, mix(shingles[i] ^ seed));
    out[blockIdx.x * blockDim.x + threadIdx.x] = least;
}

// The expected result, without shared memory.
extern "C" __global__ void reference(const unsigned short *tokens, const int *lengths, const unsigned *seeds, unsigned *out) {
    unsigned least = ~0u;
#pragma unroll 1
    for (int i = lengths[blockIdx.x] - 3; i >= 0; i--) least = min(least, mix(shingle(tokens + blockIdx.x * 256 + i) ^ seeds[threadIdx.x]));
    out[blockIdx.x * blockDim.x + threadIdx.x] = least;
}
