// Breadth-first search from vertex 0, a launch to a level. The graph is in compressed sparse rows.

constexpr unsigned UNSEEN = ~0u;

// `starts` comes in holding random numbers below `degree`, which gives 1 to 2 * degree - 1 edges a vertex.
extern "C" __global__ void prepare(int *starts, unsigned *distance, unsigned *expected, int n, int degree) {
    const int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v <= n) starts[v] += v * degree;
    if (v < n) distance[v] = expected[v] = v == 0 ? 0 : UNSEEN;
}

// Threads that reach the same vertex store the same distance, so they need no atomic.
extern "C" __global__ void expand(const int *starts, const int *targets, unsigned *distance, int n, unsigned level) {
    const int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n || distance[v] != level) return;
    for (int edge = starts[v]; edge < starts[v + 1]; edge++) {
        const int neighbour = targets[edge];
        if (distance[neighbour] == UNSEEN) distance[neighbour] = level + 1;
    }
}

// The expected result, from one block with a queue, which starts with vertex 0 in it.
extern "C" __global__ void reference(const int *starts, const int *targets, unsigned *distance, int *queue) {
    __shared__ int length;
    if (threadIdx.x == 0) length = 1;
    for (int first = 0, end = 1, level = 1; first < end; first = end, end = length, level++) {
        __syncthreads();
        for (int i = first + threadIdx.x; i < end; i += blockDim.x) {
            for (int edge = starts[queue[i]], last = starts[queue[i] + 1]; edge < last; edge++) {
                const int v = targets[edge];
                if (atomicCAS(&distance[v], UNSEEN, level) == UNSEEN) queue[atomicAdd(&length, 1)] = v;
            }
        }
        __syncthreads();
    }
}
