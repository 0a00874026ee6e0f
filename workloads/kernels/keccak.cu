// SHA3-256 of short messages, a thread to each, with Keccak's 25 lanes in registers.

using Lane = unsigned long long;

__constant__ Lane kRound[24] = {
    0x1, 0x8082, 0x800000000000808a, 0x8000000080008000, 0x808b, 0x80000001, 0x8000000080008081, 0x8000000000008009,
    0x8a, 0x88, 0x80008009, 0x8000000a, 0x8000808b, 0x800000000000008b, 0x8000000000008089, 0x8000000000008003,
    0x8000000000008002, 0x8000000000000080, 0x800a, 0x800000008000000a, 0x8000000080008081, 0x8000000000008080, 0x80000001, 0x8000000080008008};

__device__ Lane rotate(Lane x, int by) { return x << by | x >> (-by & 63); }

extern "C" __global__ void sha3(const Lane *messages, Lane *digests, int n) {
    constexpr int turn[25] = {0, 1, 62, 28, 27, 36, 44, 6, 55, 20, 3, 10, 43, 25, 39, 41, 45, 15, 21, 8, 18, 2, 61, 56, 14};
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= n) return;
    Lane a[25] = {}, b[25], c[5];
    for (int i = 0; i < 8; i++) a[i] = messages[8 * id + i];
    a[8] = 6, a[16] = 1ull << 63;
    for (int round = 0; round < 24; round++) {
        for (int x = 0; x < 5; x++) c[x] = a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20];
#pragma unroll
        for (int i = 0; i < 25; i++) b[i / 5 + (2 * i + 3 * (i / 5)) % 5 * 5] = rotate(a[i] ^ c[(i + 4) % 5] ^ rotate(c[(i + 1) % 5], 1), turn[i]);
#pragma unroll
        for (int i = 0; i < 25; i++) a[i] = b[i] ^ (~b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]);
        a[0] ^= kRound[round];
    }
    for (int i = 0; i < 4; i++) digests[4 * id + i] = a[i];
}

// The expected result, with the rotations worked out as in FIPS 202.
extern "C" __global__ void reference(const Lane *messages, Lane *digests, int n) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= n) return;
    Lane a[5][5] = {}, c[5];
    for (int i = 0; i < 8; i++) a[i / 5][i % 5] = messages[8 * id + i];
    a[1][3] = 6, a[3][1] = 1ull << 63;
#pragma unroll 1
    for (int round = 0; round < 24; round++) {
        for (int x = 0; x < 5; x++) c[x] = a[0][x] ^ a[1][x] ^ a[2][x] ^ a[3][x] ^ a[4][x];
        for (int x = 0; x < 5; x++)
            for (int y = 0; y < 5; y++) a[y][x] ^= c[(x + 4) % 5] ^ rotate(c[(x + 1) % 5], 1);
        Lane carried = a[0][1];
#pragma unroll
        for (int t = 0, x = 1, y = 0; t < 24; t++) {
            const int next = (2 * x + 3 * y) % 5;
            x = y, y = next;
            const Lane displaced = a[y][x];
            a[y][x] = rotate(carried, (t + 1) * (t + 2) / 2 % 64), carried = displaced;
        }
        for (int y = 0; y < 5; y++) {
            for (int x = 0; x < 5; x++) c[x] = a[y][x];
            for (int x = 0; x < 5; x++) a[y][x] ^= ~c[(x + 1) % 5] & c[(x + 2) % 5];
        }
        a[0][0] ^= kRound[round];
    }
    for (int i = 0; i < 4; i++) digests[4 * id + i] = a[0][i];
}
