// Misuses the runtime in the ways that homework does, and prints each error code.
#include <cstdio>
#include <cstdlib>

#define SHOW(call) printf("%s: %s\n", #call, cudaGetErrorName(call))
#define LAUNCH(...) (__VA_ARGS__, printf("%s: %s\n", #__VA_ARGS__, cudaGetErrorName(cudaGetLastError())))

__device__ int table[4];
__global__ void store(int *out) { *out = 1; }
__global__ void __launch_bounds__(128) bounded() {}
__global__ void slow() { for (int i = 0; i < 100; i++) __nanosleep(10000); }
static void not_a_kernel() {}

int main() {
    int *device, *pinned, host[8] = {}, number;
    void *pointer;
    size_t size;
    float ms;
    SHOW(cudaMalloc(&device, 32));
    SHOW(cudaMallocHost(&pinned, 32));
    SHOW(cudaMalloc(&pointer, size_t(1) << 50));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&pointer, 0));
    printf("null: %d\n", pointer == nullptr);
    SHOW(cudaMalloc((void **)nullptr, 4));
    SHOW(cudaMallocManaged(&pointer, 0));
    SHOW(cudaMallocManaged(&pointer, 4, 7));
    SHOW(cudaFree(nullptr));
    SHOW(cudaFree(host));
    SHOW(cudaFree(device + 1));
    SHOW(cudaFree(pinned));
    SHOW(cudaFreeHost(device));
    SHOW(cudaFreeHost(host));
    SHOW(cudaSetDevice(99));
    SHOW(cudaDeviceGetAttribute(&number, cudaDevAttrWarpSize, 99));
    SHOW(cudaDeviceGetAttribute(&number, cudaDeviceAttr(9999), 0));
    SHOW(cudaMemcpy(device, host, 0, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device + 4, host, 32, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 32, cudaMemcpyKind(9)));
    SHOW(cudaMemcpy(nullptr, host, 32, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, nullptr, 32, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(host, device, 32, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 32, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(device, host, 32, cudaMemcpyDeviceToDevice));
    SHOW(cudaMemcpy(host, host + 4, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, device + 4, 16, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, device + 4, 16, cudaMemcpyDeviceToHost));
    SHOW(cudaMemcpy(pinned, device, 32, cudaMemcpyHostToDevice));
    SHOW(cudaMemcpy(device, host, 32, cudaMemcpyHostToHost));
    SHOW(cudaMemcpy2D(device, 4, host, 8, 8, 2, cudaMemcpyHostToDevice));
    SHOW(cudaMemset(host, 0, 32));
    SHOW(cudaMemset(device, 0, 64));
    SHOW(cudaMemset(pinned, 0, 32));
    SHOW(cudaMemcpyToSymbol(host, host, 4));
    SHOW(cudaMemcpyToSymbol("table", host, 4));
    SHOW(cudaMemcpyToSymbol(table, host, 32));
    SHOW(cudaMemcpyToSymbol(table, host, 4, 0, cudaMemcpyDeviceToHost));
    SHOW(cudaGetSymbolSize(&size, host));
    SHOW(cudaHostGetDevicePointer(&pointer, host, 0));
    SHOW(cudaHostUnregister(host));
    SHOW(cudaHostRegister(host, 32, 0));
    SHOW(cudaHostRegister(host, 32, 0));
    SHOW(cudaHostUnregister(host));
    cudaGetLastError();

    LAUNCH(store<<<0, 1>>>(device));
    LAUNCH(store<<<1, 1025>>>(device));
    LAUNCH(store<<<1, dim3(1, 1, 65)>>>(device));
    LAUNCH(store<<<dim3(1, 65536), 1>>>(device));
    LAUNCH(store<<<1, 1, 49 * 1024>>>(device));
    LAUNCH(bounded<<<1, 256>>>());
    SHOW(cudaFuncSetAttribute(store, cudaFuncAttributeMaxDynamicSharedMemorySize, 300 * 1024));
    SHOW(cudaFuncSetAttribute(store, cudaFuncAttributeMaxDynamicSharedMemorySize, 100 * 1024));
    cudaGetLastError();
    LAUNCH(store<<<1, 1, 100 * 1024>>>(device));
    void *arguments[] = {&device};
    SHOW(cudaLaunchKernel((void *)not_a_kernel, 1, 1, arguments));
    SHOW(cudaLaunchCooperativeKernel((void *)store, 100000, 1024, arguments));
    cudaFuncAttributes attributes;
    SHOW(cudaFuncGetAttributes(&attributes, (void *)not_a_kernel));

    cudaEvent_t first, second, untimed;
    cudaEventCreate(&first), cudaEventCreate(&second), cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming);
    SHOW(cudaEventQuery(first));
    SHOW(cudaEventElapsedTime(&ms, first, second));
    SHOW(cudaEventRecord(nullptr));
    slow<<<1, 1>>>();
    cudaDeviceSynchronize();
    cudaEventRecord(first);
    slow<<<1, 1>>>();
    cudaEventRecord(second), cudaEventRecord(untimed);
    cudaGetLastError();
    SHOW(cudaEventQuery(second));
    SHOW(cudaStreamQuery(0));
    SHOW(cudaPeekAtLastError());
    SHOW(cudaEventElapsedTime(&ms, first, second));
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaEventElapsedTime(&ms, first, untimed));
    cudaGetLastError();

    // A fault is sticky: every later call fails with it.
    store<<<1, 1>>>(nullptr);
    SHOW(cudaDeviceSynchronize());
    SHOW(cudaGetLastError());
    SHOW(cudaGetLastError());
    SHOW(cudaMalloc(&pointer, 4));
    SHOW(cudaMemcpy(host, device, 4, cudaMemcpyDeviceToHost));
    SHOW(cudaGetDevice(&number));
    SHOW(cudaGetDeviceCount(&number));
    SHOW(cudaFree(device));
    printf("%s\n", cudaGetErrorString(cudaGetLastError()));
    return 3;
}
