// Ways to synchronise, each beside the same with something missing. A kernel's name starts with the worst that
// `--check races` should say of it: `clean`, `warning` or `race`. All run as 6 blocks of 64 threads on zeros.
#include <cuda/atomic>
#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)
#define WORDS (out + 512)

template <bool SYNC> __device__ void neighbours(int *out) {
    __shared__ int tile[64];
    tile[T] = T;
    if (SYNC) __syncwarp();
    out[I] = tile[T ^ 1];
}
KERNEL clean_warp_barrier(int *out) { neighbours<true>(out); }
KERNEL race_between_lanes(int *out) { neighbours<false>(out); }

template <int DISTANCE> __device__ void half_warps(int *out) {
    __shared__ int tile[64];
    tile[T] = T;
    __syncwarp(T & 16 ? 0xffff0000 : 0xffff);
    out[I] = tile[T ^ DISTANCE];
}
KERNEL clean_within_a_mask(int *out) { half_warps<8>(out); }
KERNEL race_across_masks(int *out) { half_warps<16>(out); }
KERNEL race_across_warps_despite_a_warp_barrier(int *out) { half_warps<32>(out); }

KERNEL clean_warp_barrier_from_both_sides_of_a_branch(int *out) {
    __shared__ int tile[64];
    if (T & 1) {
        for (int k = 0; k <= WORDS[0]; k++) tile[T] = k;
        __syncwarp();
        out[I] = tile[T ^ 1];
    } else {
        tile[T] = 7;
        __syncwarp();
        out[I] = 3 * tile[T ^ 1] + 1;
    }
}

KERNEL warning_shuffle_for_a_barrier(int *out) {
    __shared__ int tile[64];
    tile[T] = T;
    // A shuffle that did not depend on the store would be moved above it, by both compilers.
    const int other = __shfl_xor_sync(~0u, ((volatile int *)tile)[T], 1);
    out[I] = tile[other];
}

KERNEL race_of_a_write_with_earlier_reads(int *out) {
    __shared__ int value;
    if (T == 63) value = WORDS[0];
    __syncthreads();
    out[I] = ((volatile int *)out)[600] + value;
    if (T == 63) value = WORDS[1];
    __syncthreads();
    out[I] += value;
}

template <int THREADS> __device__ void named(int *out) {
    __shared__ int tile[64];
    tile[T] = T;
    asm volatile("bar.sync %0, %1;" ::"r"(THREADS == 64 ? 1 : 1 + T / 32), "n"(THREADS) : "memory");
    out[I] = tile[T ^ 32];
}
KERNEL clean_named_barrier(int *out) { named<64>(out); }
KERNEL race_with_a_barrier_for_each_warp(int *out) { named<32>(out); }

template <bool BACKWARDS> __device__ void arrive(int *out) {
    __shared__ int tile[64];
    tile[T] = T;
    if (T < 32) asm volatile("bar.arrive 1, 64;" ::: "memory");
    else asm volatile("bar.sync 1, 64;" ::: "memory");
    if ((T < 32) == BACKWARDS) out[I] = tile[T ^ 32];
}
KERNEL clean_producer_arrives(int *out) { arrive<false>(out); }
KERNEL race_as_arriving_learns_nothing(int *out) { arrive<true>(out); }

KERNEL clean_bytes_of_one_word(int *out) {
    ((char *)out)[I] = T;
    ((short *)WORDS)[I] = T;
}
KERNEL race_of_a_byte_with_its_word(int *out) {
    ((char *)out)[I] = T;
    WORDS[I] = out[I / 4];
}
KERNEL race_of_a_vector_with_its_last_word(int *out) {
    if (I == 0) *(int4 *)out = make_int4(1, 2, 3, 4);
    if (I == 383) WORDS[0] = out[3];
}
KERNEL race_of_the_first_block_with_the_last(int *out) {
    if (T == 0) out[blockIdx.x] = 1 + out[blockIdx.x == 5 ? 0 : 100];
}
KERNEL race_of_lanes_in_one_store(int *out) { out[I / 2] = T; }
KERNEL warning_same_value(int *out) { out[0] = 1; }
KERNEL race_of_increments(int *out) { out[0] += 1; }

KERNEL clean_atomics(int *out) {
    __shared__ float sum;
    if (T == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, 1.f);
    atomicAdd(out + T % 3, 1);
    __syncthreads();
    WORDS[I] = sum;
}
KERNEL race_of_atomics_of_block_scope(int *out) { atomicAdd_block(out, 1); }
KERNEL race_of_a_load_with_atomics(int *out) {
    atomicAdd(out, 1);
    if (I == 383) WORDS[0] = out[0];
}

