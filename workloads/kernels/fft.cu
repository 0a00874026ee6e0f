// A batch of 1024-point complex FFTs, a block of 256 threads to each: radix-4 Stockham passes in shared memory.

constexpr int POINTS = 1024;

__device__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ float2 operator*(float2 a, float2 b) { return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }

extern "C" __global__ void fft(const float2 *in, float2 *out) {
    __shared__ float2 data[POINTS];
    const int t = threadIdx.x;
    float2 v[4];
    for (int r = 0; r < 4; r++) v[r] = in[blockIdx.x * POINTS + t + r * POINTS / 4];
    for (int span = 1; span < POINTS; span *= 4) {
        const int k = t % span;
        float2 twiddle;
        __sincosf(-6.2831853f * k / (4 * span), &twiddle.y, &twiddle.x);
        const float2 squared = twiddle * twiddle;
        const float2 b = v[1] * twiddle, c = v[2] * squared, d = v[3] * (squared * twiddle);
        const float2 turned = {b.y - d.y, d.x - b.x};
        const int first = (t - k) * 4 + k;
        data[first] = (v[0] + c) + (b + d);
        data[first + span] = (v[0] - c) + turned;
        data[first + 2 * span] = (v[0] + c) - (b + d);
        data[first + 3 * span] = (v[0] - c) - turned;
        __syncthreads();
        for (int r = 0; r < 4; r++) v[r] = data[t + r * POINTS / 4];
        __syncthreads();
    }
    for (int r = 0; r < 4; r++) out[blockIdx.x * POINTS + t + r * POINTS / 4] = v[r];
}

// Each signal is a decaying tone z^i, whose transform is a geometric series: (1 - z^POINTS) / (1 - z w^k).
extern "C" __global__ void make_signals(float2 *signal, float2 *spectrum) {
    const int i = threadIdx.x, tone = blockIdx.x * 37;
    const float decay = -0.05f;
    float2 phase;
    sincospif(tone * i % POINTS * 2.0f / POINTS, &phase.y, &phase.x);
    signal[blockIdx.x * POINTS + i] = phase * float2{__expf(decay * i), 0};
    sincospif((tone - i) % POINTS * 2.0f / POINTS, &phase.y, &phase.x);
    const float2 below = float2{1, 0} - phase * float2{__expf(decay), 0};
    const float scale = __fdividef(1, below.x * below.x + below.y * below.y);
    spectrum[blockIdx.x * POINTS + i] = {below.x * scale, -below.y * scale};
}
