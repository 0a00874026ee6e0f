// Unified memory: the host and kernels use the same pointers, with and without a prefetch.
#include "common.h"

__managed__ int negatives = 0;
struct Node { Node *next; int value; };

__global__ void saxpy(int n, float a, const float4 *x, float4 *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    y[i] = {a * x[i].x + y[i].x, a * x[i].y + y[i].y, a * x[i].z + y[i].z, a * x[i].w + y[i].w};
    if (y[i].x < 0) atomicAdd(&negatives, 1);
}

__global__ void double_list(Node *node) {
    for (; node; node = node->next) node->value *= 2;
}

int main() {
    const int n = 1 << 21;
    float *x, *y;
    CHECK(cudaMallocManaged(&x, n * 4));
    CHECK(cudaMallocManaged(&y, n * 4));
    auto run = [&] { saxpy<<<n / 1024, 256>>>(n / 4, 2, (float4 *)x, (float4 *)y); };
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < n; i++) x[i] = i % 5 + round, y[i] = i < 400 ? -100 : 1;
        if (round == 0) run(), cudaDeviceSynchronize();
        if (round == 1) timed("a kernel that faults its pages in", run);
        if (round == 2) timed("prefetches and the kernel", [&] {
            for (float *data : {x, y}) CHECK(cudaMemPrefetchAsync(data, n * 4, {cudaMemLocationTypeDevice, 0}, 0));
            run();
        });
        printf("checksum %08x, %d negatives\n", checksum(y, n * 4), negatives);
    }

    Node *list = nullptr;
    for (int value = 1; value <= 3; value++) {
        Node *node;
        CHECK(cudaMallocManaged(&node, sizeof(Node)));
        *node = {list, value}, list = node;
    }
    double_list<<<1, 1>>>(list);
    CHECK(cudaDeviceSynchronize());
    for (; list; list = list->next) printf("%d\n", list->value);
    cudaPointerAttributes attributes;
    CHECK(cudaPointerGetAttributes(&attributes, x + 1));
    printf("type %d, same on both sides: %d\n", attributes.type, attributes.devicePointer == attributes.hostPointer);
}
