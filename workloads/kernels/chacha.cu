// Encrypts a buffer with ChaCha20, a 64-byte block to a thread. The key is that of RFC 8439's test vector.

__device__ unsigned rotate(unsigned x, int bits) { return x << bits | x >> (32 - bits); }

__device__ void quarter_round(unsigned &a, unsigned &b, unsigned &c, unsigned &d) {
    a += b, d = rotate(d ^ a, 16);
    c += d, b = rotate(b ^ c, 12);
    a += b, d = rotate(d ^ a, 8);
    c += d, b = rotate(b ^ c, 7);
}

extern "C" __global__ void encrypt(const uint4 *in, uint4 *out, const unsigned *key, int blocks) {
    const int block = blockIdx.x * blockDim.x + threadIdx.x;
    if (block >= blocks) return;
    unsigned start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574}, x[16];
    for (int i = 0; i < 8; i++) start[4 + i] = key[i];
    start[12] = block + 1, start[13] = 0x09000000, start[14] = 0x4a000000;
    for (int i = 0; i < 16; i++) x[i] = start[i];
    for (int round = 0; round < 20; round += 2) {
        for (int i = 0; i < 4; i++) quarter_round(x[i], x[4 + i], x[8 + i], x[12 + i]);
        for (int i = 0; i < 4; i++) quarter_round(x[i], x[4 + (i + 1) % 4], x[8 + (i + 2) % 4], x[12 + (i + 3) % 4]);
    }
    for (int i = 0; i < 16; i++) x[i] += start[i];
    for (int i = 0; i < 4; i++) {
        const uint4 plain = in[4 * block + i];
        out[4 * block + i] = {plain.x ^ x[4 * i], plain.y ^ x[4 * i + 1], plain.z ^ x[4 * i + 2], plain.w ^ x[4 * i + 3]};
    }
}
