// Many short launches on pitched memory, with weights in constant memory and a result in a device variable.
#include "common.h"

const int N = 64;
__constant__ float weights[2];
__device__ unsigned changed;

__global__ void relax(const char *from, char *to, size_t pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x == 0 || y == 0 || x == N - 1 || y == N - 1) return;
    auto at = [=](int dx, int dy) { return ((const float *)(from + (y + dy) * pitch))[x + dx]; };
    float value = fmaf(weights[0], at(0, 0), weights[1] * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)));
    ((float *)(to + y * pitch))[x] = value;
    if (fabsf(value - at(0, 0)) > 0.1f) atomicAdd(&changed, 1);
}

int main() {
    static float plate[N][N];
    for (int x = 0; x < N; x++) plate[0][x] = 100;
    const float host_weights[] = {0.5f, 0.125f};
    char *grids[2];
    size_t pitch;
    CHECK(cudaMemcpyToSymbol(weights, host_weights, sizeof host_weights));
    for (char *&grid : grids) CHECK(cudaMallocPitch(&grid, &pitch, N * 4, N));
    CHECK(cudaMemset2D(grids[0], pitch, 0, N * 4, N));
    CHECK(cudaMemcpy2D(grids[0], pitch, plate, N * 4, N * 4, 1, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy2D(grids[1], pitch, grids[0], pitch, N * 4, N, cudaMemcpyDeviceToDevice));
    auto step = [&](int i) { relax<<<dim3(N / 32, N / 8), dim3(32, 8)>>>(grids[i % 2], grids[1 - i % 2], pitch); };
    step(0), step(1);

    timed("100 steps", [&] { for (int i = 0; i < 100; i++) step(i); });
    unsigned count = 0, zero = 0;
    timed("20 steps that each report", [&] {
        for (int i = 0; i < 20; i++) {
            CHECK(cudaMemcpyToSymbol(changed, &zero, 4));
            step(i);
            CHECK(cudaMemcpyFromSymbol(&count, changed, 4));
        }
    });
    CHECK(cudaMemcpy2D(plate, N * 4, grids[0], pitch, N * 4, N, cudaMemcpyDeviceToHost));
    printf("pitch %zu, %u cells still change, checksum %08x\n", pitch, count, checksum(plate, sizeof plate));

    // A box out of a volume.
    cudaMemcpy3DParms copy = {};
    unsigned char box[2][2][3];
    CHECK(cudaMalloc3D(&copy.srcPtr, make_cudaExtent(10, 4, 3)));
    CHECK(cudaMemset3D(copy.srcPtr, 1, make_cudaExtent(10, 4, 3)));
    CHECK(cudaMemset3D(copy.srcPtr, 2, make_cudaExtent(5, 2, 2)));
    copy.srcPos = {3, 1, 1}, copy.dstPtr = make_cudaPitchedPtr(box, 3, 3, 2), copy.extent = {3, 2, 2};
    copy.kind = cudaMemcpyDeviceToHost;
    CHECK(cudaMemcpy3D(&copy));
    for (size_t i = 0; i < sizeof box; i++) printf("%d", ((unsigned char *)box)[i]);
    printf("\n");
}
