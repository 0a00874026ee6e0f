// 1 + x + x^2 + ... + x^degree by Horner's rule: 8 bytes and 2 * degree operations an element, so the degree
// sets the arithmetic intensity. A thread takes four elements.
extern "C" __global__ void polynomial(const float4 *in, float4 *out, int vectors, int degree) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= vectors) return;
    const float4 x = in[i];
    float4 y = {1, 1, 1, 1};
#pragma unroll 8
    for (int k = 0; k < degree; k++) y = {y.x * x.x + 1, y.y * x.y + 1, y.z * x.z + 1, y.w * x.w + 1};
    out[i] = y;
}

// The expected result, as the sum of a geometric series. Needs 0 < x < 1.
extern "C" __global__ void reference(const float *in, float *out, int n, int degree) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = __fdividef(1 - __powf(in[i], degree + 1), 1 - in[i]);
}
