// The CRC-32 of each packet, a thread to a packet and a byte at a time from a table in shared memory.

constexpr unsigned POLYNOMIAL = 0xedb88320;

__device__ unsigned shift_out(unsigned crc, int bits) {
    for (int bit = 0; bit < bits; bit++) crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
    return crc;
}

extern "C" __global__ void crc32(const unsigned *packets, const unsigned short *lengths, unsigned *out, int pitch, int n) {
    __shared__ unsigned table[256];
    for (int i = threadIdx.x; i < 256; i += blockDim.x) table[i] = shift_out(i, 8);
    __syncthreads();
    const int packet = blockIdx.x * blockDim.x + threadIdx.x;
    if (packet >= n) return;
    unsigned crc = ~0u;
    for (int i = 0; i < lengths[packet]; i++) {
        unsigned word = packets[packet * pitch + i];
        for (int byte = 0; byte < 4; byte++, word >>= 8) crc = table[(crc ^ word) & 255] ^ crc >> 8;
    }
    out[packet] = ~crc;
}

// The expected result, a bit at a time.
extern "C" __global__ void reference(const unsigned *packets, const unsigned short *lengths, unsigned *out, int pitch) {
    const int packet = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned crc = ~0u;
#pragma unroll 1
    for (int i = 0; i < lengths[packet]; i++) crc = shift_out(crc ^ packets[packet * pitch + i], 32);
    out[packet] = ~crc;
}
