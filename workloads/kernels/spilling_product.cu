// Long multiplication, a thread to a pair of numbers. The launch bounds leave 64 registers for more words than that.

constexpr int kLimbs = 32;

extern "C" __global__ void __launch_bounds__(256, 4) multiply(const unsigned *a, const unsigned *b, unsigned *product, int n) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= n) return;
    unsigned x[kLimbs], window[kLimbs] = {};
#pragma unroll
    for (int j = 0; j < kLimbs; j++) x[j] = a[j * n + id];
#pragma unroll 1
    for (int i = 0; i < kLimbs; i++) {
        const unsigned long long y = b[i * n + id];
        unsigned long long sum = y * x[0] + window[0];
        product[i * n + id] = sum;
#pragma unroll
        for (int j = 1; j < kLimbs; j++) window[j - 1] = sum = y * x[j] + window[j] + (sum >> 32);
        window[kLimbs - 1] = sum >> 32;
    }
#pragma unroll
    for (int j = 0; j < kLimbs; j++) product[(kLimbs + j) * n + id] = window[j];
}

// The expected result, a column at a time.
extern "C" __global__ void reference(const unsigned *a, const unsigned *b, unsigned *product, int n) {
    const int id = blockIdx.x * blockDim.x + threadIdx.x;
    if (id >= n) return;
    unsigned long long low = 0;
#pragma unroll 1
    for (int k = 0; k < 2 * kLimbs; k++) {
        unsigned long long high = 0;
        for (int i = max(0, k - kLimbs + 1); i <= min(k, kLimbs - 1); i++) {
            const unsigned x = a[i * n + id], y = b[(k - i) * n + id];
            low += x * y, high += __umulhi(x, y);
        }
        product[k * n + id] = low;
        low = (low >> 32) + high;
    }
}
