// The router of a mixture of experts: a warp picks a token's best experts one by one, and weighs them by a softmax.

#include <cfloat>

static constexpr int WARP_SIZE = 32;

template <int EXPERTS, int WARPS>
__launch_bounds__(WARPS * WARP_SIZE) __global__
void route(const float *__restrict__ logits, int *__restrict__ chosen, float *__restrict__ weights, const int tokens, const int k) {
    static constexpr int PER_LANE = EXPERTS / WARP_SIZE;
    const int token = blockIdx.x * WARPS + threadIdx.y, lane = threadIdx.x;
    if (token >= tokens) return;
    float mine[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) mine[i] = logits[token * EXPERTS + i * WARP_SIZE + lane];

    float top = 0.f, total = 0.f, kept = 0.f;
    for (int place = 0; place < k; ++place) {
        float best = mine[0];
        int expert = lane;
#pragma unroll
        for (int i = 1; i < PER_LANE; ++i)
            if (mine[i] > best) best = mine[i], expert = i * WARP_SIZE + lane;
#pragma unroll
        for (int mask = WARP_SIZE / 2; mask > 0; mask /= 2) {
            const float other = __shfl_xor_sync(~0u, best, mask);
            const int other_expert = __shfl_xor_sync(~0u, expert, mask);
            if (other > best || (other == best && other_expert < expert)) best = other, expert = other_expert;
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i)
            if (expert == i * WARP_SIZE + lane) mine[i] = -FLT_MAX;
        if (place == 0) top = best;
        const float weight = __expf(best - top);
        total += weight;
        if (lane == place) kept = weight, chosen[token * k + place] = expert;
    }
    if (lane < k) weights[token * k + lane] = kept / total;
}

template __global__ void route<192, 4>(const float *, int *, float *, int, int);

// The expected result, by insertion into a sorted list, a thread to a token.
extern "C" __global__ void reference(const float *logits, int *chosen, float *weights, int tokens, int experts, int k) {
    const int token = blockIdx.x * blockDim.x + threadIdx.x;
    if (token >= tokens) return;
    logits += token * experts, chosen += token * k, weights += token * k;
    for (int expert = 0; expert < experts; expert++) {
        int place = min(expert, k);
        for (; place > 0 && logits[chosen[place - 1]] < logits[expert]; place--)
            if (place < k) chosen[place] = chosen[place - 1];
        if (place < k) chosen[place] = expert;
    }
    float total = 0;
    for (int i = 0; i < k; i++) total += expf(logits[chosen[i]]);
    for (int i = 0; i < k; i++) weights[i] = expf(logits[chosen[i]]) / total;
}
