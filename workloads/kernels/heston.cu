// Euler steps of Heston's model, a thread to a path. The result is the payoff of a call on the path's mean.

constexpr float kRate = 0.03f, kReversion = 1.5f, kVariance = 0.09f, kVolOfVol = 0.1f, kCorrelation = -0.6f, kStrike = 95;

// In (0, 1], from a permuted congruential generator.
__device__ float uniform(unsigned &state) {
    state = state * 747796405u + 2891336453u;
    const unsigned word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737u;
    return ((word >> 9) + 1) * 0x1p-23f;
}

extern "C" __global__ void simulate(const unsigned *seeds, float *payoffs, int paths, int steps, float dt) {
    const int path = blockIdx.x * blockDim.x + threadIdx.x;
    if (path >= paths) return;
    unsigned state = seeds[path];
    float price = 100, variance = kVariance, total = 0;
    for (int t = 0; t < steps; t++) {
        const float radius = sqrtf(-2 * logf(uniform(state)));
        float sine, cosine;
        __sincosf(6.2831853f * (uniform(state) - 0.5f), &sine, &cosine);
        const float v = fmaxf(variance, 0), shock = sqrtf(v * dt) * radius;
        price *= __expf((kRate - 0.5f * v) * dt + shock * cosine);
        variance += kReversion * (kVariance - v) * dt + kVolOfVol * shock * (kCorrelation * cosine + 0.8f * sine);
        total += price;
    }
    payoffs[path] = fmaxf(total / steps - kStrike, 0);
}

// The expected result, in the logarithm of the price and with accurate functions.
extern "C" __global__ void reference(const unsigned *seeds, float *payoffs, int paths, int steps) {
    const int path = blockIdx.x * blockDim.x + threadIdx.x;
    if (path >= paths) return;
    unsigned state = seeds[path];
    float growth = 0, variance = kVariance, total = 0;
    for (int t = 0; t < steps; t++) {
        const float v = fmaxf(variance, 0), shock = sqrtf(-2 * logf(uniform(state)) * v / steps), angle = 2 * uniform(state) - 1;
        growth += (kRate - v / 2) / steps + shock * cospif(angle);
        variance += kReversion * (kVariance - v) / steps + kVolOfVol * shock * (kCorrelation * cospif(angle) + 0.8f * sinpif(angle));
        total += 100 * expf(growth);
    }
    payoffs[path] = fmaxf(total / steps - kStrike, 0);
}
