// A cascade of second-order recursive filters on many channels, a thread to each. Samples pass through a shared tile so
// that the global accesses coalesce.

#define SECTIONS 4
#define TILE 64

struct Biquad {
    float b0, b1, b2, a1, a2;
};

__global__ void filterChannels(const short *pcm, float *output, const Biquad *sections, int numSamples) {
    __shared__ float tile[TILE][TILE + 1];
    const int firstChannel = blockIdx.x * TILE;
    Biquad q[SECTIONS];
    float z1[SECTIONS], z2[SECTIONS];
    for (int s = 0; s < SECTIONS; s++) {
        q[s] = sections[(firstChannel + threadIdx.x) * SECTIONS + s];
        z1[s] = z2[s] = 0.0f;
    }
    for (int start = 0; start < numSamples; start += TILE) {
        for (int c = 0; c < TILE; c++) tile[c][threadIdx.x] = pcm[(firstChannel + c) * numSamples + start + threadIdx.x] / 32768.0f;
        __syncthreads();
#pragma unroll 4
        for (int t = 0; t < TILE; t++) {
            float x = tile[threadIdx.x][t];
            for (int s = 0; s < SECTIONS; s++) {
                float y = q[s].b0 * x + z1[s];
                z1[s] = q[s].b1 * x - q[s].a1 * y + z2[s];
                z2[s] = q[s].b2 * x - q[s].a2 * y;
                x = y;
            }
            tile[threadIdx.x][t] = x;
        }
        __syncthreads();
        for (int c = 0; c < TILE; c++) output[(firstChannel + c) * numSamples + start + threadIdx.x] = tile[c][threadIdx.x];
        __syncthreads();
    }
}

// The expected result, a section at a time, from the difference equation.
extern "C" __global__ void reference(const short *pcm, float *out, const Biquad *sections, int samples) {
    const int channel = blockIdx.x * blockDim.x + threadIdx.x;
    for (int s = 0; s < SECTIONS; s++) {
        const Biquad q = sections[channel * SECTIONS + s];
        float x1 = 0, x2 = 0, y1 = 0, y2 = 0;
        for (int i = channel * samples; i < (channel + 1) * samples; i++) {
            const float x = s ? out[i] : pcm[i] / 32768.0f, y = q.b0 * x + q.b1 * x1 + q.b2 * x2 - q.a1 * y1 - q.a2 * y2;
            x2 = x1, x1 = x, y2 = y1, out[i] = y1 = y;
        }
    }
}
