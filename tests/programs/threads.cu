// Host threads with streams of their own, mapped and registered memory, and a wait that makes no call.
#include <thread>
#include <vector>

#include "common.h"

__global__ void fill(int *out, int seed) { out[blockIdx.x * blockDim.x + threadIdx.x] += seed * threadIdx.x; }
__global__ void raise_flag(volatile int *flag) { *flag = 42; }

__global__ void negate(int4 *data) {
    int4 &v = data[blockIdx.x * blockDim.x + threadIdx.x];
    v = {-v.x, -v.y, -v.z, -v.w};
}

int main() {
    std::vector<std::thread> threads;
    unsigned sums[4];
    for (int t = 0; t < 4; t++)
        threads.emplace_back([t, &sums] {
            int *device, host[256];
            CHECK(cudaMalloc(&device, sizeof host));
            CHECK(cudaMemsetAsync(device, 0, sizeof host, cudaStreamPerThread));
            for (int i = 0; i < 10; i++) fill<<<2, 128, 0, cudaStreamPerThread>>>(device, t + i);
            CHECK(cudaMemcpyAsync(host, device, sizeof host, cudaMemcpyDeviceToHost, cudaStreamPerThread));
            CHECK(cudaStreamSynchronize(cudaStreamPerThread));
            sums[t] = checksum(host, sizeof host);
            cudaSetDevice(99);
        });
    for (auto &thread : threads) thread.join();
    for (unsigned sum : sums) printf("checksum %08x\n", sum);
    printf("this thread's last error: %s\n", cudaGetErrorName(cudaGetLastError()));

    const int n = 1 << 21;
    int *mapped, *seen;
    CHECK(cudaHostAlloc(&mapped, n * 4, cudaHostAllocMapped));
    for (int i = 0; i < n; i++) mapped[i] = i;
    negate<<<1, 256>>>((int4 *)mapped);
    timed("a kernel on mapped memory", [&] { negate<<<n / 1024, 256>>>((int4 *)mapped); });
    printf("checksum %08x\n", checksum(mapped, n * 4));
    raise_flag<<<1, 1>>>(mapped);
    while (*(volatile int *)mapped != 42) {}

    std::vector<int> own(1024, 5);
    CHECK(cudaHostRegister(own.data(), 4096, cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&seen, own.data(), 0));
    own[3] = 1000;
    fill<<<1, 32>>>(seen, 2);
    CHECK(cudaDeviceSynchronize());
    printf("registered memory holds %d and %d\n", own[3], own[100]);
    CHECK(cudaHostUnregister(own.data()));
}
