// Kernels that never end, and slow ones that look as if they did not. A kernel's name starts with `hang` or `ends`.
// All run as 3 blocks of 64 threads on zeros.
#define KERNEL(name) extern "C" __global__ void name(volatile int *flags, int *out)
#define T threadIdx.x

KERNEL(hang_on_a_flag) { while (!flags[3]) {} }

KERNEL(hang_while_the_block_waits) {
    if (T == 0) while (!flags[blockIdx.x]) {}
    __syncthreads();
    out[T] = 1;
}

KERNEL(hang_counting_spins_and_backing_off) {
    unsigned spins = 0, pause = 8;
    while (!flags[0]) {
        __nanosleep(pause);
        pause = min(2 * pause, 256u);
        spins++;
    }
    out[T] = spins;
}

KERNEL(hang_on_a_lock_never_released) { while (atomicCAS(out, 0, 1) != 0) {} }

KERNEL(hang_on_shared_memory) {
    __shared__ volatile int flag;
    if (T == 0) flag = 0;
    __syncthreads();
    if (T >= 32) while (!flag) {}
}

KERNEL(hang_with_a_barrier_in_the_loop) { while (!__syncthreads_or(T == 0 && flags[0])) {} }

KERNEL(hang_polling_many_flags) {
    for (int set = 0; !set;) {
#pragma unroll 1
        for (int k = 0; k < 5; k++) set |= flags[k];
    }
}

KERNEL(hang_writing_what_nobody_reads) { while (!flags[0]) atomicAdd(out + 100, 1); }

KERNEL(hang_on_a_count_that_falls_short) {
    if (T != 0) return;
    atomicAdd((int *)flags, 1);
    while (flags[0] <= gridDim.x) {}
}

static __device__ unsigned work(unsigned rounds) {
    unsigned state = 1;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; round++) state = state * 1664525 + 1013904223;
    return state;
}

KERNEL(ends_when_one_slow_thread_sets_the_flag) {
    if (blockIdx.x == 2 && T == 32) out[0] = work(30000), flags[0] = 1;
    else if (T == 0) while (!flags[0]) {}
}

KERNEL(ends_when_the_flag_passes_a_barrier) {
    if (blockIdx.x == 2 && T == 32) out[0] = work(30000), flags[0] = 1;
    while (!__syncthreads_or(T == 0 && flags[0])) {}
}

KERNEL(ends_after_many_tries) {
    if (T != 0) return;
#pragma unroll 1
    for (int tries = 0; tries < 8000 && !flags[0]; tries++) {}
}

KERNEL(ends_by_the_clock) {
    for (long long start = clock64(); clock64() - start < 400000;) {}
}

KERNEL(ends_as_a_counter_in_memory_grows) {
    if (T != 0) return;
    while (flags[0] < 8000) atomicAdd((int *)flags, 1);
}

KERNEL(ends_with_all_its_progress_behind_a_lock) {
    for (bool done = T % 32; !done;) {
        while (atomicCAS(out, 0, 1) != 0) {}
        __threadfence();
        done = ++flags[0] > 400;
        __threadfence();
        atomicExch(out, 0);
    }
}

KERNEL(ends_after_a_long_sleep) {
    if (blockIdx.x == 1 && T == 0) __nanosleep(300000), flags[0] = 1;
    if (blockIdx.x == 0 && T == 0) while (!flags[0]) {}
}
