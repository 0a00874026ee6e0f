extern "C" __global__ void scale(const float *in, float *out, float factor, unsigned stride) {
    unsigned i = (blockIdx.x * blockDim.x + threadIdx.x) * stride;
    out[i] = factor * in[i];
}

extern "C" __global__ void wait(volatile unsigned *flag) {
    while (*flag == 0) {}
}
