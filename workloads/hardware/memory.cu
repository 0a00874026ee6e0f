// The memory system, line by line: the spread of latencies, whether L1 allocates on a write, and what a write costs
// an L2 slice. The presets cite these results.
//
//     nvcc -arch=sm_90 memory.cu -o memory && ./memory
#include <algorithm>
#include <cstdio>
#include <vector>

enum Access { L2Hit, Atomic, Miss, LoadAfterStore };
constexpr int LINES = 2048, LINE_WORDS = 32;

// One thread times one access to each of LINES lines.
__global__ void time_each(unsigned *data, int *cycles, Access access, int stride) {
    __shared__ volatile unsigned sink;
    for (int i = 0; i < LINES; i++) {
        unsigned *word = data + i * stride, zero = 0;
        if (access == L2Hit || access == Atomic) zero = __ldcg(word + __ldcg(word));
        if (access == LoadAfterStore) __stwb(word, 0u), __nanosleep(2000);
        sink = zero;
        const long long start = clock64();
        unsigned value;
        if (access == Atomic) value = atomicAdd(word + zero, 0);
        else if (access == LoadAfterStore) asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
        else value = __ldcg(word + zero);
        sink = value;
        cycles[i] = clock64() - start;
    }
}

constexpr int WRITES = 64, WRITING_BLOCKS = 4224, WARPS = 8;

// Each warp writes `lanes` words, `stride` apart, to lines that stay in L2.
__global__ void write(unsigned *data, int lanes, int stride) {
    const unsigned warp = blockIdx.x * WARPS + threadIdx.x / 32, lane = threadIdx.x % 32;
    for (int i = 0; i < WRITES; i++)
        if (lane < lanes) data[(warp + i * 25344) % 65536 * LINE_WORDS + lane * stride] = i;
}

int main() {
    unsigned *data, *flush;
    int *cycles;
    cudaMalloc(&data, 64 << 20), cudaMalloc(&flush, 256 << 20), cudaMalloc(&cycles, LINES * sizeof(int));
    cudaMemset(data, 0, 64 << 20);
    const char *names[] = {"L2 hit", "atomic", "DRAM", "load after store"};
    for (Access access : {L2Hit, Atomic, Miss, LoadAfterStore}) {
        cudaMemset(flush, access, 256 << 20);
        time_each<<<1, 1>>>(data, cycles, access, access == Miss ? 33 * LINE_WORDS : LINE_WORDS);
        std::vector<int> sorted(LINES);
        cudaMemcpy(sorted.data(), cycles, LINES * sizeof(int), cudaMemcpyDeviceToHost);
        std::sort(sorted.begin(), sorted.end());
        printf("%-18s cycles at percentile", names[access]);
        for (int percent : {1, 25, 50, 75, 99}) printf("  %d: %d", percent, sorted[LINES * percent / 100]);
        puts("");
    }

    cudaEvent_t start, end;
    cudaEventCreate(&start), cudaEventCreate(&end);
    for (auto [lanes, stride] : {std::pair{1, 1}, {8, 1}, {16, 1}, {32, 1}, {2, 8}, {4, 8}}) {
        write<<<WRITING_BLOCKS, 32 * WARPS>>>(data, lanes, stride);
        cudaEventRecord(start);
        write<<<WRITING_BLOCKS, 32 * WARPS>>>(data, lanes, stride);
        cudaEventRecord(end), cudaEventSynchronize(end);
        float milliseconds;
        cudaEventElapsedTime(&milliseconds, start, end);
        printf("%2d words, %d apart: %.1f writes a nanosecond\n", lanes, stride,
               WRITING_BLOCKS * WARPS * WRITES / (1e6 * milliseconds));
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}
