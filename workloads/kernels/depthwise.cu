// A 3 x 3 depthwise convolution with a bias and a ReLU6, on NHWC tensors, two half-precision channels to a thread.

#include <cuda_fp16.h>

#define KERNEL_LOOP(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)

extern "C" __global__ void depthwise_forward(const int total, const __half2 *input, const __half2 *filter, const __half2 *bias,
                                             const int height, const int width, const int pairs, __half2 *output) {
    KERNEL_LOOP(index, total) {
        const int c = index % pairs;
        const int w = (index / pairs) % width;
        const int h = (index / pairs / width) % height;
        const int n = index / pairs / width / height;
        __half2 value = bias[c];
#pragma unroll
        for (int kh = 0; kh < 3; ++kh) {
#pragma unroll
            for (int kw = 0; kw < 3; ++kw) {
                const int h_in = h + kh - 1, w_in = w + kw - 1;
                if (h_in >= 0 && h_in < height && w_in >= 0 && w_in < width)
                    value = __hfma2(filter[(kh * 3 + kw) * pairs + c], input[((n * height + h_in) * width + w_in) * pairs + c], value);
            }
        }
        output[index] = __hmin2(__hmax2(value, __float2half2_rn(0.f)), __float2half2_rn(6.f));
    }
}

// The expected result in single precision, a block to a pixel and a thread to a channel.
extern "C" __global__ void reference(const __half *in, const __half *filter, const __half *bias, __half *out) {
    const int channels = blockDim.x, c = threadIdx.x, width = gridDim.x;
    const int at = ((blockIdx.z * gridDim.y + blockIdx.y) * width + blockIdx.x) * channels + c;
    float sum = bias[c];
    for (int tap = 0; tap < 9; tap++) {
        const int dx = tap % 3 - 1, dy = tap / 3 - 1;
        if (blockIdx.x + dx < gridDim.x && blockIdx.y + dy < gridDim.y) sum += (float)filter[tap * channels + c] * (float)in[at + (dy * width + dx) * channels];
    }
    out[at] = fminf(fmaxf(sum, 0), 6);
}
