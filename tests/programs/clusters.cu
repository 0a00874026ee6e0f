// Clusters whose size is given at the launch: their registers, distributed shared memory, and the launches that fail.
#include <cooperative_groups.h>
#include <cstdio>
namespace cg = cooperative_groups;

__global__ void whereabouts(unsigned *out) {
    const auto cluster = cg::this_cluster();
    const dim3 index = cluster.block_index(), size = cluster.dim_blocks(), own = __clusterIdx(), all = __clusterGridDimInClusters();
    const unsigned words[] = {index.x, index.y, index.z, size.x, size.y, size.z, own.x, own.y, own.z, all.x, all.y, all.z,
                              cluster.block_rank(), cluster.num_blocks(), __clusterDimIsSpecified()};
    out += cg::this_grid().block_rank();
    for (unsigned word : words) *out = *out * 31 + word;
}

// Each lane goes to another block, with every width and several atomics.
__global__ void reach(unsigned *out) {
    struct Tile { int4 wide[32]; signed char narrow[32]; short half[32]; float sum; unsigned long long big; int least; };
    __shared__ Tile tile;
    const auto cluster = cg::this_cluster();
    const int t = threadIdx.x, rank = cluster.block_rank(), blocks = cluster.num_blocks();
    Tile *const next = cluster.map_shared_rank(&tile, (rank + t) % blocks);
    if (t == 0) tile.sum = 0, tile.big = 0, tile.least = 0;
    cluster.sync();
    next->wide[t] = {t, rank, -t, 7}, next->narrow[t] = -t - rank, next->half[t] = -300 * rank;
    atomicAdd(&next->sum, t), atomicAdd(&next->big, 1ull << (20 + t / 2)), atomicMin(&next->least, -t * rank);
    cluster.sync();
    const Tile *const other = cluster.map_shared_rank(&tile, (rank + 1) % blocks);
    const int4 wide = other->wide[t];
    out += blockIdx.x * 32 + t;
    *out = wide.x + 3 * wide.y + 5 * wide.z + wide.w + 11 * other->narrow[t] + other->half[t] + int(other->sum) + (other->big >> 18) + other->least;
    *out += 1000 * __isShared(next) + 2000 * __isClusterShared(next) + 4000 * __isGlobal(next) + 8000 * cluster.query_shared_rank(next);
    cluster.sync();
}

// Blocks and warps that have exited count as having arrived.
__global__ void stragglers(unsigned *out) {
    const auto cluster = cg::this_cluster();
    for (unsigned round = 0; round <= cluster.block_rank() + threadIdx.x / 32; round++) {
        cluster.barrier_arrive();
        atomicAdd(out + blockIdx.x, round);
        cluster.barrier_wait();
    }
}

__global__ void __cluster_dims__(2, 1, 1) pairs(unsigned *out) { out[blockIdx.x] = cg::this_cluster().block_rank(); }

unsigned *out;
cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};

cudaLaunchConfig_t shaped(dim3 grid, dim3 size, unsigned threads) {
    attribute.val.clusterDim = {size.x, size.y, size.z};
    return {grid, threads, 0, 0, &attribute, size.x > 0};
}

void run(const char *what, void (*kernel)(unsigned *), dim3 grid, dim3 size, unsigned threads) {
    const auto config = shaped(grid, size, threads);
    unsigned words[1024], digest = 0;
    cudaMemset(out, 0, sizeof words);
    const cudaError_t error = cudaLaunchKernelEx(&config, kernel, out);
    cudaGetLastError(), cudaMemcpy(words, out, sizeof words, cudaMemcpyDeviceToHost);
    for (unsigned word : words) digest = digest * 1000003 + word;
    printf("%s: %s %08x\n", what, cudaGetErrorName(error), digest), fflush(stdout);
}

void describe(const char *what, void (*kernel)(unsigned *)) {
    cudaFuncAttributes a;
    cudaFuncGetAttributes(&a, kernel);
    auto config = shaped(16, 0, 32);
    int largest = -1, count = -1;
    const auto error = cudaOccupancyMaxPotentialClusterSize(&largest, kernel, &config);
    config = shaped(16, 2, 1024);
    cudaOccupancyMaxActiveClusters(&count, kernel, &config);
    printf("%s: must be set %d, required %d %d %d, non-portable %d, largest %d (%s), pairs that fit %d\n", what, a.clusterDimMustBeSet,
           a.requiredClusterWidth, a.requiredClusterHeight, a.requiredClusterDepth, a.nonPortableClusterSizeAllowed, largest,
           cudaGetErrorName(error), count);
}

int main() {
    cudaMalloc(&out, 4096);
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0), printf("clusterLaunch %d\n", properties.clusterLaunch);
    run("no clusters", whereabouts, {6, 2, 2}, 0, 1);
    run("clusters of one", whereabouts, {6, 2, 2}, 1, 1);
    run("three dimensions", whereabouts, {4, 6, 4}, {2, 2, 2}, 1);
    run("three by two", whereabouts, {90, 4}, {3, 2}, 1);
    run("sevens", whereabouts, 1001, 7, 1);
    for (unsigned size : {0, 1, 2, 5, 8}) run("reach", reach, size ? 2 * size : 2, size, 32);
    run("a fixed size", pairs, 6, 0, 1);
    run("the same size again", pairs, 6, 2, 1);
    run("another size", pairs, 12, 4, 1);
    run("a grid that is no multiple", whereabouts, 7, 2, 1);
    run("too large to be portable", whereabouts, 32, 16, 1);
    describe("whereabouts", whereabouts), describe("pairs", pairs);
    cudaFuncSetAttribute(whereabouts, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    describe("whereabouts", whereabouts);
    run("allowed to be", whereabouts, 32, 16, 1);
    run("too large for the card", whereabouts, 64, 32, 1);
    printf("changing a fixed size: %s\n", cudaGetErrorName(cudaFuncSetAttribute(pairs, cudaFuncAttributeRequiredClusterWidth, 4)));
    run("stragglers", stragglers, 8, 4, 96);
}
