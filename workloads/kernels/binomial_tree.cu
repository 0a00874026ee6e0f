// Prices American puts on a Cox-Ross-Rubinstein tree, a block to an option, rolling back between two shared rows.

#define NUM_STEPS 255

struct Option {
    float spot, strike, years, volatility;
};

extern "C" __global__ void priceAmericanPuts(const Option *options, float *prices, float rate) {
    __shared__ float value[2][NUM_STEPS + 1];
    __shared__ float exercise[2 * NUM_STEPS + 1];
    const Option o = options[blockIdx.x];
    const float dt = o.years / NUM_STEPS, jump = o.volatility * sqrtf(dt);
    const float up = expf(jump), down = 1.0f / up, growth = expf(rate * dt);
    const float pUp = (growth - down) / (up - down) / growth, pDown = 1.0f / growth - pUp;

    for (int i = threadIdx.x; i <= 2 * NUM_STEPS; i += blockDim.x) exercise[i] = o.strike - o.spot * expf(jump * (i - NUM_STEPS));
    __syncthreads();
    for (int i = threadIdx.x; i <= NUM_STEPS; i += blockDim.x) value[NUM_STEPS & 1][i] = fmaxf(exercise[2 * i], 0.0f);
    for (int step = NUM_STEPS - 1; step >= 0; step--) {
        __syncthreads();
        const float *later = value[~step & 1];
        for (int i = threadIdx.x; i <= step; i += blockDim.x)
            value[step & 1][i] = fmaxf(pUp * later[i + 1] + pDown * later[i], exercise[2 * i + NUM_STEPS - step]);
    }
    if (threadIdx.x == 0) prices[blockIdx.x] = value[0][0];
}

// Stretches uniform numbers over plausible ranges.
extern "C" __global__ void make_options(Option *options) {
    Option &o = options[blockIdx.x];
    o = {80 + 40 * o.spot, 80 + 40 * o.strike, 0.25f + 2 * o.years, 0.15f + 0.3f * o.volatility};
}

// The expected result in double precision, a thread to an option.
extern "C" __global__ void reference(const Option *options, float *prices, float rate, int n) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= n) return;
    const Option o = options[index];
    const double dt = (double)o.years / NUM_STEPS, up = exp(o.volatility * sqrt(dt)), discount = exp(-rate * dt);
    const double p = (1 / discount - 1 / up) / (up - 1 / up);
    double value[NUM_STEPS + 2] = {};
    for (int step = NUM_STEPS; step >= 0; step--) {
        double spot = o.spot * exp(-step * o.volatility * sqrt(dt));
        for (int i = 0; i <= step; i++, spot *= up * up) value[i] = fmax(discount * (p * value[i + 1] + (1 - p) * value[i]), o.strike - spot);
    }
    prices[index] = value[0];
}
