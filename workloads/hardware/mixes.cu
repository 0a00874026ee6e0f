// How pipes share a sub-core: the cycles that a group of independent instructions takes when many warps issue it.
// The presets cite these results as "mixes of ...".
//
//     nvcc -arch=sm_90 mixes.cu -o mixes && ./mixes
#include <cstdio>

constexpr int GROUPS = 512;

// One instruction of the kind that a letter names, on a chain of its own.
template <char KIND>
__device__ void step(unsigned &x, unsigned long long &wide, unsigned a, unsigned address) {
    if (KIND == 'f') asm volatile("fma.rn.f32 %0, %0, %1, %1;" : "+r"(x) : "r"(a));
    if (KIND == 'a') asm volatile("shf.l.wrap.b32 %0, %0, %0, 3;" : "+r"(x));
    if (KIND == 'm') asm volatile("mad.lo.u32 %0, %0, %0, %1;" : "+r"(x) : "r"(a));
    if (KIND == 'w') asm volatile("{ .reg .b32 l, h; mov.b64 {l, h}, %0; mad.wide.u32 %0, l, %1, %0; }" : "+l"(wide) : "r"(a));
    if (KIND == 'W') asm volatile("{ .reg .b32 l, h; mov.b64 {l, h}, %0; mul.wide.u32 %0, l, h; }" : "+l"(wide));
    if (KIND == 'd') asm volatile("fma.rn.f64 %0, %0, %0, %0;" : "+l"(wide));
    if (KIND == 'h') asm volatile("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(x) : "r"(a));
    if (KIND == 'x') asm volatile("ex2.approx.ftz.f32 %0, %0;" : "+r"(x));
    if (KIND == 'c') asm volatile("cvt.rzi.s32.f32 %0, %0;" : "+r"(x));
    if (KIND == 's') asm volatile("ld.volatile.shared.u32 %0, [%1];" : "=r"(x) : "r"(address));
    if (KIND == 'S') asm volatile("{ .reg .b32 a, b, c; ld.volatile.shared.v4.u32 {%0, a, b, c}, [%1]; }" : "=r"(x) : "r"(address));
    if (KIND == 't') asm volatile("st.volatile.shared.u32 [%1], %0;" ::"r"(a), "r"(address));
    if (KIND == 'u') asm volatile("shfl.sync.bfly.b32 %0, %0, 1, 31, -1;" : "+r"(x));
    if (KIND == 'M') asm volatile("match.any.sync.b32 %0, %1, -1;" : "=r"(x) : "r"(x & 0x80000000 | threadIdx.x % a));
}

template <char... KINDS>
__global__ void mix(long long *cycles, unsigned *sink, unsigned a) {
    __shared__ uint4 words[32];
    const unsigned address = __cvta_generic_to_shared(words + threadIdx.x / 1024);
    constexpr int CHAINS = 2 * sizeof...(KINDS);
    unsigned x[CHAINS];
    unsigned long long wide[CHAINS];
    for (int c = 0; c < CHAINS; c++) wide[c] = x[c] = threadIdx.x * a + c;
    long long start = 0;
    for (int round = 0; round < 2; round++) {
        __syncthreads();
        start = clock64();
#pragma unroll 1
        for (int i = 0; i < GROUPS / 32; i++) {
#pragma unroll
            for (int k = 0; k < 32; k++) {
                int c = k % 2 * sizeof...(KINDS);
                ((step<KINDS>(x[c], wide[c], a, address), c++), ...);
            }
        }
        __syncthreads();
    }
    *cycles = clock64() - start;
    for (int c = 0; c < CHAINS; c++) sink[threadIdx.x] += x[c] + wide[c] + (wide[c] >> 32);
}

template <char... KINDS>
void time(unsigned a = 3) {
    long long *cycles, taken;
    unsigned *sink;
    cudaMalloc(&cycles, sizeof *cycles), cudaMalloc(&sink, 4096);
    const char name[] = {KINDS..., 0};
    printf("%-10s %2u", name, a);
    for (int warps : {1, 2, 6}) {
        mix<KINDS...><<<1, 128 * warps>>>(cycles, sink, a);
        cudaMemcpy(&taken, cycles, sizeof taken, cudaMemcpyDeviceToHost);
        printf("  %d warps: %6.2f", warps, double(taken) / GROUPS / warps);
    }
    puts("");
}

int main() {
    time<'f', 'f'>(), time<'f', 'a'>(), time<'f', 'm'>(), time<'a', 'm'>(), time<'f', 'f', 'm'>(), time<'f', 'f', 'a'>();
    time<'f', 'f', 'f', 'm'>(), time<'f', 'm', 'a'>(), time<'f', 'f', 'm', 'a'>();
    time<'w'>(), time<'W'>(), time<'w', 'a'>(), time<'W', 'a'>(), time<'w', 'a', 'a'>(), time<'W', 'a', 'a'>(), time<'w', 'f'>();
    time<'W', 'f'>(), time<'W', 'f', 'f'>(), time<'W', 'm'>(), time<'W', 'm', 'a', 'a', 'a'>();
    time<'d', 'f'>(), time<'d', 'a'>(), time<'d', 'm'>(), time<'d', 'f', 'f'>(), time<'d', 'a', 'm'>(), time<'h', 'f'>(), time<'h', 'm'>();
    time<'x', 'f', 'f', 'f', 'f', 'f', 'f', 'f'>(), time<'x', 'a', 'a', 'a', 'a'>(), time<'x', 'c'>(), time<'x', 's'>(), time<'x', 's', 's'>();
    time<'s'>(), time<'S'>(), time<'t'>(), time<'u'>(), time<'s', 't'>(), time<'s', 'u'>(), time<'s', 'f', 'f', 'f'>();
    time<'S', 'f', 'f', 'f', 'f', 'f', 'f', 'f'>(), time<'t', 'f', 'f', 'f'>(), time<'s', 'a', 'a'>();
    for (unsigned values : {1, 4, 32}) time<'M'>(values);
    return cudaDeviceSynchronize() != cudaSuccess;
}