enum Fence { NONE, BLOCK, GPU };
template <Fence FENCE> __device__ void fence() {
    if (FENCE == BLOCK) __threadfence_block();
    if (FENCE == GPU) __threadfence();
}

template <Fence RELEASE, Fence ACQUIRE> __device__ void last_block(int *out) {
    __shared__ bool is_last;
    out[I] = I;
    fence<RELEASE>();
    __syncthreads();
    if (T == 0) is_last = atomicAdd(WORDS, 1) == gridDim.x - 1;
    __syncthreads();
    if (!is_last) return;
    fence<ACQUIRE>();
    int sum = 0;
    for (unsigned block = 0; block < gridDim.x; block++) sum += out[64 * block + 63 - T];
    WORDS[1 + T] = sum;
}
KERNEL clean_last_block(int *out) { last_block<GPU, GPU>(out); }
KERNEL race_without_a_release(int *out) { last_block<NONE, GPU>(out); }
KERNEL race_without_an_acquire(int *out) { last_block<GPU, NONE>(out); }
KERNEL race_with_fences_of_block_scope(int *out) { last_block<BLOCK, BLOCK>(out); }

// The compiler lets one lane make the whole warp's atomic.
KERNEL clean_last_thread(int *out) {
    out[I] = I;
    __threadfence();
    if (atomicAdd(WORDS, 1) != 383) return;
    __threadfence();
    for (int i = 0; i < 384; i++) WORDS[1] += out[i];
}

template <Fence FENCE> __device__ void locked(int *lock, int *sum) {
    if (T % 16) return;
    while (atomicCAS(lock, 0, 1) != 0) {}
    fence<FENCE>();
    *sum += I;
    fence<FENCE>();
    atomicExch(lock, 0);
}
KERNEL clean_lock(int *out) { locked<GPU>(out, WORDS); }
KERNEL clean_lock_for_each_block(int *out) { locked<BLOCK>(out + blockIdx.x, WORDS + blockIdx.x); }
KERNEL race_in_a_lock_without_fences(int *out) { locked<NONE>(out, WORDS); }
KERNEL race_under_different_locks(int *out) { locked<GPU>(out + blockIdx.x, WORDS); }

template <cuda::thread_scope SCOPE, cuda::memory_order STORE, cuda::memory_order LOAD> __device__ void chain(int *out) {
    if (T == 0) {
        cuda::atomic_ref<int, SCOPE> turn(WORDS[0]);
        while (turn.load(LOAD) != blockIdx.x) {}
    }
    __syncthreads();
    out[(T + blockIdx.x) % 64] += 1;
    __syncthreads();
    if (T == 0) cuda::atomic_ref<int, SCOPE>(WORDS[0]).store(blockIdx.x + 1, STORE);
}
using cuda::memory_order_acquire, cuda::memory_order_relaxed, cuda::memory_order_release;
KERNEL clean_release_and_acquire(int *out) {
    chain<cuda::thread_scope_system, memory_order_release, memory_order_acquire>(out);
}
KERNEL race_with_a_relaxed_flag(int *out) {
    chain<cuda::thread_scope_device, memory_order_release, memory_order_relaxed>(out);
}

KERNEL clean_acquire_within_a_block(int *out) {
    __shared__ int flag, data;
    if (T == 0) flag = 0;
    __syncthreads();
    cuda::atomic_ref<int, cuda::thread_scope_block> ready(flag);
    if (T == 32) data = I, ready.store(1, memory_order_release);
    if (T != 0) return;
    while (!ready.load(memory_order_acquire)) {}
    out[I] = data;
}

template <Fence FENCE> __device__ void volatile_flag(int *out) {
    volatile int *flag = WORDS;
    if (I == 0) out[0] = 5, fence<FENCE>(), *flag = 1;
    if (I != 383) return;
    while (!*flag) {}
    fence<FENCE>();
    out[1] = out[0];
}
KERNEL warning_volatile_flag(int *out) { volatile_flag<GPU>(out); }
KERNEL race_behind_a_volatile_flag(int *out) { volatile_flag<NONE>(out); }

KERNEL race_of_a_write_after_the_release(int *out) {
    if (I == 0) __threadfence(), out[0] = 5, atomicExch(WORDS, 1);
    if (I != 383) return;
    while (!atomicAdd(WORDS, 0)) {}
    __threadfence();
    out[1] = out[0];
}

KERNEL clean_heap_reused(int *out) {
    if (T > 1) return;
    volatile int *mine = (int *)malloc(4);
    *mine = I;
    out[I] = *mine;
    free((void *)mine);
}
