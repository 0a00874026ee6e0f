// Clusters: where their blocks land, how many fit, and what distributed shared memory and the cluster barrier cost.
// The presets cite these results.
//
//     nvcc -gencode arch=compute_90a,code=sm_90a clusters.cu -o clusters && ./clusters
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <vector>

#define READ(name) ({ unsigned value; asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); value; })
constexpr int ROUNDS = 64, WHOLE_SM = 200 << 10, MOST_BLOCKS = 1 << 16;
extern __shared__ __align__(16) unsigned scratch[];
unsigned *results, *host;

__device__ unsigned own() { return __cvta_generic_to_shared(scratch); }
__device__ unsigned in_block(unsigned address, unsigned rank) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}
__device__ void meet() { asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory"); }
__device__ void meet_relaxed() { asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory"); }

struct Shape {
    unsigned blocks, size, threads, shared;  // A size of 0 launches without clusters.
    mutable cudaLaunchAttribute attribute;
    template <class Kernel>
    cudaLaunchConfig_t config(Kernel kernel) const {
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, WHOLE_SM);
        cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
        attribute.id = cudaLaunchAttributeClusterDimension, attribute.val.clusterDim = {size, 1, 1};
        return {blocks, threads, shared, 0, &attribute, size > 0};
    }
};

// Launches twice, fetches the results, and gives the second launch's microseconds.
template <class... Parameters, class... Arguments>
float run(void (*kernel)(unsigned *, Parameters...), Shape shape, Arguments... arguments) {
    static cudaEvent_t start, end;
    if (!start) cudaEventCreate(&start), cudaEventCreate(&end);
    const auto config = shape.config(kernel);
    for (int i = 0; i < 2; i++) cudaEventRecord(start), cudaLaunchKernelEx(&config, kernel, results, arguments...);
    cudaEventRecord(end), cudaMemcpy(host, results, 16384, cudaMemcpyDeviceToHost);
    if (auto error = cudaGetLastError()) printf("[%s] ", cudaGetErrorName(error));
    float milliseconds = 0;
    return cudaEventElapsedTime(&milliseconds, start, end), 1000 * milliseconds;
}

double mean(unsigned count, double per = ROUNDS) { return std::accumulate(host, host + count, 0.0) / count / per; }

__global__ void stay(unsigned *out, unsigned cycles) {
    const unsigned start = clock();
    if (threadIdx.x == 0 && blockIdx.x < 4096) out[blockIdx.x] = READ("smid");
    while (unsigned(clock()) - start < cycles) {}
}

void placement() {
    std::vector<unsigned> gpc(132);
    std::iota(gpc.begin(), gpc.end(), 0);
    for (unsigned shared : {WHOLE_SM, 100 << 10, 16 << 10}) {
        printf("clusters that fit, with %u bytes a block, by size from 1:", shared);
        for (unsigned size = 1; size <= 16; size++) {
            const Shape shape = {size * 64, size, 256, shared};
            const auto config = shape.config(stay);
            int count = -1;
            cudaOccupancyMaxActiveClusters(&count, stay, &config), printf(" %d", count);
            run(stay, shape, 3000u);
            for (unsigned block = 0; block < shape.blocks; block++) {
                const unsigned from = gpc[host[block] % 132], to = gpc[host[block / size * size] % 132];
                std::replace(gpc.begin(), gpc.end(), std::max(from, to), std::min(from, to));
            }
        }
        printf("\n");
    }
    for (unsigned first = 0; first < 132; first++) {
        if (gpc[first] != first) continue;
        printf("a GPC of %d SMs:", int(std::count(gpc.begin(), gpc.end(), first)));
        for (unsigned sm = 0; sm < 132; sm++) gpc[sm] == first && printf(" %u", sm);
        printf("\n");
    }
    for (unsigned shared : {WHOLE_SM, 16 << 10})
        for (unsigned size : {0, 1, 2, 4, 8, 16})
            for (unsigned blocks : {32, 112, 256, 1056}) {
                if (shared == WHOLE_SM && blocks > 256) continue;
                printf("SMs of %u blocks of %u bytes in clusters of %u", blocks, shared, size);
                printf(" (%.1f us):", run(stay, {blocks, size, 256, shared}, 40000u));
                for (unsigned block = 0; block < blocks; block++) printf(" %u", host[block]);
                printf("\n");
            }
    for (unsigned size : {0, 1, 2, 4, 8}) {
        printf("empty blocks in clusters of %u, microseconds for 8, 256 and 65,536, and for 2,048 of a whole SM:", size);
        for (Shape shape : {Shape{8, size, 32, 0}, {256, size, 32, 0}, {MOST_BLOCKS, size, 32, 0}, {2048, size, 32, WHOLE_SM}}) {
            float least = 1e9;
            for (int i = 0; i < 5; i++) least = std::min(least, run(stay, shape, 0u));
            printf(" %.2f", least);
        }
        printf("\n");
    }
}

__global__ void addresses(unsigned *out) {
    void *there;
    asm("mapa.u64 %0, %1, 2;" : "=l"(there) : "l"(scratch));
    const size_t here = size_t(scratch);
    const unsigned words[] = {own(), in_block(own(), 2), unsigned(here >> 32), unsigned(here), unsigned(size_t(there) >> 32), unsigned(size_t(there))};
    for (int i = 0; i < 6; i++) out[6 * blockIdx.x + i] = words[i];
}

enum Kind { LOAD, WIDE_LOAD, STORE, WIDE_STORE, ATOMIC, REDUCTION };
const char *const KINDS[] = {"load", "16-byte load", "store", "16-byte store", "atomic", "reduction"};

template <Kind KIND>
__device__ unsigned touch(unsigned at) {
    unsigned v[4] = {};
    if (KIND == LOAD) asm volatile("ld.volatile.shared::cluster.u32 %0, [%1];" : "=r"(v[0]) : "r"(at));
    if (KIND == WIDE_LOAD)
        asm volatile("ld.volatile.shared::cluster.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]) : "r"(at));
    if (KIND == STORE) asm volatile("st.volatile.shared::cluster.u32 [%0], 0;" ::"r"(at));
    if (KIND == WIDE_STORE) asm volatile("st.volatile.shared::cluster.v4.u32 [%0], {0, 0, 0, 0};" ::"r"(at));
    if (KIND == ATOMIC) asm volatile("atom.shared::cluster.add.u32 %0, [%1], %2;" : "=r"(v[0]) : "r"(at), "r"(at >> 31));
    if (KIND == REDUCTION) asm volatile("red.shared::cluster.add.u32 [%0], %1;" ::"r"(at), "r"(at >> 31));
    return v[0] | v[1] | v[2] | v[3];
}

struct Pattern {
    unsigned distance;  // from a block's rank to the rank that it reaches
    unsigned stride;    // bytes between lanes
    unsigned senders;   // the ranks that take part
    unsigned scatter;   // 1 if each lane reaches another rank
};

// A round is IN_FLIGHT accesses, whose results the next round's addresses depend on.
template <Kind KIND, int IN_FLIGHT>
__global__ void reach(unsigned *out, Pattern pattern) {
    for (unsigned i = threadIdx.x; i < 4096; i += blockDim.x) scratch[i] = 0;
    const unsigned rank = READ("cluster_ctarank"), lane = threadIdx.x % 32;
    unsigned at = in_block(own() + lane * pattern.stride, (rank + pattern.distance + lane * pattern.scatter) % READ("cluster_nctarank"));
    meet();
    const unsigned start = clock();
#pragma unroll 1
    for (int round = 0; round < (rank < pattern.senders ? ROUNDS : 0); round++) {
        unsigned zero = 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) zero |= touch<KIND>(at + 512 * i);
        at += zero;
    }
    __syncthreads();
    if (threadIdx.x == 0 && at) out[blockIdx.x] = unsigned(clock()) - start;
    meet();
}

template <Kind KIND>
void network() {
    const unsigned width = KIND == WIDE_LOAD || KIND == WIDE_STORE ? 16 : 4;
    printf("%s, cycles for one warp, by distance in rank from 0:", KINDS[KIND]);
    for (unsigned distance = 0; distance < 8; distance++)
        run(reach<KIND, 1>, {8, 8, 32, WHOLE_SM}, Pattern{distance, width, 1, 0}), printf(" %.1f", mean(1));
    for (unsigned stride : {0u, 32u, 128u, 144u})
        run(reach<KIND, 1>, {8, 8, 32, WHOLE_SM}, Pattern{2, stride, 1, 0}), printf("; lanes %u apart %.1f", stride, mean(1));
    run(reach<KIND, 1>, {8, 8, 32, WHOLE_SM}, Pattern{2, width, 1, 1}), printf("; to all ranks %.1f\n", mean(1));
    for (Pattern pattern : {Pattern{0, width, 8, 0}, {1, width, 8, 0}, {1, 0, 8, 0}, {1, 2 * width, 8, 0}, {1, 32, 8, 0},
                            {1, 128, 8, 0}, {1, 128 + width, 8, 0}, {1, width, 8, 1}, {1, 128 + width, 8, 1}}) {
        printf("  cycles an instruction at distance %u, lanes %3u apart, scatter %u:", pattern.distance, pattern.stride, pattern.scatter);
        for (unsigned size : {2, 4, 8}) {
            Pattern alone = pattern;
            alone.senders = 1;
            run(reach<KIND, 8>, {size, size, 1024, WHOLE_SM}, alone), printf("  size %u: one SM %.2f", size, mean(1, ROUNDS * 256));
            for (unsigned blocks : {size, 112u})
                run(reach<KIND, 8>, {blocks, size, 1024, WHOLE_SM}, pattern), printf(", %u %.2f", blocks, mean(blocks, ROUNDS * 256));
        }
        printf("\n");
    }
}

enum Meeting { RELAXED, RELEASE, AFTER_GLOBAL_STORE, AFTER_REMOTE_STORE, FENCE_ALONE, FENCE_AFTER_REMOTE_STORE, ARRIVE_LONG_BEFORE };
const char *const MEETINGS[] = {"relaxed barrier", "barrier", "global store and barrier", "remote store and barrier",
                                "fence alone", "remote store and fence", "relaxed arrival, 1,000 cycles, and wait"};

template <Meeting MEETING>
__global__ void barriers(unsigned *out) {
    const unsigned there = in_block(own() + 4 * threadIdx.x, (READ("cluster_ctarank") + 1) % READ("cluster_nctarank"));
    meet();
    const unsigned start = clock();
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        if (MEETING == AFTER_GLOBAL_STORE) out[4096 + blockIdx.x * blockDim.x + threadIdx.x] = round;
        if (MEETING == AFTER_REMOTE_STORE || MEETING == FENCE_AFTER_REMOTE_STORE) touch<STORE>(there);
        if (MEETING == RELAXED) {
            meet_relaxed();
        } else if (MEETING == FENCE_ALONE || MEETING == FENCE_AFTER_REMOTE_STORE) {
            asm volatile("fence.acq_rel.cluster;" ::: "memory");
        } else if (MEETING == ARRIVE_LONG_BEFORE) {
            const unsigned arrived = clock();
            asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
            while (unsigned(clock()) - arrived < 1000) {}
            asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
        } else {
            meet();
        }
    }
    if (threadIdx.x == 0) out[blockIdx.x] = unsigned(clock()) - start;
    meet();
}

