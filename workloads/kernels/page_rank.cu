// PageRank by pulling along incoming edges, with a tile of eight threads to a vertex.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

namespace cg = cooperative_groups;

constexpr float kDamping = 0.85f;
constexpr int kTile = 8;

extern "C" __global__ void share_out(const float *rank, const int *out_degree, float *share, int vertices) {
    const auto v = cg::this_grid().thread_rank();
    if (v < vertices) share[v] = out_degree[v] ? rank[v] / out_degree[v] : 0.0f;
}

extern "C" __global__ void pull(const int *offsets, const int *sources, const float *share, float *rank, int vertices) {
    const auto tile = cg::tiled_partition<kTile>(cg::this_thread_block());
    const int v = blockIdx.x * tile.meta_group_size() + tile.meta_group_rank();
    if (v >= vertices) return;
    float sum = 0.0f;
    for (int e = offsets[v] + tile.thread_rank(); e < offsets[v + 1]; e += tile.size()) sum += __ldg(&share[sources[e]]);
    sum = cg::reduce(tile, sum, cg::plus<float>());
    if (tile.thread_rank() == 0) rank[v] = (1.0f - kDamping) + kDamping * sum;
}

// A graph with skewed degrees, from uniform numbers: each 32 vertices share 512 incoming edges unevenly, and low
// vertices are the likeliest sources.
extern "C" __global__ void make_graph(const int *draws, int *offsets, int *sources, int *out_degree, int vertices) {
    const int v = blockIdx.x * 32 + threadIdx.x;
    int before = 0, total = 0;
    for (int i = 0; i < 32; i++) {
        if (i == threadIdx.x) before = total;
        total += 10000 / (draws[blockIdx.x * 32 + i] + 4);
    }
    offsets[v] = blockIdx.x * 512 + before * 512 / total;
    if (v == 0) offsets[vertices] = 16 * vertices;
    for (int e = 16 * v; e < 16 * v + 16; e++) {
        sources[e] = (long long)sources[e] * sources[e] / vertices;
        atomicAdd(&out_degree[sources[e]], 1);
    }
}

// One iteration, a thread to a vertex.
extern "C" __global__ void reference(const int *offsets, const int *sources, const int *out_degree, const float *rank, float *next) {
    const int v = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int e = offsets[v]; e < offsets[v + 1]; e++) sum += __fdividef(rank[sources[e]], out_degree[sources[e]]);
    next[v] = 1 - kDamping + kDamping * sum;
}
