// What an LSTM does after its two matrix products. The output holds the new cell state, and then the hidden state.

#include <cuda_fp16.h>

__device__ float sigmoid(float x) { return 1.f / (1.f + expf(-x)); }

extern "C" __global__ void lstm_cell(const half *input, const half *recurrent, const half *bias, const half *cell, half *out, int hidden, int total) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += gridDim.x * blockDim.x) {
        const int unit = i % hidden, at = i / hidden * 4 * hidden + unit;
        float gate[4];
        for (int g = 0; g < 4; g++) gate[g] = float(input[at + g * hidden]) + float(recurrent[at + g * hidden]) + float(bias[unit + g * hidden]);
        const float c = sigmoid(gate[1]) * float(cell[i]) + sigmoid(gate[0]) * tanhf(gate[2]);
        out[i] = c;
        out[total + i] = sigmoid(gate[3]) * tanhf(c);
    }
}

// The expected result, a block to a sample, with every activation made from tanh.
extern "C" __global__ void reference(const half *input, const half *recurrent, const half *bias, const half *cell, half *out, int hidden) {
    for (int unit = threadIdx.x; unit < hidden; unit += blockDim.x) {
        float a[4];
        for (int g = 0; g < 4; g++) {
            const int at = (blockIdx.x * 4 + g) * hidden + unit;
            const float x = float(input[at]) + float(recurrent[at]) + float(bias[g * hidden + unit]);
            a[g] = g == 2 ? tanhf(x) : (1 + tanhf(x / 2)) / 2;
        }
        const float c = a[1] * float(cell[blockIdx.x * hidden + unit]) + a[0] * a[2];
        out[blockIdx.x * hidden + unit] = c;
        out[(gridDim.x + blockIdx.x) * hidden + unit] = a[3] * tanhf(c);
    }
}
