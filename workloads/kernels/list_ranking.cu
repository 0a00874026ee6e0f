// Wyllie's pointer jumping on a forest. A node holds an ancestor in x, and the distance to it in y.

extern "C" __global__ void jump(const int2 *__restrict__ in, int2 *__restrict__ out, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v < n) {
        int2 node = in[v], ancestor = in[node.x];
        out[v] = make_int2(ancestor.x, node.y + ancestor.y);
    }
}

// Each node but the 100 roots hangs from one of the earlier nodes.
extern "C" __global__ void make_forest(const unsigned *draws, int2 *nodes, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v < n) nodes[v] = v < 100 ? make_int2(v, 0) : make_int2(v - 1 - draws[v] % (v / 2), 1);
}

// The expected result, a step at a time.
extern "C" __global__ void reference(const int2 *nodes, int2 *out, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x, at = v, depth = 0;
    if (v >= n) return;
    for (; depth < 32 && at >= 100; depth++) at = nodes[at].x;
    out[v] = make_int2(at, depth);
}
