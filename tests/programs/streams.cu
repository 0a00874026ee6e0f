// Overlaps copies and kernels in streams, orders streams with events, and calls back to the host.
#include "common.h"

const int N = 1 << 22, CHUNKS = 4, CHUNK = N / CHUNKS;

__global__ void scramble(uint4 *data, int count) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
        uint4 v = data[i];
        data[i] = {v.x * 3 + 1, v.y ^ v.x, v.z + v.w, v.w * 5};
    }
}

__global__ void chain(float *out, int steps) {
    float x = threadIdx.x;
    for (int i = 0; i < steps; i++) x = fmaf(x, 0.5f, 1.0f);
    out[threadIdx.x] = x;
}

int main() {
    unsigned *host, *device;
    CHECK(cudaMallocHost(&host, N * 4));
    CHECK(cudaMalloc(&device, N * 4));
    for (int i = 0; i < N; i++) host[i] = i;
    cudaStream_t streams[CHUNKS];
    for (auto &stream : streams) CHECK(cudaStreamCreate(&stream));
    scramble<<<1, 32>>>((uint4 *)device, 0);
    chain<<<1, 32>>>((float *)device, 0);
    CHECK(cudaDeviceSynchronize());

    for (int used : {1, CHUNKS}) {
        timed(used == 1 ? "chunks in one stream" : "chunks in four streams", [&] {
            for (int chunk = 0; chunk < CHUNKS; chunk++) {
                cudaStream_t stream = streams[chunk % used];
                unsigned *here = host + chunk * CHUNK, *there = device + chunk * CHUNK;
                CHECK(cudaMemcpyAsync(there, here, CHUNK * 4, cudaMemcpyHostToDevice, stream));
                scramble<<<32, 256, 0, stream>>>((uint4 *)there, CHUNK / 4);
                CHECK(cudaMemcpyAsync(here, there, CHUNK * 4, cudaMemcpyDeviceToHost, stream));
            }
        });
        printf("checksum %08x\n", checksum(host, N * 4));
        timed(used == 1 ? "kernels in one stream" : "kernels in four streams", [&] {
            for (int i = 0; i < CHUNKS; i++) chain<<<1, 32, 0, streams[i % used]>>>((float *)device + 32 * i, 60000);
        });
    }

    cudaEvent_t ready;
    CHECK(cudaEventCreateWithFlags(&ready, cudaEventDisableTiming));
    chain<<<1, 32, 0, streams[0]>>>((float *)device, 60000);
    CHECK(cudaMemsetAsync(device, 7, 4, streams[0]));
    CHECK(cudaEventRecord(ready, streams[0]));
    CHECK(cudaStreamWaitEvent(streams[1], ready));
    CHECK(cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, streams[1]));
    CHECK(cudaLaunchHostFunc(streams[1], [](void *word) { printf("the callback sees %08x\n", *(unsigned *)word); }, host));
    CHECK(cudaStreamAddCallback(streams[1], [](cudaStream_t, cudaError_t status, void *) {
        printf("and the next one %s\n", cudaGetErrorString(status));
    }, nullptr, 0));
    while (cudaStreamQuery(streams[1]) == cudaErrorNotReady) {}
    printf("done\n");
}
