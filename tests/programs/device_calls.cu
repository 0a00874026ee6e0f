// Kernels that print, allocate and assert.
#include <cassert>

#include "common.h"

__device__ int *rows[4];

__global__ void build() {
    int *row = rows[threadIdx.x] = (int *)malloc(4 * (threadIdx.x + 1));
    for (int i = 0; i <= threadIdx.x; i++) row[i] = 10 * threadIdx.x + i;
}

__global__ void show(int row, double scale) {
    printf("row %d ends with %3d, scaled %.2f, %s\n", row, rows[row][row], scale * rows[row][row], row % 2 ? "odd" : "even");
    free(rows[row]);
}

__global__ void exhaust() { printf("64 MiB %s\n", malloc(64 << 20) ? "fit" : "do not fit"); }
__global__ void insist(int value) { assert(value > 0); }

int main() {
    size_t heap;
    CHECK(cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20));
    CHECK(cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize));
    printf("the heap has %zu bytes\n", heap);
    build<<<1, 4>>>();
    for (int row = 0; row < 4; row++) show<<<1, 1>>>(row, 0.25);
    CHECK(cudaDeviceSynchronize());
    exhaust<<<1, 1>>>();
    printf("the host prints first\n");
    CHECK(cudaDeviceSynchronize());
    insist<<<1, 1>>>(0);
    printf("%s\n", cudaGetErrorString(cudaDeviceSynchronize()));
    return 7;
}
