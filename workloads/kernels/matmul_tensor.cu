// nvcc: -arch=sm_80 -lineinfo
// C = A B on tensor cores, a warp at a time.
#include <mma.h>

#include "half_product.cuh"

// Four warps make 64 x 64 of C. Tiles go through registers into shared memory, and the block waits for each.
extern "C" __global__ void __launch_bounds__(128) matmul_wmma(const half *a, const half *b, float *c, int n) {
    using namespace nvcuda::wmma;
    // Eight halves of padding put a fragment's rows in different banks.
    __shared__ __align__(32) half a_tile[64][32 + 8], b_tile[32][64 + 8];
    const int top = blockIdx.y * 64, left = blockIdx.x * 64;
    const int warp = threadIdx.x / 32, row = warp / 2 * 32, column = warp % 2 * 32;
    fragment<accumulator, 16, 16, 16, float> sum[2][2];
    for (int i = 0; i < 4; i++) fill_fragment(sum[i / 2][i % 2], 0.0f);

    for (int first = 0; first < n; first += 32) {
        for (int pass = 0; pass < 2; pass++) {
            const unsigned p = threadIdx.x + 128 * pass;
            *(uint4 *)&a_tile[p / 4][p % 4 * 8] = *(const uint4 *)&a[(top + p / 4) * n + first + p % 4 * 8];
            *(uint4 *)&b_tile[p / 8][p % 8 * 8] = *(const uint4 *)&b[(first + p / 8) * n + left + p % 8 * 8];
        }
        __syncthreads();
        for (int k = 0; k < 32; k += 16) {
            fragment<matrix_a, 16, 16, 16, half, row_major> x[2];
            fragment<matrix_b, 16, 16, 16, half, row_major> y[2];
            for (int i = 0; i < 2; i++) {
                load_matrix_sync(x[i], &a_tile[row + 16 * i][k], 32 + 8);
                load_matrix_sync(y[i], &b_tile[k][column + 16 * i], 64 + 8);
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 2; j++) mma_sync(sum[i][j], x[i], y[j], sum[i][j]);
        }
        __syncthreads();
    }
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            store_matrix_sync(&c[(top + row + 16 * i) * n + left + column + 16 * j], sum[i][j], n, mem_row_major);
}

static __device__ void copy_16_bytes(void *to, const void *from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)), "l"(from) : "memory");
}

// Four 8 x 8 matrices. Each lane names one of their 32 rows.
#define LOAD_MATRICES(modifier, r, row)                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])                          \
                 : "r"(shared_address(row))                                                \
                 : "memory")

static __device__ void multiply_16x8x16(float *d, const unsigned *a, const unsigned *b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
                 "{%0, %1, %2, %3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

// Eight warps make 128 x 64 of C. While they multiply one pair of tiles, the next two are on their way.
extern "C" __global__ void __launch_bounds__(256) matmul_mma(const half *a, const half *b, float *c, int n) {
    constexpr int STAGES = 3;
    __shared__ __align__(128) half a_tiles[STAGES][128][32 + 8], b_tiles[STAGES][32][64 + 8];
    const unsigned t = threadIdx.x, lane = t % 32, row = t / 64 * 32, column = t / 32 % 2 * 32;
    const unsigned top = blockIdx.y * 128, left = blockIdx.x * 64, steps = n / 32;
    a += (top + t / 4) * n + t % 4 * 8;
    b += t / 8 * n + left + t % 8 * 8;
    auto fetch = [&](unsigned step) {
        if (step < steps) {
            copy_16_bytes(&a_tiles[step % STAGES][t / 4][t % 4 * 8], a + 32 * step);
            copy_16_bytes(&a_tiles[step % STAGES][64 + t / 4][t % 4 * 8], a + 64 * n + 32 * step);
            copy_16_bytes(&b_tiles[step % STAGES][t / 8][t % 8 * 8], b + 32 * step * n);
        }
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    float sum[2][4][4] = {};
    fetch(0), fetch(1);
#pragma unroll 1
    for (unsigned step = 0; step < steps; step++) {
        asm volatile("cp.async.wait_group 1;" ::: "memory");
        __syncthreads();  // This step's tiles are whole, and nobody still reads the last step's.
        fetch(step + 2);
#pragma unroll
        for (int k = 0; k < 32; k += 16) {
            unsigned x[2][4], y[2][4];
            for (int i = 0; i < 2; i++) {
                LOAD_MATRICES("", x[i], &a_tiles[step % STAGES][row + 16 * i + lane % 16][k + lane / 16 * 8]);
                LOAD_MATRICES(".trans", y[i], &b_tiles[step % STAGES][k + lane % 16][column + 16 * i + lane / 16 * 8]);
            }
            for (int i = 0; i < 2; i++)
                for (int j = 0; j < 4; j++) multiply_16x8x16(sum[i][j], x[i], &y[j / 2][j % 2 * 2]);
        }
    }
    c += (top + row + lane / 4) * n + left + column + lane % 4 * 2;
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 4; j++)
            for (int h = 0; h < 2; h++) *(float2 *)&c[(16 * i + 8 * h) * n + 8 * j] = {sum[i][j][2 * h], sum[i][j][2 * h + 1]};
}
