// AES-128 in counter mode, with four lookup tables in shared memory. A word holds a column, its first byte lowest.

typedef unsigned char u8;
typedef unsigned int u32;

#define BYTE(w, i) (((w) >> (8 * (i))) & 0xff)

extern "C" __global__ void __launch_bounds__(256)
encrypt(const uint4 *in, uint4 *out, u32 blocks, const u32 *table, const u32 *round_keys, u32 nonce0, u32 nonce1, u32 nonce2, u32 first) {
    __shared__ u32 T0[256], T1[256], T2[256], T3[256], rk[44];
    u32 t = table[threadIdx.x];
    T0[threadIdx.x] = t;
    T1[threadIdx.x] = __funnelshift_l(t, t, 8);
    T2[threadIdx.x] = __funnelshift_l(t, t, 16);
    T3[threadIdx.x] = __funnelshift_l(t, t, 24);
    if (threadIdx.x < 44) rk[threadIdx.x] = round_keys[threadIdx.x];
    __syncthreads();

    for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < blocks; i += gridDim.x * blockDim.x) {
        u32 s0 = nonce0 ^ rk[0], s1 = nonce1 ^ rk[1], s2 = nonce2 ^ rk[2], s3 = __byte_perm(first + i, 0, 0x0123) ^ rk[3];
#define MIXED(a, b, c, d) (T0[BYTE(a, 0)] ^ T1[BYTE(b, 1)] ^ T2[BYTE(c, 2)] ^ T3[BYTE(d, 3)])
        for (int r = 4; r < 40; r += 4) {
            u32 t0 = MIXED(s0, s1, s2, s3) ^ rk[r], t1 = MIXED(s1, s2, s3, s0) ^ rk[r + 1];
            u32 t2 = MIXED(s2, s3, s0, s1) ^ rk[r + 2], t3 = MIXED(s3, s0, s1, s2) ^ rk[r + 3];
            s0 = t0, s1 = t1, s2 = t2, s3 = t3;
        }
#define LAST(a, b, c, d) \
    ((T2[BYTE(a, 0)] & 0xff) ^ (T3[BYTE(b, 1)] & 0xff00) ^ (T0[BYTE(c, 2)] & 0xff0000) ^ (T1[BYTE(d, 3)] & 0xff000000))
        uint4 data = in[i];
        data.x ^= LAST(s0, s1, s2, s3) ^ rk[40];
        data.y ^= LAST(s1, s2, s3, s0) ^ rk[41];
        data.z ^= LAST(s2, s3, s0, s1) ^ rk[42];
        data.w ^= LAST(s3, s0, s1, s2) ^ rk[43];
        out[i] = data;
    }
}

__device__ u32 twice(u32 x) { return x << 1 ^ (x >> 7) * 0x11b; }

// Fills the table, whose second byte is the S-box, and expands the key at the start of `keys`. One block of 256.
extern "C" __global__ void make_tables(u32 *table, u8 *keys) {
    u32 inverse = 0;
    for (u32 y = 1; y < 256; y++) {
        u32 product = 0;
        for (u32 bit = 0, x = threadIdx.x; bit < 8; bit++, x = twice(x)) product ^= (y >> bit & 1) * x;
        if (product == 1) inverse = y;
    }
    const u32 spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4, s = (spread ^ spread >> 8 ^ 0x63) & 0xff;
    table[threadIdx.x] = twice(s) | s << 8 | s << 16 | (twice(s) ^ s) << 24;
    __syncthreads();
    if (threadIdx.x > 0) return;
#pragma unroll 1
    for (u32 i = 16, constant = 1; i < 176; i++) {
        keys[i] = keys[i - 16] ^ (i % 16 < 4 ? BYTE(table[keys[i / 4 * 4 - 4 + (i + 1) % 4]], 1) : keys[i - 4]);
        if (i % 16 == 0) keys[i] ^= constant, constant = twice(constant);
    }
}

// The expected result, a byte at a time as the standard gives it.
extern "C" __global__ void reference(const u8 *in, u8 *out, u32 blocks, const u32 *table, const u8 *keys, u32 nonce0, u32 nonce1, u32 nonce2, u32 first) {
    const u32 block = blockIdx.x * blockDim.x + threadIdx.x, words[4] = {nonce0, nonce1, nonce2, __byte_perm(first + block, 0, 0x0123)};
    if (block >= blocks) return;
    u32 state[16], shifted[16];
    for (int i = 0; i < 16; i++) state[i] = BYTE(words[i / 4], i % 4) ^ keys[i];
#pragma unroll 1
    for (int round = 1; round <= 10; round++) {
        for (int i = 0; i < 16; i++) shifted[i] = BYTE(table[state[5 * i % 16]], 1);
#pragma unroll
        for (int i = 0; i < 16; i++) {
            const u32 *column = shifted + i / 4 * 4, next = column[(i + 1) % 4];
            const u32 mixed = twice(shifted[i] ^ next) ^ next ^ column[(i + 2) % 4] ^ column[(i + 3) % 4];
            state[i] = (round < 10 ? mixed : shifted[i]) ^ keys[16 * round + i];
        }
    }
    for (int i = 0; i < 16; i++) out[16 * block + i] = in[16 * block + i] ^ state[i];
}
