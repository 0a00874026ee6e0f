// Counts the triangles at each vertex of a graph whose edges point upward, by intersecting two sorted lists an edge.

#include <cstdint>

using vid_t = uint32_t;
using eid_t = uint32_t;

__device__ __forceinline__ uint32_t intersect(const vid_t *a, const vid_t *a_end, const vid_t *b, const vid_t *b_end) {
    uint32_t count = 0;
    while (a < a_end && b < b_end) {
        const vid_t x = *a, y = *b;
        if (x == y) {
            ++count, ++a, ++b;
        } else if (x < y) {
            ++a;
        } else {
            ++b;
        }
    }
    return count;
}

__global__ void count_triangles(const eid_t *row_ptr, const vid_t *src, const vid_t *dst, uint32_t *triangles, size_t num_edges) {
    for (size_t e = blockDim.x * blockIdx.x + threadIdx.x; e < num_edges; e += blockDim.x * gridDim.x) {
        const vid_t u = src[e], v = dst[e];
        const uint32_t found = intersect(dst + row_ptr[u], dst + row_ptr[u + 1], dst + row_ptr[v], dst + row_ptr[v + 1]);
        if (found) atomicAdd(triangles + u, found);
    }
}

// Vertices with 1 to 23 edges, to vertices at most 127 above. `dst` comes holding the gaps between neighbours, and the
// last 128 vertices have no edges of their own.
extern "C" __global__ void make_graph(const uint8_t *jitter, eid_t *row_ptr, vid_t *src, vid_t *dst, vid_t n) {
    const vid_t u = blockIdx.x * blockDim.x + threadIdx.x;
    if (u > n + 128) return;
    const auto start = [&](vid_t v) { return v > 0 && v < n ? 12 * v + jitter[v] : 12 * min(v, n); };
    row_ptr[u] = start(u);
    for (eid_t e = start(u), v = u; e < start(u + 1); e++) src[e] = u, dst[e] = v += dst[e];
}

// The expected result, by marking each vertex's neighbours.
extern "C" __global__ void reference(const eid_t *row_ptr, const vid_t *dst, uint32_t *triangles, vid_t n) {
    const vid_t u = blockIdx.x * blockDim.x + threadIdx.x;
    if (u >= n) return;
    bool marked[256] = {};
    for (eid_t e = row_ptr[u]; e < row_ptr[u + 1]; e++) marked[dst[e] - u] = true;
    uint32_t count = 0;
    for (eid_t e = row_ptr[u]; e < row_ptr[u + 1]; e++)
        for (eid_t f = row_ptr[dst[e]]; f < row_ptr[dst[e] + 1]; f++) count += marked[dst[f] - u];
    triangles[u] = count;
}