template <Meeting MEETING>
void barrier() {
    for (unsigned size : {0, 1, 2, 4, 8}) {
        printf("%s in clusters of %u, cycles:", MEETINGS[MEETING], size);
        for (unsigned blocks : {std::max(size, 1u), 112u, 224u}) {
            printf("  %u blocks of 1, 8 and 32 warps:", blocks);
            for (unsigned threads : {32, 256, 1024})
                run(barriers<MEETING>, {blocks, size, threads, blocks > 112 ? 100u << 10 : WHOLE_SM}), printf(" %.0f", mean(blocks));
        }
        printf("\n");
    }
}

__global__ void election(unsigned *out, unsigned mask) {
    const unsigned start = clock();
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
        asm volatile("{ .reg .pred p; .reg .b32 leader; elect.sync leader|p, 0xffffffff; @p add.u32 %0, %0, leader; }" : "+r"(mask));
    out[0] = unsigned(clock()) - start, out[1] = mask;
    if (threadIdx.x >= 5 && threadIdx.x < 20) asm volatile("{ .reg .pred p; elect.sync %0|p, 0xfffe0; }" : "=r"(out[2]));
}

__global__ void __launch_bounds__(384, 1) resize(unsigned *out) {
    const unsigned start = clock();
#pragma unroll 1
    for (int round = 0; round < ROUNDS; round++) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        asm volatile("bar.sync %0, 128;" ::"r"(threadIdx.x / 128));
        asm volatile("setmaxnreg.inc.sync.aligned.u32 168;");
        asm volatile("bar.sync %0, 128;" ::"r"(threadIdx.x / 128));
    }
    out[0] = unsigned(clock()) - start;
}

