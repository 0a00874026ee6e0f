// Merges two sorted arrays of n keys. Each thread finds where its diagonal crosses the merge path, and goes on from there.

constexpr int EACH = 11;

extern "C" __global__ void merge(const int *a, const int *b, int *out, int n) {
    const int diagonal = (blockIdx.x * blockDim.x + threadIdx.x) * EACH;
    if (diagonal >= 2 * n) return;
    int low = max(0, diagonal - n), high = min(diagonal, n);
    while (low < high) {
        const int middle = (low + high) / 2;
        if (a[middle] <= b[diagonal - 1 - middle]) low = middle + 1;
        else high = middle;
    }
    int i = low, j = diagonal - low;
    for (int k = diagonal; k < min(diagonal + EACH, 2 * n); k++)
        out[k] = j >= n || (i < n && a[i] <= b[j]) ? a[i++] : b[j++];
}

// Deals the numbers below 2 n to the two arrays, 32 at a time, by a turn of a mask with 16 bits set.
extern "C" __global__ void deal(int *a, int *b, const unsigned char *turns) {
    const unsigned value = blockIdx.x * blockDim.x + threadIdx.x, lane = value % 32;
    const unsigned mask = __funnelshift_l(0x3e1d4c69u, 0x3e1d4c69u, turns[value / 32]);
    const unsigned in_a = __popc(mask & ((1u << lane) - 1));
    if (mask >> lane & 1) a[value / 32 * 16 + in_a] = value;
    else b[value / 32 * 16 + lane - in_a] = value;
}
