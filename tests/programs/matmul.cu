// Times a naive and a tiled matrix product, the first without a warm-up, as homework does.
#include <vector>

#include "common.h"

const int M = 32, K = 4096, TILE = 16;

__global__ void naive(const float *a, const float *b, float *c) {
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < K; k++) sum += a[y * K + k] * b[k * M + x];
    c[y * M + x] = sum;
}

template <int T> __global__ void tiled(const float *a, const float *b, float *c) {
    __shared__ float rows[T][T], columns[T][T];
    int x = blockIdx.x * T + threadIdx.x, y = blockIdx.y * T + threadIdx.y;
    float sum = 0;
    for (int first = 0; first < K; first += T) {
        rows[threadIdx.y][threadIdx.x] = a[y * K + first + threadIdx.x];
        columns[threadIdx.y][threadIdx.x] = b[(first + threadIdx.y) * M + x];
        __syncthreads();
        for (int k = 0; k < T; k++) sum += rows[threadIdx.y][k] * columns[k][threadIdx.x];
        __syncthreads();
    }
    c[y * M + x] = sum;
}

int main() {
    std::vector<float> input(M * K), product(M * M);
    for (int i = 0; i < M * K; i++) input[i] = i % 11 - 5;
    float *a, *b, *c;
    for (float **matrix : {&a, &b, &c}) CHECK(cudaMalloc(matrix, M * K * 4));
    for (float *matrix : {a, b}) CHECK(cudaMemcpy(matrix, input.data(), M * K * 4, cudaMemcpyHostToDevice));
    auto run = [&](const char *name, auto kernel) {
        timed(name, [&] { kernel<<<dim3(M / TILE, M / TILE), dim3(TILE, TILE)>>>(a, b, c); });
        CHECK(cudaMemcpy(product.data(), c, M * M * 4, cudaMemcpyDeviceToHost));
        printf("checksum %08x\n", checksum(product.data(), M * M * 4));
    };
    run("the first naive product", naive);
    run("the second", naive);
    run("the tiled product", tiled<TILE>);
}