// Two blocks take turns to complete a phase of each other's mbarrier.
template <bool WITH_DATA>
__global__ void ping_pong(unsigned *out) {
    const unsigned rank = READ("cluster_ctarank"), there = in_block(own(), 1 - rank);
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(own()) : "memory");
    meet();
    const unsigned start = clock();
#pragma unroll 1
    for (unsigned turn = 0; turn < 2 * ROUNDS; turn++) {
        if (turn % 2 != rank) {
            if (WITH_DATA) asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 4;" ::"r"(own()) : "memory");
            for (unsigned done = 0, tries = 0; !done && tries < 4; tries++)
                asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2, 100000; selp.u32 %0, 1, 0, p; }"
                             : "=r"(done) : "r"(own()), "r"(turn / 2 % 2) : "memory");
        } else if (WITH_DATA) {
            asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0 + 16], %1, [%0];" ::"r"(there), "r"(turn) : "memory");
        } else {
            asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(there) : "memory");
        }
    }
    out[blockIdx.x] = unsigned(clock()) - start;
    meet();
}

int main() {
    setvbuf(stdout, nullptr, _IOLBF, 1 << 16);
    cudaMalloc(&results, 4 << 20), cudaMallocHost(&host, 16384);
    placement();
    run(addresses, {8, 4, 1, 1024});
    for (unsigned *w = host; w < host + 48; w += 6)
        printf("shared %08x, in rank 2 %08x; generic %x%08x, in rank 2 %x%08x\n", w[0], w[1], w[2], w[3], w[4], w[5]);
    barrier<RELAXED>(), barrier<RELEASE>(), barrier<AFTER_GLOBAL_STORE>(), barrier<AFTER_REMOTE_STORE>();
    barrier<FENCE_ALONE>(), barrier<FENCE_AFTER_REMOTE_STORE>(), barrier<ARRIVE_LONG_BEFORE>();
    network<LOAD>(), network<WIDE_LOAD>(), network<STORE>(), network<WIDE_STORE>(), network<ATOMIC>(), network<REDUCTION>();
    run(election, {1, 0, 32, 0}, 0u), printf("elect: %.1f cycles; of lanes 5 to 19 it chooses %u\n", mean(1), host[2]);
    run(ping_pong<false>, {2, 2, 1, WHOLE_SM}), printf("remote arrival: %.1f cycles one way\n", mean(1, 2 * ROUNDS));
    run(ping_pong<true>, {2, 2, 1, WHOLE_SM}), printf("st.async: %.1f cycles one way\n", mean(1, 2 * ROUNDS));
    run(resize, {1, 0, 384, 0}), printf("setmaxnreg and a barrier: %.1f cycles\n", mean(1, 2 * ROUNDS));
}
