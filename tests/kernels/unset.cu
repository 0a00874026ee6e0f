// Reads of what nothing wrote, and barriers and masks. A kernel's name starts with the worst that `--check uninit`
// should say of it: `clean`, `warning` or a defect's kind. All run as 2 blocks of 64 threads, with zeros in `in`.
#define KERNEL(name) extern "C" __global__ void name(const int *in, int *out)
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL(uninitialised_memory_shared) {
    __shared__ int tile[64];
    if (T < 63) tile[T] = T;
    __syncthreads();
    out[I] = tile[63 - T];
}

KERNEL(uninitialised_memory_left_by_another_block) {
    __shared__ int tile[64];
    if (blockIdx.x == 0) tile[T] = T;
    __syncthreads();
    if (tile[63 - T] == 12345) out[I] = 1;
}

KERNEL(uninitialised_memory_local) {
    int mine[16];
    for (int k = 0; k < 8 + in[0]; k++) mine[k] = k;
    out[I] = in[mine[T % 9]];
}

KERNEL(uninitialised_memory_global) { out[I] += 1; }
KERNEL(uninitialised_memory_under_an_atomic) { atomicAdd(out + T, 1); }

KERNEL(uninitialised_memory_in_the_last_of_four_merged_loads) {
    __shared__ __align__(16) int tile[256];
    for (int k = 0; k < 3; k++) tile[4 * T + k] = k;
    __syncthreads();
    const int *four = tile + 4 * (T ^ 1);
    out[I] = four[0] + four[1] + four[2] + four[3];
}

KERNEL(uninitialised_memory_in_one_byte) {
    __shared__ unsigned char bytes[256];
    bytes[4 * T] = bytes[4 * T + 1] = bytes[4 * T + 3] = T;
    __syncthreads();
    out[I] = bytes[4 * (T ^ 1) + 2] * 3;
}

KERNEL(clean_three_of_four_words) {
    __shared__ __align__(16) int tile[256];
    for (int k = 0; k < 3; k++) tile[4 * T + k] = k;
    __syncthreads();
    const int *four = tile + 4 * (T ^ 1);
    out[I] = four[0] + four[1] + four[2];
}

struct __align__(16) Padded { char tag; double value; };
KERNEL(clean_padding_copied_with_a_struct) {
    __shared__ Padded tile[64];
    tile[T].tag = T;
    tile[T].value = T;
    __syncthreads();
    ((Padded *)out)[I] = tile[T ^ 1];
    __syncthreads();
    out[512 + I] = ((Padded *)out)[I ^ 2].tag + 1;
}

KERNEL(clean_read_and_discarded) {
    __shared__ int tile[64];
    if (T < 40) tile[T] = T;
    __syncthreads();
    const int tripled = 3 * ((volatile int *)tile)[T];
    out[I] = T < 40 + in[0] && tripled > 7 ? tripled : 0;
}

KERNEL(clean_set_where_it_is_used) {
    int value;
    if (T % 3 == in[0]) value = in[T] * 7;
    __syncthreads();
    if (T % 3 == in[1]) out[I] = value;
}

KERNEL(clean_written_and_then_read) {
    out[I] = T;
    __syncthreads();
    out[128 + I] = out[I ^ 1];
}

KERNEL(clean_half_warp_sum) {
    if (T % 32 >= 16) return;
    int sum = T;
    for (int gap = 8; gap > 0; gap /= 2) sum += __shfl_down_sync(0xffff, sum, gap);
    if (T % 32 == 0) out[I] = sum;
}

KERNEL(absent_lane_in_a_sum) {
    if (T % 32 >= 16) return;
    int sum = T;
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(0xffff, sum, gap);
    if (T % 32 == 0) out[I] = sum;
}

KERNEL(mask_mismatch_leaves_threads_out) { out[I] = __shfl_sync(0xffff, T, 0); }
KERNEL(mask_mismatch_of_a_warp_barrier) { __syncwarp(0xffff), out[I] = T; }

KERNEL(mask_mismatch_in_a_branch) {
    int value = T;
    if (T % 32 < 16) value = __shfl_xor_sync(~0u, value, 1);
    out[I] = value;
}

KERNEL(barrier_mismatch_in_a_branch) {
    if (T < 32) __syncthreads();
    out[I] = T;
}

KERNEL(barrier_mismatch_of_two_barriers) {
    if (T < 32) {
        out[I] = 1;
        __syncthreads();
        out[128 + I] = in[T];
    } else {
        __syncthreads();
        out[256 + I] = 2;
    }
}

KERNEL(warning_early_return) {
    __shared__ int tile[64];
    if (T >= 40) return;
    tile[T] = T;
    __syncthreads();
    out[I] = tile[39 - T];
}

KERNEL(warning_threads_leave_a_loop_for_good) {
    __shared__ int tile[64];
    tile[T] = T;
    for (unsigned gap = 32 + in[0]; gap > 0; gap /= 2) {
        __syncthreads();
        if (T >= gap) return;
        tile[T] += tile[T + gap];
    }
    out[blockIdx.x] = tile[0];
}
