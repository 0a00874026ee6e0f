// Copies, mbarriers and clusters, each beside the same with something missing. A kernel's name starts with the worst
// that `--check races` should say of it. All run as 4 blocks of 64 threads on zeros.
//
//     nvcc -arch=sm_90 -ptx asynchrony.cu
#define KERNEL extern "C" __global__ void
#define PAIRS __cluster_dims__(2, 1, 1)
#define T threadIdx.x
#define OWN (out + 512 + 64 * blockIdx.x)
#define DO(text, ...) ({ asm volatile(text ::__VA_ARGS__ : "memory"); })
#define BOTH(name, clean, race, ...)                                 \
    KERNEL __VA_ARGS__ clean_##clean(int *out) { name<true>(out); } \
    KERNEL __VA_ARGS__ race_##race(int *out) { name<false>(out); }

__shared__ __align__(16) int tile[64], other[64];
__shared__ unsigned long long barriers[2];

static __device__ unsigned at(const void *pointer) { return __cvta_generic_to_shared(pointer); }
template <class Type> __device__ Type *in_peer(Type *own) { return (Type *)__cluster_map_shared_rank(own, 1 - blockIdx.x % 2); }
static __device__ void meet() { DO("barrier.cluster.arrive; barrier.cluster.wait;"); }
static __device__ void prepare(int count) {
    if (T < 2) DO("mbarrier.init.shared.b64 [%0], %1;", "r"(at(barriers + T)), "r"(count));
    meet();
}
static __device__ void wait(int barrier) {
    DO("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }", "r"(at(barriers + barrier)));
}
static __device__ void copy(int *to, int *from) { DO("cp.async.ca.shared.global [%0], [%1], 4;", "r"(at(to + T)), "l"(from + T)); }
static __device__ void expect(int barrier) { DO("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 256;", "r"(at(barriers + barrier))); }
static __device__ void bulk_load(int *to, int *from, int barrier) {
    expect(barrier);
    DO("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];", "r"(at(to)), "l"(from), "r"(at(barriers + barrier)));
}

template <bool RIGHT> __device__ void groups(int *out) {
    copy(tile, out), DO("cp.async.commit_group;"), copy(other, out), DO("cp.async.commit_group;");
    DO("cp.async.wait_group 1;");
    OWN[T] = RIGHT ? tile[T] : other[T];
    DO("cp.async.wait_group 0;");
}
BOTH(groups, read_of_the_older_group, with_the_newer_group)

template <bool RIGHT> __device__ void handed_on(int *out) {
    copy(tile, out);
    if (!RIGHT) __syncthreads();
    DO("cp.async.wait_all;");
    if (RIGHT) __syncthreads();
    OWN[T] = tile[63 - T];
}
BOTH(handed_on, wait_and_then_barrier, of_a_barrier_before_the_wait)

template <bool RIGHT> __device__ void told(int *out) {
    prepare(64);
    copy(tile, out);
    RIGHT ? DO("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];", "r"(at(barriers))) : DO("mbarrier.arrive.shared.b64 _, [%0];", "r"(at(barriers)));
    wait(0);
    OWN[T] = tile[63 - T];
}
BOTH(told, arrival_after_copies, of_an_arrival_that_ignores_copies)

template <bool RIGHT> __device__ void two_loads(int *out) {
    prepare(1);
    if (T == 0) bulk_load(tile, out, 0), bulk_load(other, out, 1);
    wait(RIGHT ? 0 : 1);
    OWN[T] = tile[T];
    wait(0), wait(1);
}
BOTH(two_loads, bulk_load, of_a_wait_at_the_other_mbarrier)

template <bool RIGHT> __device__ void refill(int *out) {
    prepare(1);
    if (T == 0) bulk_load(tile, out, 0);
    wait(0);
    OWN[T] = tile[T];
    if (RIGHT) __syncthreads();
    if (T == 0) bulk_load(tile, out + 64, 1);
    wait(1);
}
BOTH(refill, refill, of_a_refill_with_its_readers)

template <bool RIGHT> __device__ void bulk_store(int *out) {
    tile[T] = T;
    DO("fence.proxy.async.shared::cta;"), __syncthreads();
    if (T == 0) DO("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;", "l"(OWN), "r"(at(tile)));
    if (T == 0 && RIGHT) DO("cp.async.bulk.wait_group.read 0;");
    __syncthreads();
    tile[T] = 0;
    DO("cp.async.bulk.wait_group 0;");
}
BOTH(bulk_store, bulk_store, of_a_reuse_with_a_bulk_store)

template <bool RIGHT> __device__ void arrival(int *out) {
    prepare(32);
    if (T < 32 && RIGHT) tile[T] = T;
    if (T < 32) DO("mbarrier.arrive.shared.b64 _, [%0];", "r"(at(barriers)));
    if (T < 32 && !RIGHT) tile[T] = T;
    if (T >= 32) wait(0), OWN[T] = tile[T - 32];
}
BOTH(arrival, store_before_an_arrival, of_a_store_after_the_arrival)

template <bool RIGHT> __device__ void exchange(int *out) {
    tile[T] = T;
    RIGHT ? meet() : DO("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    OWN[T] = in_peer(tile)[T];
    meet();
}
BOTH(exchange, cluster_barrier, of_a_relaxed_cluster_barrier, PAIRS)

template <bool RIGHT> __device__ void halves(int *out) {
    meet();
    if (RIGHT) in_peer(tile)[T] = T;
    DO("barrier.cluster.arrive;");
    if (!RIGHT) in_peer(tile)[T] = T;
    DO("barrier.cluster.wait;");
    OWN[T] = tile[T];
    meet();
}
BOTH(halves, remote_store, of_a_store_between_the_halves, PAIRS)

template <bool RIGHT> __device__ void counts(int *out) {
    tile[T] = 0;
    meet();
    atomicAdd(in_peer(tile) + T, 1);
    RIGHT ? atomicAdd(tile + T, 1) : tile[T]++;
    meet();
    OWN[T] = tile[T];
}
BOTH(counts, atomics_from_both_blocks, of_an_increment_with_a_remote_atomic, PAIRS)

template <bool RIGHT> __device__ void global(int *out) {
    OWN[T] = T;
    meet();
    out[64 * blockIdx.x + T] = out[512 + 64 * (blockIdx.x ^ (RIGHT ? 1 : 2)) + T];
}
BOTH(global, global_memory_within_a_cluster, with_another_cluster, PAIRS)

template <bool RIGHT> __device__ void sent(int *out) {
    prepare(1);
    DO("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];", "r"(at(in_peer(tile + T))), "r"(T), "r"(at(in_peer(barriers))));
    if (T == 0) expect(0);
    RIGHT ? wait(0) : meet();
    OWN[T] = tile[63 - T];
    wait(0), meet();
}
BOTH(sent, asynchronous_store, of_a_cluster_barrier_in_place_of_the_mbarrier, PAIRS)

template <bool RIGHT> __device__ void flag(int *out) {
    other[T] = 0;
    meet();
    in_peer(tile)[T] = T;
    if (RIGHT) DO("fence.acq_rel.cluster;");
    atomicExch(in_peer(other) + T, 1);
    while (!atomicOr(other + T, 0)) {}
    DO("fence.acq_rel.cluster;");
    OWN[T] = tile[T];
    meet();
}
BOTH(flag, flag_in_another_block, of_a_remote_flag_without_a_fence, PAIRS)
