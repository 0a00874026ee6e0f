// Measures the `sm.copies` settings of a config: cp.async, mbarriers, and bulk and tensor copies.
//
//     nvcc -O2 -gencode arch=compute_90a,code=sm_90a copies.cu -o copies && ./copies
//
// Each line is in cycles, for data that L2 holds: the mean of the blocks' last rounds, and then of their first.
// With several warps it is the first one that is timed, since the card reads the clock without waiting at the barrier.
// There are several blocks, since the way to L2 differs from SM to SM.
// `warpsim exec copies.cu` prints the model's figures.
#include <cuda.h>

#include <cstdio>
#include <string>

using u64 = unsigned long long;
constexpr int ROUNDS = 8, MOST_BLOCKS = 132, SHARED = 160 << 10, ROW = 1024, ROWS = 8192;

struct Lab {
    unsigned tile, barrier, parity;
    size_t global;
    const CUtensorMap *map;
    int a, b;

    __device__ void expect(unsigned bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
    }
    static __device__ u64 arrive(unsigned at) {
        u64 state;
        asm volatile("mbarrier.arrive.shared::cta.b64 %0, [%1];" : "=l"(state) : "r"(at) : "memory");
        return state;
    }
    static __device__ unsigned attempt(unsigned at, unsigned parity) {
        unsigned done;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                     : "=r"(done) : "r"(at), "r"(parity) : "memory");
        return done;
    }
    static __device__ void wait(unsigned at, unsigned parity) {
        for (int tries = 0; !attempt(at, parity) && tries < 200; tries++) {}
    }
    __device__ void wait() const { wait(barrier, parity); }
};

#define EACH(count) _Pragma("unroll 4") for (int i = 0; i < (count); i++)
#define UNROLLED(count) _Pragma("unroll") for (int i = 0; i < (count); i++)
#define TEST(name) struct name { static __device__ void run(const Lab &l); }; __device__ void name::run(const Lab &l)
#define COPY(kind, size, to, from) asm volatile("cp.async." kind ".shared.global [%0], [%1], " #size ";" ::"r"(to), "l"(from) : "memory")
#define WAIT_ALL asm volatile("cp.async.wait_all;" ::: "memory")
#define COMMIT_AND_WAIT(how) asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group" how " 0;" ::: "memory")

