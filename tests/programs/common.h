// What the test programs share. A line that starts with "time" is compared with the card's within a tolerance, and
// every other line exactly.
#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                  \
    do {                                                                             \
        cudaError_t error = (call);                                                  \
        if (error != cudaSuccess) {                                                  \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorName(error)); \
            exit(1);                                                                 \
        }                                                                            \
    } while (0)

template <class Work> void timed(const char *name, Work work) {
    cudaEvent_t start, stop;
    float ms;
    CHECK(cudaEventCreate(&start));
    CHECK(cudaEventCreate(&stop));
    CHECK(cudaEventRecord(start));
    work();
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    CHECK(cudaGetLastError());
    CHECK(cudaEventElapsedTime(&ms, start, stop));
    printf("time in us of %s: %.1f\n", name, 1000 * ms);
}

inline unsigned checksum(const void *data, size_t bytes) {
    unsigned sum = 2166136261u;
    for (size_t i = 0; i < bytes; i++) sum = (sum ^ ((const unsigned char *)data)[i]) * 16777619u;
    return sum;
}
