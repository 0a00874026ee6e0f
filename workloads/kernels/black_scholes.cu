// Prices European calls and puts by the Black-Scholes formula.

// The cumulative normal distribution, by Abramowitz and Stegun's approximation 26.2.17.
__device__ float cumulative_normal(float d) {
    const float k = 1.0f / (1.0f + 0.2316419f * fabsf(d));
    const float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    const float tail = 0.39894228f * expf(-0.5f * d * d) * series;
    return d > 0 ? 1.0f - tail : tail;
}

extern "C" __global__ void black_scholes(const float *spot, const float *strike, const float *years, float *call,
                                         float *put, float rate, float volatility, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        const float spread = volatility * sqrtf(years[i]), discounted = strike[i] * expf(-rate * years[i]);
        const float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * volatility * volatility) * years[i]) / spread;
        const float n1 = cumulative_normal(d1), n2 = cumulative_normal(d1 - spread), price = spot[i];
        call[i] = price * n1 - discounted * n2;
        put[i] = discounted * (1.0f - n2) - price * (1.0f - n1);
    }
}

// The expected result, from the error function and put-call parity.
extern "C" __global__ void reference(const float *spot, const float *strike, const float *years, float *call,
                                     float *put, float rate, float volatility, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const float spread = volatility * years[i] * rsqrtf(years[i]), discounted = strike[i] * __expf(-rate * years[i]);
    const float middle = __fdividef(__logf(__fdividef(spot[i], discounted)), spread);
    const float price = spot[i] * (1 + erff((middle + spread / 2) * 0.70710678f)) / 2 -
                        discounted * (1 + erff((middle - spread / 2) * 0.70710678f)) / 2;
    put[i] = price + discounted - spot[i];
    call[i] = price;
}