TEST(Nothing) {}
TEST(Load) {
    unsigned word;
    asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(word) : "l"(l.global) : "memory");
    asm volatile("st.shared.u32 [%0], %1;" ::"r"(l.tile), "r"(word) : "memory");
}
// `a` copies a thread, with its elements `b` bytes apart in shared memory.
TEST(CopyCg) { EACH(l.a) COPY("cg", 16, l.tile + (threadIdx.x * l.b + i % 2 * 65536), l.global + 16 * (threadIdx.x + i * blockDim.x)); WAIT_ALL; }
TEST(CopyCa) { EACH(l.a) COPY("ca", 16, l.tile + (threadIdx.x * l.b + i % 2 * 65536), l.global + 16 * (threadIdx.x + i % 2 * blockDim.x)); WAIT_ALL; }
TEST(CopyWords) { EACH(l.a) COPY("ca", 4, l.tile + threadIdx.x * l.b, l.global + 4 * (threadIdx.x + i % 2 * blockDim.x)); WAIT_ALL; }
// Rows of `b` bytes, as the tiles of a matrix have.
TEST(CopyRows) {
    EACH(l.a) COPY("cg", 16, l.tile + threadIdx.x * 16, l.global + threadIdx.x * 16 / l.b * ROW + threadIdx.x * 16 % l.b + i * l.b % ROW);
    WAIT_ALL;
}
// A copy, and `b` shared loads that compete with it for the banks.
TEST(CopyBesideLoads) {
    EACH(l.a) {
        if (l.b > 0) COPY("cg", 16, l.tile + 65536 + threadIdx.x * 16, l.global + 16 * (threadIdx.x + i * blockDim.x));
        UNROLLED(4) asm volatile("{ .reg .b32 a, b, c, d; ld.volatile.shared.v4.b32 {a, b, c, d}, [%0]; }" ::"r"(l.tile + threadIdx.x * 16));
    }
    WAIT_ALL;
}
TEST(EmptyGroups) { UNROLLED(16) WAIT_ALL; }
TEST(CopyThenArrive) {
    COPY("cg", 16, l.tile, l.global);
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(l.barrier) : "memory");
    l.wait();
}
// The mbarriers from the third on expect a million arrivals. Lanes are `a` bytes apart.
TEST(ArriveChain) { unsigned at = l.barrier + 16; UNROLLED(16) at += unsigned(Lab::arrive(at) >> 32) & l.a; asm volatile("st.shared.u32 [%0], %0;" ::"r"(l.tile + at % 4) : "memory"); }
TEST(Arrives) { UNROLLED(32) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(l.barrier + 16 + threadIdx.x % 32 * l.a) : "memory"); l.wait(l.barrier + 16, 1); }
TEST(TestChain) { UNROLLED(16) Lab::wait(l.barrier + 16, 1); }
TEST(TimeLimit) { asm volatile("st.shared.u32 [%0], %1;" ::"r"(l.tile), "r"(Lab::attempt(l.barrier + 16, 0)) : "memory"); }
TEST(PingPong) {
    unsigned own = l.barrier + threadIdx.x / 32 * 8, other = l.barrier + 8 - threadIdx.x / 32 * 8;
    UNROLLED(16) {
        if (threadIdx.x >= 32) Lab::wait(own, i & 1);
        if (threadIdx.x % 32 == 0) Lab::arrive(other);
        if (threadIdx.x < 32) Lab::wait(own, i & 1);
    }
}
TEST(ProxyFences) { UNROLLED(16) asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
TEST(StoresAndProxyFences) { UNROLLED(16) asm volatile("st.shared.u32 [%0], %0; fence.proxy.async.shared::cta;" ::"r"(l.tile + 4 * threadIdx.x) : "memory"); }
TEST(GlobalProxyFences) { UNROLLED(16) asm volatile("fence.proxy.async.global;" ::: "memory"); }
// `a` copies of `b` bytes.
static __device__ void bulk_loads(const Lab &l) {
    l.expect(l.a * l.b);
    EACH(l.a) asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                           ::"r"(l.tile + i * l.b), "l"(l.global + i * l.b), "r"(l.b), "r"(l.barrier) : "memory");
}
static __device__ void bulk_stores(const Lab &l) {
    EACH(l.a) asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(l.global + i * l.b), "r"(l.tile + i * l.b), "r"(l.b) : "memory");
}
TEST(BulkLoad) { bulk_loads(l), l.wait(); }
TEST(BulkStoreIssue) { bulk_stores(l); }
TEST(BulkStoreRead) { bulk_stores(l); COMMIT_AND_WAIT(".read"); }
TEST(BulkStore) { bulk_stores(l); COMMIT_AND_WAIT(""); }
TEST(BulkAdd) {
    EACH(l.a) asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(l.global + i * l.b), "r"(l.tile), "r"(l.b) : "memory");
    COMMIT_AND_WAIT("");
}
// `a` boxes of `b` bytes.
TEST(TensorLoad) {
    l.expect(l.a * l.b);
    EACH(l.a) asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                           ::"r"(l.tile + i * l.b / 1024 * 1024), "l"(l.map), "r"(i % 4 * 128), "r"(blockIdx.x % 32 * 256), "r"(l.barrier) : "memory");
    l.wait();
}
TEST(TensorStore) {
    EACH(l.a) asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];"
                           ::"r"(l.tile), "l"(l.map), "r"(i % 4 * 128), "r"(blockIdx.x * 256) : "memory");
    COMMIT_AND_WAIT("");
}

template <class Test> __global__ void measure(const __grid_constant__ CUtensorMap map, char *data, int a, int b, long long *cycles) {
    extern __shared__ __align__(1024) char tile[];
    unsigned start = (unsigned)__cvta_generic_to_shared(tile);
    Lab l{start, start + SHARED - 1024, 0, __cvta_generic_to_global(data + blockIdx.x % 64 * 131072), &map, a, b};
    if (threadIdx.x == 0) EACH(34) asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(l.barrier + 8 * i), "r"(i < 2 ? 1 : 1000000) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#pragma unroll 1
    for (int i = 0; i < ROUNDS; i++) {
        __syncthreads();
        long long before = clock64();
        Test::run(l);
        __syncthreads();
        long long after = clock64();
        COMMIT_AND_WAIT("");
        if (threadIdx.x == 0) cycles[blockIdx.x * ROUNDS + i] = after - before;
        l.parity ^= 1;
    }
}

char *data;
long long *cycles;
CUtensorMap map;

