// What a kernel pays for being new to the card: instruction, constant and address-translation misses. Also the
// capacity of the instruction caches. The presets cite these results.
//
//     nvcc -arch=sm_90 cold.cu -o cold && ./cold
#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int MARKS = 32;

// Runs twice through MARKS pieces of straight code, each of LENGTH instructions, and notes the time after each.
template <int LENGTH>
__global__ void straight(int *cycles, float a) {
    __shared__ int marks[2][MARKS + 1];
    float x[4] = {a, a + 1, a + 2, a + 3};
#pragma unroll 1
    for (int round = 0; round < 2; round++) {
#pragma unroll
        for (int mark = 0; mark < MARKS; mark++) {
            marks[round][mark] = clock();
#pragma unroll
            for (int i = 0; i < LENGTH - 2; i++) asm volatile("fma.rn.f32 %0, %0, %0, %0;" : "+f"(x[i % 4]));
        }
        marks[round][MARKS] = clock();
    }
    if (blockIdx.x == gridDim.x - 1)
        for (int i = 0; i < 2 * MARKS; i++) cycles[i] = marks[i / MARKS][i % MARKS + 1] - marks[i / MARKS][i % MARKS];
    if (x[0] + x[1] + x[2] + x[3] == 0.5f) *cycles = 0;
}

__constant__ unsigned table[4096];

// Times one access to each of 64 places, `stride` words apart.
template <bool CONSTANT>
__global__ void first_touch(const unsigned *data, int *cycles, size_t stride) {
    __shared__ volatile unsigned sink, marks[64];
#pragma unroll 1
    for (int i = 0; i < 64; i++) {
        const unsigned start = clock();
        sink = CONSTANT ? table[i * stride] : __ldcg(data + i * stride);
        marks[i] = clock() - start;
    }
    for (int i = 0; i < 64; i++) cycles[i] = marks[i];
}

__global__ void sweep(const uint4 *data, int *sink) {
    if (data[blockIdx.x * blockDim.x + threadIdx.x].x) *sink = 0;
}

int *cycles;
uint4 *other;

template <class Launch>
void show(const char *name, int size, Launch launch) {
    for (bool cold : {true, false}) {
        launch();
        if (cold) sweep<<<65536, 256>>>(other, cycles);
        launch();
        std::vector<int> times(64);
        cudaMemcpy(times.data(), cycles, 64 * sizeof(int), cudaMemcpyDeviceToHost);
        printf("%s %d, %s:", name, size, cold ? "cold" : "warm");
        for (int i = 0; i < 64; i++) printf(i == 32 ? " | %d" : " %d", times[i]);
        puts("");
    }
}

template <int LENGTH>
void code() {
    show("one SM, code of", LENGTH, [] { straight<LENGTH><<<1, 32>>>(cycles, 1); });
    show("all SMs, code of", LENGTH, [] { straight<LENGTH><<<132, 128>>>(cycles, 1); });
}

int main() {
    unsigned *data;
    cudaMalloc(&cycles, 64 * sizeof(int)), cudaMalloc(&other, 256 << 20), cudaMalloc(&data, size_t(4) << 30);
    cudaMemset(other, 0, 256 << 20);
    code<8>(), code<32>(), code<64>(), code<128>(), code<512>();
    for (int stride : {16, 64}) show("constant stride", stride, [=] { first_touch<true><<<1, 1>>>(data, cycles, stride); });
    for (int stride : {1 << 10, 1 << 17, 1 << 19, 1 << 22, 1 << 24})
        show("global stride", stride, [=] { first_touch<false><<<1, 1>>>(data, cycles, stride); });
    return cudaDeviceSynchronize() != cudaSuccess;
}
