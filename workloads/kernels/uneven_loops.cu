// Loop divergence: a warp stays in a loop until its last lane leaves.

constexpr unsigned MULTIPLIER = 1664525, INCREMENT = 1013904223, STEPS_PER_TRIP = 8;

// Each run of `sharing` threads makes the same number of trips. With 32, no warp is split.
extern "C" __global__ void uneven_loops(const int *trips, unsigned *out, int sharing, unsigned multiplier) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    const int count = trips[t / sharing];
    unsigned x = t;
#pragma unroll 1
    for (int i = 0; i < count; i++) {
#pragma unroll
        for (int k = 0; k < STEPS_PER_TRIP; k++)
            asm volatile("mad.lo.u32 %0, %0, %1, %2;" : "+r"(x) : "r"(multiplier), "n"(INCREMENT));
    }
    out[t] = x;
}

// The expected result, by repeated squaring of the step.
extern "C" __global__ void reference(const int *trips, unsigned *out, int sharing) {
    const unsigned t = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned x = t, a = MULTIPLIER, c = INCREMENT;
    for (unsigned steps = trips[t / sharing] * STEPS_PER_TRIP; steps > 0; steps /= 2, c *= a + 1, a *= a)
        if (steps % 2) x = a * x + c;
    out[t] = x;
}
