// A first homework, in the style of an old course: malloc, copy, launch, copy back, and no error checks.
#include <stdio.h>
#include <stdlib.h>

__global__ void add(const float *a, const float *b, float *c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

int main(int argc, char **argv) {
    int n = argc > 1 ? atoi(argv[1]) : 1 << 20;
    size_t bytes = n * sizeof(float);
    float *a = (float *)malloc(bytes), *b = (float *)malloc(bytes), *c = (float *)malloc(bytes), *da, *db, *dc, ms;
    for (int i = 0; i < n; i++) a[i] = i % 1000, b[i] = 0.5f * (i % 7), c[i] = -1;
    cudaMalloc((void **)&da, bytes), cudaMalloc((void **)&db, bytes), cudaMalloc((void **)&dc, bytes);
    cudaEvent_t start, stop;
    cudaEventCreate(&start), cudaEventCreate(&stop);

    for (int round = 0; round < 2; round++) {
        cudaEventRecord(start, 0);
        cudaMemcpy(da, a, bytes, cudaMemcpyHostToDevice);
        cudaMemcpy(db, b, bytes, cudaMemcpyHostToDevice);
        add<<<(n + 255) / 256, 256>>>(da, db, dc, n);
        cudaThreadSynchronize();
        cudaMemcpy(c, dc, bytes, cudaMemcpyDeviceToHost);
        cudaEventRecord(stop, 0);
        cudaEventSynchronize(stop);
        cudaEventElapsedTime(&ms, start, stop);
        printf("time in us of round %d: %.1f\n", round, 1000 * ms);
    }

    double sum = 0;
    for (int i = 0; i < n; i++) sum += c[i];
    printf("%d elements sum to %.1f\n", n, sum);
    cudaFree(da), cudaFree(db), cudaFree(dc);
    cudaThreadExit();
    return 0;
}
