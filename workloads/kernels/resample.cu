// Resampling by the ratio up / down: each output frame has its own phase of the filter.

extern "C" __global__ void resample(const short2 *__restrict__ in, const float *__restrict__ taps, float2 *out, int n, int up, int down, int length) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    long long position = (long long)i * down;
    const short2 *frames = in + position / up;
    const float *filter = taps + position % up * length;
    float left = 0, right = 0;
    for (int k = 0; k < length; k++) {
        short2 frame = frames[k];
        left += filter[k] * frame.x;
        right += filter[k] * frame.y;
    }
    out[i] = make_float2(left / 32768, right / 32768);
}

// The expected result, a thread to a sample.
extern "C" __global__ void reference(const short *in, const float *taps, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, position = i / 2 * 147;
    if (i >= 2 * n) return;
    float sum = 0;
    for (int k = 0; k < 24; k++) sum += taps[position % 160 * 24 + k] * in[2 * (position / 160 + k) + i % 2];
    out[i] = sum / 32768;
}
