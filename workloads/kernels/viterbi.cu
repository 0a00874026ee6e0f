// The Viterbi algorithm for the rate 1/2 code of constraint length 7, a block to a frame and a thread to a state.

constexpr int kSteps = 120;

// How well two soft symbols agree with what the encoder sends when its register holds `bits`.
__device__ int agreement(char2 s, int bits) { return (__popc(bits & 0171) & 1 ? s.x : -s.x) + (__popc(bits & 0133) & 1 ? s.y : -s.y); }

extern "C" __global__ void decode(const char2 *symbols, unsigned char *bits) {
    __shared__ int metric[2][64];
    __shared__ unsigned decisions[kSteps][2];
    int state = threadIdx.x;
    metric[0][state] = state ? -10000 : 0;
    __syncthreads();
    for (int t = 0; t < kSteps; t++) {
        const char2 s = symbols[blockIdx.x * kSteps + t];
        const int low = metric[t & 1][state / 2] + agreement(s, state), high = metric[t & 1][state / 2 + 32] + agreement(s, state + 64);
        metric[~t & 1][state] = max(low, high);
        const unsigned votes = __ballot_sync(~0u, high > low);
        if (state % 32 == 0) decisions[t][state / 32] = votes;
        __syncthreads();
    }
    if (state != 0) return;
    for (int t = kSteps - 1; t >= 0; t--) {
        bits[blockIdx.x * kSteps + t] = state & 1;
        state = state / 2 + 32 * (decisions[t][state / 32] >> state % 32 & 1);
    }
}

// The expected result, with each state's predecessor in global memory.
extern "C" __global__ void reference(const char2 *symbols, unsigned char *from, unsigned char *bits) {
    __shared__ int metric[64];
    const int state = threadIdx.x, first = blockIdx.x * kSteps;
    int best = state ? -10000 : 0;
    for (int t = first; t < first + kSteps; t++) {
        metric[state] = best;
        __syncthreads();
        best = -1000000;
        for (int held = state; held < 128; held += 64) {
            const int score = metric[held / 2] + agreement(symbols[t], held);
            if (score > best) best = score, from[t * 64 + state] = held / 2;
        }
        __syncthreads();
    }
    if (state == 0)
        for (int t = first + kSteps - 1, at = 0; t >= first; at = from[t-- * 64 + at]) bits[t] = at & 1;
}
