// What `wc` does. Each warp votes on 32 bytes at a time, and a word starts where a letter follows a blank.

extern "C" __global__ void count(const unsigned char *text, int n, unsigned *totals) {
    __shared__ unsigned block[2];
    if (threadIdx.x < 2) block[threadIdx.x] = 0;
    __syncthreads();
    const int lane = threadIdx.x % warpSize;
    unsigned words = 0, lines = 0;
    for (int base = blockIdx.x * blockDim.x + threadIdx.x - lane; base < n; base += gridDim.x * blockDim.x) {
        const unsigned char c = base + lane < n ? text[base + lane] : ' ';
        const unsigned letters = __ballot_sync(~0u, c > ' '), before = base > 0 && text[base - 1] > ' ';
        words += __popc(letters & ~(letters << 1 | before));
        lines += __popc(__ballot_sync(~0u, c == '\n'));
    }
    if (lane == 0) atomicAdd(&block[0], words), atomicAdd(&block[1], lines);
    __syncthreads();
    if (threadIdx.x < 2) atomicAdd(&totals[threadIdx.x], block[threadIdx.x]);
}

// The expected result, a thread to 64 bytes.
extern "C" __global__ void reference(const unsigned char *text, int n, unsigned *totals) {
    const int first = 64 * (blockIdx.x * blockDim.x + threadIdx.x);
    unsigned words = 0, lines = 0;
    for (int i = first; i < min(first + 64, n); i++) words += text[i] > ' ' && (i == 0 || text[i - 1] <= ' '), lines += text[i] == '\n';
    atomicAdd(&totals[0], words), atomicAdd(&totals[1], lines);
}
