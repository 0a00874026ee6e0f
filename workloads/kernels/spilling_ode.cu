// An ensemble of Lorenz-96 systems, a thread to each, by the midpoint method. The launch bounds leave 64 registers
// for 80 values, so the compiler spills.

constexpr int VARIABLES = 40;
constexpr float FORCING = 8;

__device__ float slope(const float *x, int i) {
    return (x[(i + 1) % VARIABLES] - x[(i + VARIABLES - 2) % VARIABLES]) * x[(i + VARIABLES - 1) % VARIABLES] - x[i] + FORCING;
}

extern "C" __global__ void __launch_bounds__(256, 4) integrate(const float *in, float *out, int n, int steps, float dt) {
    const int member = blockIdx.x * blockDim.x + threadIdx.x;
    float x[VARIABLES], middle[VARIABLES];
#pragma unroll
    for (int i = 0; i < VARIABLES; i++) x[i] = in[i * n + member];
    for (int step = 0; step < steps; step++) {
#pragma unroll
        for (int i = 0; i < VARIABLES; i++) middle[i] = x[i] + 0.5f * dt * slope(x, i);
        float energy = 0;
#pragma unroll
        for (int i = 0; i < VARIABLES; i++) energy += middle[i] * middle[i];
        // The step shrinks when the energy is high, which keeps the whole midpoint alive until it is known.
        const float damped = dt / (1 + 1e-4f * energy);
#pragma unroll
        for (int i = 0; i < VARIABLES; i++) x[i] += damped * slope(middle, i);
    }
#pragma unroll
    for (int i = 0; i < VARIABLES; i++) out[i * n + member] = x[i];
}

// The expected result, with all the registers that it needs.
extern "C" __global__ void reference(const float *in, float *out, int n, int steps, float dt) {
    const int member = blockIdx.x * blockDim.x + threadIdx.x;
    float x[VARIABLES], middle[VARIABLES];
    for (int i = 0; i < VARIABLES; i++) x[i] = in[i * n + member];
    for (int step = 0; step < steps; step++) {
        float energy = 0;
#pragma unroll
        for (int i = VARIABLES - 1; i >= 0; i--) {
            middle[i] = x[i] + dt / 2 * slope(x, i);
            energy += middle[i] * middle[i];
        }
#pragma unroll
        for (int i = 0; i < VARIABLES; i++) x[i] += dt / (1 + 1e-4f * energy) * slope(middle, i);
    }
    for (int i = 0; i < VARIABLES; i++) out[i * n + member] = x[i];
}
