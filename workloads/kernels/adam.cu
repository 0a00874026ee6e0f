// A step of the AdamW optimiser in mixed precision: half-precision gradients update single-precision weights and
// moments in place, and a half-precision copy of the weights is written for the next pass.

#include <cuda_fp16.h>

constexpr int ILP = 4;
constexpr float BETA1 = 0.9f, BETA2 = 0.999f, EPSILON = 1e-8f;

template <typename T> struct alignas(sizeof(T) * ILP) Pack {
    T item[ILP];
};

extern "C" __global__ void adamw(Pack<float> *weights, Pack<float> *exp_avg, Pack<float> *exp_avg_sq, const Pack<__half> *grads,
                                 Pack<__half> *weights_half, size_t packs, float lr, float decay, float correction1, float correction2) {
    for (size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x; i < packs; i += (size_t)gridDim.x * blockDim.x) {
        Pack<float> w = weights[i], m = exp_avg[i], v = exp_avg_sq[i];
        Pack<__half> g = grads[i], rounded;
#pragma unroll
        for (int j = 0; j < ILP; j++) {
            const float grad = __half2float(g.item[j]);
            m.item[j] = BETA1 * m.item[j] + (1 - BETA1) * grad;
            v.item[j] = BETA2 * v.item[j] + (1 - BETA2) * grad * grad;
            const float update = (m.item[j] / correction1) / (sqrtf(v.item[j] / correction2) + EPSILON);
            w.item[j] -= lr * (update + decay * w.item[j]);
            rounded.item[j] = __float2half(w.item[j]);
        }
        weights[i] = w, exp_avg[i] = m, exp_avg_sq[i] = v, weights_half[i] = rounded;
    }
}

// The expected weights, a thread to each.
extern "C" __global__ void reference(const float *weights, const float *m, const float *v, const __half *grads, float *out, int n,
                                     float lr, float decay, float correction1, float correction2) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float g = grads[i], mean = g + BETA1 * (m[i] - g), square = g * g + BETA2 * (v[i] - g * g);
    out[i] = weights[i] * (1 - lr * decay) - lr * __fdividef(mean, correction1) * rsqrtf(__fdividef(square, correction2));
}
