// One round of Bellman-Ford on an edge list: each edge offers its target a way through its source.

struct Edge {
    int source, target;
};

extern "C" __global__ void relax(const Edge *edges, const unsigned char *weights, const unsigned *before,
                                 unsigned *after, int *changed, int count) {
    bool improved = false;
    for (int e = blockIdx.x * blockDim.x + threadIdx.x; e < count; e += gridDim.x * blockDim.x) {
        const Edge edge = edges[e];
        const unsigned offer = before[edge.source] + weights[e];
        if (offer < after[edge.target]) improved |= atomicMin(&after[edge.target], offer) > offer;
    }
    if (__syncthreads_or(improved) && threadIdx.x == 0) *changed = 1;
}

// The expected result, with every offer made.
extern "C" __global__ void reference(const int *ends, const unsigned char *weights, const unsigned *before,
                                     unsigned *after, int count) {
    const int e = blockIdx.x * blockDim.x + threadIdx.x;
    if (e < count) atomicMin(&after[ends[2 * e + 1]], before[ends[2 * e]] + weights[e]);
}
