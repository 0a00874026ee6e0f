// nvcc: -arch=sm_90a -lineinfo
// C = A B with Hopper's asynchronous units. A block of three warpgroups makes 128 x 128 of C. One thread of the first,
// the producer, has the tensor memory accelerator fill a ring of stages. The others, the consumers, give the stages to
// the tensor cores. Each stage has two mbarriers, which say when it is full and when it is empty again.
#include "half_product.cuh"

constexpr unsigned STAGES = 4, CONSUMER_WARPS = 8;
// A copy moves a box of 64 x 64 halves. A stage has two of A, one above the other, and two of B, side by side.
constexpr unsigned BOX = 64, BOX_BYTES = BOX * BOX * sizeof(half), STAGE_BYTES = 4 * BOX_BYTES;

struct alignas(64) TensorMap {
    char opaque[128];
};

static __device__ bool is_elected() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

static __device__ void wait_for_phase(unsigned barrier, unsigned parity) {
    unsigned done;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(barrier), "r"(parity) : "memory");
    } while (!done);
}

// Arrives at a barrier in every block of the cluster.
template <int BLOCKS>
__device__ void arrive_everywhere(unsigned barrier) {
    if (BLOCKS == 1) {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
    } else {
        for (int rank = 0; rank < BLOCKS; rank++)
            asm volatile("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; "
                         "mbarrier.arrive.shared::cluster.b64 _, [there]; }" ::"r"(barrier), "r"(rank) : "memory");
    }
}

static __device__ void load_box(unsigned to, const TensorMap &map, int column, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

// The box, and the news of it, go to the same addresses in both blocks.
static __device__ void load_box_for_both(unsigned to, const TensorMap &map, int column, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
                 "[%0], [%1, {%2, %3}], [%4], %5;"
                 ::"r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"((unsigned short)0b11) : "memory");
}

// A matrix in boxes with the 128-byte swizzle: groups of eight rows are 1,024 bytes apart, and boxes BOX_BYTES.
static __device__ unsigned long long descriptor(unsigned address) {
    return (address & 0x3ffff) >> 4 | (BOX_BYTES >> 4) << 16 | (1024ull >> 4) << 32 | 1ull << 62;
}

#define FOUR(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)

// The last modifier says that B's rows run along n, and not along k.
static __device__ void multiply_64x128x16(float (&d)[64], unsigned a, unsigned b) {
    asm volatile(
        "{ .reg .pred accumulate; setp.eq.u32 accumulate, 0, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 "
        "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, "
        "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, "
        "%43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, "
        "%63}, "
        "%64, %65, accumulate, 1, 1, 0, 1; }"
        : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
        : "l"(descriptor(a)), "l"(descriptor(b)) : "memory");
}

// Shared addresses, by the step that uses them.
struct Ring {
    unsigned start;
    __device__ unsigned box(unsigned step, unsigned index) const { return start + step % STAGES * STAGE_BYTES + index * BOX_BYTES; }
    __device__ unsigned full(unsigned step) const { return start + STAGES * STAGE_BYTES + step % STAGES * 8; }
    __device__ unsigned empty(unsigned step) const { return full(step) + STAGES * 8; }
};

template <int BLOCKS>
__device__ void produce(Ring ring, const TensorMap &a, const TensorMap &b, unsigned steps) {
    const int top = blockIdx.y * 128, left = blockIdx.x * 128;
#pragma unroll 1
    for (unsigned step = 0; step < steps; step++) {
        if (step >= STAGES) wait_for_phase(ring.empty(step), (step / STAGES - 1) % 2);
        const unsigned full = ring.full(step);
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(full), "n"(STAGE_BYTES) : "memory");
        if (BLOCKS == 1) {
            for (int i = 0; i < 2; i++) load_box(ring.box(step, i), a, step * BOX, top + i * BOX, full);
        } else {
            const unsigned rank = blockIdx.x % BLOCKS;
            load_box_for_both(ring.box(step, rank), a, step * BOX, top + rank * BOX, full);
        }
        for (int i = 0; i < 2; i++) load_box(ring.box(step, 2 + i), b, left + i * BOX, step * BOX, full);
    }
}

// Consumer 0 makes the upper 64 rows, and consumer 1 the lower.
template <int BLOCKS>
__device__ void consume(Ring ring, unsigned consumer, float *c, unsigned n) {
    float sum[64] = {};
#pragma unroll 1
    for (unsigned step = 0; step < n / BOX; step++) {
        wait_for_phase(ring.full(step), step / STAGES % 2);
        __syncwarp();
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int k = 0; k < BOX; k += 16)
            multiply_64x128x16(sum, ring.box(step, consumer) + k * sizeof(half), ring.box(step, 2) + k * BOX * sizeof(half));
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");  // The last step's stage has been read.
        if (step > 0 && is_elected()) arrive_everywhere<BLOCKS>(ring.empty(step - 1));
    }
    __syncwarp();
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    for (float &value : sum) asm volatile("" : "+f"(value)::"memory");  // The compiler may not read them earlier.

    const unsigned lane = threadIdx.x % 32, row = 64 * consumer + threadIdx.x / 32 % 4 * 16 + lane / 4;
    c += (blockIdx.y * 128 + row) * n + blockIdx.x * 128 + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 32; i++) *(float2 *)&c[i % 2 * 8 * n + i / 2 * 8] = {sum[2 * i], sum[2 * i + 1]};
}

static __device__ void cluster_barrier() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

template <int BLOCKS>
__device__ void product(const TensorMap &a, const TensorMap &b, float *c, unsigned n) {
    extern __shared__ char storage[];
    const Ring ring = {(shared_address(storage) + 1023) & ~1023};  // The swizzle repeats every 1,024 bytes.
    // The shuffle tells the compiler that a warp's lanes agree.
    const unsigned warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < STAGES; stage++) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(ring.full(stage)) : "memory");
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(ring.empty(stage)), "n"(CONSUMER_WARPS * BLOCKS) : "memory");
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    BLOCKS == 1 ? __syncthreads() : cluster_barrier();

    // Each thread starts with 168 registers. The producer's warpgroup gives most of its own to the consumers.
    if (warp < 4) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
        if (warp == 0 && is_elected()) produce<BLOCKS>(ring, a, b, n / BOX);
    } else {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
        consume<BLOCKS>(ring, warp / 4 - 1, c, n);
    }
    if (BLOCKS > 1) cluster_barrier();  // No block may exit while the other can still arrive at its mbarriers.
}

extern "C" __global__ void __launch_bounds__(384, 1)
    matmul_wgmma(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, float *c, unsigned n) {
    product<1>(a, b, c, n);
}

// Two blocks side by side need the same rows of A, so each fetches half of them for both.
extern "C" __global__ void __launch_bounds__(384, 1) __cluster_dims__(2, 1, 1)
    matmul_multicast(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b, float *c, unsigned n) {
    product<2>(a, b, c, n);
}
