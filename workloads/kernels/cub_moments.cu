// The mean and variance of each channel of an NCHW batch, by Welford's method and CUB's block reduction of a struct.

#include <cub/block/block_reduce.cuh>

constexpr int kThreads = 512;

struct Moments {
    float mean, m2;
    int count;
};

struct Combine {
    __device__ Moments operator()(const Moments &a, const Moments &b) const {
        const int count = a.count + b.count;
        if (count == 0) return a;
        const float delta = b.mean - a.mean, part = static_cast<float>(b.count) / count;
        return {a.mean + delta * part, a.m2 + b.m2 + delta * delta * a.count * part, count};
    }
};

extern "C" __global__ void channel_moments(const float *x, int batch, int channels, int pixels, float *mean, float *inv_std) {
    typedef cub::BlockReduce<Moments, kThreads> BlockReduce;
    __shared__ typename BlockReduce::TempStorage storage;
    const int c = blockIdx.x;
    Moments own{0.f, 0.f, 0};
    for (int j = threadIdx.x; j < batch * pixels; j += blockDim.x) {
        const float value = x[(j / pixels * channels + c) * pixels + j % pixels];
        const float delta = value - own.mean;
        own.mean += delta / ++own.count;
        own.m2 += delta * (value - own.mean);
    }
    const Moments all = BlockReduce(storage).Reduce(own, Combine());
    if (threadIdx.x == 0) {
        mean[c] = all.mean;
        inv_std[c] = rsqrtf(all.m2 / all.count + 1e-5f);
    }
}

// The expected result, from sums in double precision, a thread to a channel.
extern "C" __global__ void reference(const float *x, int batch, int channels, int pixels, float *mean, float *inv_std) {
    const int c = threadIdx.x, count = batch * pixels;
    double sum = 0, squares = 0;
    for (int image = 0; image < batch; image++)
        for (int i = 0; i < pixels; i++) {
            const double value = x[(image * channels + c) * pixels + i];
            sum += value, squares += value * value;
        }
    mean[c] = sum / count;
    inv_std[c] = 1 / sqrt(squares / count - sum * sum / count / count + 1e-5);
}
