// A query on a table stored by columns: select the rows that pass a filter, then total their revenue by group.

#include <cooperative_groups.h>

namespace cg = cooperative_groups;
typedef unsigned long long u64;

constexpr int GROUPS = 25;

// The threads that got here together take consecutive places with one atomic.
__device__ int take_place(int *counter) {
    cg::coalesced_group active = cg::coalesced_threads();
    int first;
    if (active.thread_rank() == 0) first = atomicAdd(counter, active.size());
    return active.shfl(first, 0) + active.thread_rank();
}

extern "C" __global__ void select_rows(const short *day, const int *quantity, int rows, int from, int to, int limit, int *selected, int *count) {
    for (int row = blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += gridDim.x * blockDim.x)
        if (day[row] >= from && day[row] < to && quantity[row] < limit) selected[take_place(count)] = row;
}

extern "C" __global__ void total_by_group(const int *selected, const int *count, const char *group, const long long *price, const int *quantity, u64 *totals) {
    __shared__ u64 local[GROUPS];
    cg::thread_block block = cg::this_thread_block();
    if (block.thread_rank() < GROUPS) local[block.thread_rank()] = 0;
    block.sync();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < *count; i += gridDim.x * blockDim.x) {
        const int row = selected[i];
        atomicAdd(&local[group[row]], price[row] * quantity[row]);
    }
    block.sync();
    if (block.thread_rank() < GROUPS) atomicAdd(&totals[block.thread_rank()], local[block.thread_rank()]);
}

// The expected result in one pass.
extern "C" __global__ void reference(const short *day, const int *quantity, int rows, int from, int to, int limit, const char *group, const long long *price, u64 *totals) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows && from <= day[row] && day[row] < to && quantity[row] < limit) atomicAdd(&totals[group[row]], price[row] * quantity[row]);
}
