// A program of two files, linked on the device: this one has the kernel and `main`, and nbody_force.cu the physics.
#include <vector>

#include "common.h"

extern __constant__ float softening;
__device__ float3 pull(float4 on, const float4 *tile, int count);
void set_softening(float value);

const int BODIES = 1024, TILE = 128;

__global__ void step(const float4 *from, float4 *to) {
    __shared__ float4 tile[TILE];
    float4 own = from[blockIdx.x * TILE + threadIdx.x], moved = own;
    for (int first = 0; first < BODIES; first += TILE) {
        tile[threadIdx.x] = from[first + threadIdx.x];
        __syncthreads();
        float3 force = pull(own, tile, TILE);
        moved.x += softening * force.x, moved.y += softening * force.y, moved.z += softening * force.z;
        __syncthreads();
    }
    to[blockIdx.x * TILE + threadIdx.x] = moved;
}

int main() {
    std::vector<float4> bodies(BODIES);
    for (int i = 0; i < BODIES; i++) bodies[i] = {float(i % 8), float(i / 8 % 8), float(i / 64), 0.001f};
    float4 *device;
    CHECK(cudaMalloc(&device, 2 * BODIES * sizeof(float4)));
    CHECK(cudaMemcpy(device, bodies.data(), BODIES * sizeof(float4), cudaMemcpyHostToDevice));
    set_softening(0.5f);
    auto steps = [&](int count) {
        for (int i = 0; i < count; i++) step<<<BODIES / TILE, TILE>>>(device + i % 2 * BODIES, device + (1 - i % 2) * BODIES);
    };
    steps(2);
    timed("6 steps", [&] { steps(6); });
    CHECK(cudaMemcpy(bodies.data(), device, BODIES * sizeof(float4), cudaMemcpyDeviceToHost));
    printf("the first body is at (%.3f, %.3f, %.3f)\n", bodies[0].x, bodies[0].y, bodies[0].z);
}