template <class Test> void show(const std::string &name, int threads, int a, int b, int blocks = 8) {
    cudaFuncSetAttribute(measure<Test>, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED);
    cudaMemset(data, 0, blocks > 8 ? ROW * ROWS : 1 << 21);
    measure<Test><<<blocks, threads, SHARED>>>(map, data, a, b, cycles);
    long long host[MOST_BLOCKS][ROUNDS], sum = 0, first = 0;
    cudaError_t error = cudaMemcpy(host, cycles, sizeof host, cudaMemcpyDeviceToHost);
    for (int block = 0; block < blocks; block++) {
        first += host[block][0];
        for (int round = 4; round < ROUNDS; round++) sum += host[block][round];
    }
    printf("%-24s blocks %3d threads %4d a %4d b %6d: %7lld %7lld %s\n", name.c_str(), blocks, threads, a, b,
           sum / (ROUNDS - 4) / blocks, first / blocks, error ? cudaGetErrorName(error) : "");
    fflush(stdout);
}
#define SHOW(Test, ...) show<Test>(#Test, __VA_ARGS__)

int main() {
    cudaMalloc(&data, ROW * ROWS), cudaMalloc(&cycles, 8 * ROUNDS * MOST_BLOCKS);
    SHOW(Nothing, 1, 0, 0), SHOW(Nothing, 512, 0, 0), SHOW(Load, 1, 0, 0), SHOW(EmptyGroups, 32, 0, 0);
    for (int threads : {1, 32}) SHOW(CopyCg, threads, 1, 16), SHOW(CopyCa, threads, 1, 16);
    for (int threads : {32, 128, 512}) for (int a : {8, 16}) SHOW(CopyCg, threads, a, 16), SHOW(CopyCa, threads, a, 16);
    SHOW(CopyCg, 32, 128, 16), SHOW(CopyWords, 512, 16, 4), SHOW(CopyWords, 512, 32, 4);
    for (int b : {32, 64, 128}) SHOW(CopyCg, 512, 16, b), SHOW(CopyCa, 512, 16, b), SHOW(CopyRows, 256, 32, b);
    for (int b : {0, 1}) SHOW(CopyBesideLoads, 512, 16, b);
    SHOW(CopyCg, 512, 16, 16, MOST_BLOCKS), SHOW(CopyThenArrive, 1, 0, 0);
    SHOW(ArriveChain, 1, 0, 0), SHOW(Arrives, 1, 0, 0), SHOW(TimeLimit, 1, 0, 0), SHOW(PingPong, 64, 0, 0);
    for (int threads : {32, 512}) {
        SHOW(Arrives, threads, 0, 0), SHOW(Arrives, threads, 8, 0), SHOW(TestChain, threads, 0, 0);
        SHOW(ProxyFences, threads, 0, 0), SHOW(StoresAndProxyFences, threads, 0, 0), SHOW(GlobalProxyFences, threads, 0, 0);
    }
    for (int b : {16, 128, 1024, 4096, 16384, 65536}) {
        SHOW(BulkLoad, 1, 1, b), SHOW(BulkStoreIssue, 1, 1, b), SHOW(BulkStoreRead, 1, 1, b), SHOW(BulkStore, 1, 1, b), SHOW(BulkAdd, 1, 1, b);
    }
    for (int b : {16, 512, 2048}) for (int a : {8, 64}) SHOW(BulkLoad, 1, a, b), SHOW(BulkStoreIssue, 1, a, b), SHOW(BulkStore, 1, a, b);
    SHOW(BulkLoad, 1, 8, 16384), SHOW(BulkLoad, 1, 8, 16384, MOST_BLOCKS);
    void *encode = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault, nullptr);
    for (unsigned width : {16, 32, 64, 128, 256}) for (unsigned rows : {1, 64}) {
        cuuint64_t sizes[] = {ROW / 2, ROWS}, strides[] = {ROW};
        cuuint32_t box[] = {width / 2, rows}, steps[] = {1, 1};
        ((decltype(&cuTensorMapEncodeTiled))encode)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, data, sizes, strides, box, steps,
            CU_TENSOR_MAP_INTERLEAVE_NONE, width == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_NONE,
            CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
        std::string shape = " " + std::to_string(rows) + "x" + std::to_string(width);
        for (int a : {1, rows == 1 ? 64 : 8}) {
            show<TensorLoad>("TensorLoad" + shape, 1, a, rows * width);
            show<TensorStore>("TensorStore" + shape, 1, a, rows * width);
        }
        if (width == 128 && rows == 64) show<TensorLoad>("TensorLoad" + shape, 1, 16, rows * width, MOST_BLOCKS);
    }
}
