// The memory system under load: whether a hit waits behind a miss, what atomics cost a slice, how fast scattered
// sectors move, and what SMs save by reading the same lines. The presets cite these results.
//
//     nvcc -arch=sm_90 traffic.cu -o traffic && ./traffic
#include <cstdio>

__device__ unsigned mix(unsigned x) {
    x *= 0x9e3779b9, x ^= x >> 15, x *= 0x85ebca6b;
    return x ^ x >> 13;
}

__device__ unsigned cached(const unsigned *word) {
    unsigned value;
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

// Warp 0 times hits, each after a miss of its own if `own`. The warps in `others` keep missing meanwhile.
__global__ void hit_behind_miss(const unsigned *data, int *cycles, bool own, unsigned others) {
    __shared__ volatile unsigned sink;
    const unsigned warp = threadIdx.x / 32;
    unsigned total = 0, sum = cached(data);
    for (int i = 1; i <= 256; i++) {
        const unsigned *far = data + (warp * 512 + i) * 64 + sum;
        if (warp == 0) {
            const unsigned missed = cached(own ? far : data), start = clock();
            sink = cached(data + (start & sum));  // Always the first word, and never ahead of the miss.
            total += clock() - start;
            asm volatile("add.u32 %0, %0, %1;" : "+r"(sum) : "r"(missed) : "memory");
        } else if (others >> warp & 1) {
            sum += cached(far);
        }
    }
    sink = sum;
    if (threadIdx.x == 0) *cycles = total / 256;
}

enum Kind { Load, CachedLoad, Store, Reduce, FloatReduce, Exchange };
constexpr int ROUNDS = 64;

// A lane's word is a random multiple of `unit` below `span`, which `sharing` lanes draw together and `together` blocks
// draw alike, plus `step` for each lane in that group.
struct Pattern {
    unsigned span, unit, sharing, step, together = 1;
};

template <Kind KIND>
__global__ void touch(unsigned *data, Pattern p, unsigned sharing_shift, unsigned together_shift) {
    const unsigned group = ((blockIdx.x >> together_shift) * blockDim.x + threadIdx.x) >> sharing_shift;
    unsigned sum = 0, *base = data + (threadIdx.x & p.sharing - 1) * p.step;
#pragma unroll 8
    for (int i = 0; i < ROUNDS; i++) {
        unsigned *word = base + (mix(group * ROUNDS + i) & p.span - p.unit);
        if (KIND == Load) sum += __ldcg(word);
        if (KIND == CachedLoad) sum += *word;
        if (KIND == Store) *word = 0;
        if (KIND == Reduce) atomicAdd(word, i);
        if (KIND == FloatReduce) atomicAdd((float *)word, 1.0f);
        if (KIND == Exchange) sum += atomicExch(word, i);
    }
    if (sum == 0x12345678) *data = sum;
}

// Only the first `sms` of every `stride`-th SM store, whole lines.
__global__ void store_from_some(unsigned *data, int *cycles, unsigned sms, unsigned stride) {
    unsigned sm;
    asm("mov.u32 %0, %%smid;" : "=r"(sm));
    if (sm % stride || sm / stride >= sms) return;
    const unsigned start = clock();
    for (int i = 0; i < 256; i++) data[(sm * 16 + i % 16) * 1024 + threadIdx.x] = i;
    __syncthreads();
    if (sm == 0) *cycles = unsigned(clock()) - start;
}

unsigned *data;

template <Kind KIND>
void time(const char *name, Pattern p, int blocks = 1056, int threads = 256) {
    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    for (int round = 0; round < 12; round++) {
        if (round == 2) cudaEventRecord(start);
        touch<KIND><<<blocks, threads>>>(data, p, __builtin_ctz(p.sharing), __builtin_ctz(p.together));
    }
    cudaEventRecord(end), cudaEventSynchronize(end);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, end);
    printf("%-8s span %8u unit %3u sharing %2u step %2u together %4u blocks %4d: %8.2f us, %8.3f ns a warp\n", name, p.span,
           p.unit, p.sharing, p.step, p.together, blocks, 100 * milliseconds, 1e5 * milliseconds / (blocks * threads / 32 * ROUNDS));
}

int main() {
    int *cycles, fresh = 0;
    cudaMalloc(&data, 256 << 20), cudaMallocHost(&cycles, sizeof(int));
    cudaMemset(data, 0, 256 << 20);
    for (auto [own, others] : {std::pair{false, 0u}, {true, 0u}, {false, 2u}, {false, 16u}, {false, ~0u}}) {
        hit_behind_miss<<<1, 1024>>>(data + (++fresh << 21), cycles, own, others), cudaDeviceSynchronize();
        printf("a hit, own miss %d, other warps %08x: %d cycles\n", own, others, *cycles);
    }
    for (unsigned stride : {1, 2})
        for (unsigned sms : {1, 2, 4, 8, 16, 32, 64}) {
            store_from_some<<<132, 1024>>>(data, cycles, sms, stride), cudaDeviceSynchronize();
            printf("%2u SMs, %u apart: each stores %.1f bytes a cycle\n", sms, stride, 256.0 * 4096 / *cycles);
        }
    constexpr unsigned L2 = 1 << 21;
    for (Pattern p : {Pattern{L2, 1, 1, 0}, {L2, 16, 2, 8}, {L2, 32, 4, 8}, {L2, 8, 8, 1}, {L2, 16, 16, 1}, {L2, 32, 32, 1}}) {
        time<Load>("load", p), time<CachedLoad>("cached", p), time<Store>("store", p), time<Reduce>("reduce", p);
        time<FloatReduce>("float", p), time<Exchange>("exchange", p);
        time<Load>("load", p, 8, 1024), time<Store>("store", p, 8, 1024), time<Reduce>("reduce", p, 8, 1024);
    }
    for (unsigned together : {2, 4, 16, 128, 2048})
        time<Load>("load", {L2, 1, 1, 0, together}), time<Load>("load", {L2, 32, 4, 8, together});
    for (unsigned span : {32, 64, 128, 256, 1024, 16384}) time<Load>("load", {span, 32, 32, 1}, 264);
    for (unsigned span : {1 << 23, 1 << 24, 1 << 26})
        time<Load>("load", {span, 1, 1, 0}, 264), time<Load>("load", {span, 32, 4, 8}, 264), time<Reduce>("reduce", {span, 1, 1, 0}, 264);
    for (unsigned span : {1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 16384, 65536}) {
        time<Reduce>("reduce", {span, 1, 1, 0}, 66), time<FloatReduce>("float", {span, 1, 1, 0}, 66);
        if (span >= 32) time<Reduce>("reduce", {span, 32, 32, 1}, 264), time<Store>("store", {span, 32, 32, 1}, 264);
    }
    for (Pattern p : {Pattern{32, 32, 32, 0}, {8, 8, 8, 1}, {16, 16, 16, 1}, {32, 32, 4, 8}, {32, 32, 32, 32}, {32, 32, 32, 256}})
        time<Reduce>("reduce", p, 66), time<FloatReduce>("float", p, 66), time<Exchange>("exchange", p, 66);
    return cudaDeviceSynchronize() != cudaSuccess;
}
