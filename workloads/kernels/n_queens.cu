// Counts the ways to place n queens. A thread's index places the first rows, and it backtracks through the rest
// with a stack of its own.

constexpr int FIXED_ROWS = 5, MOST_ROWS = 16;

struct Attacks {
    unsigned columns, left, right;

    __device__ unsigned all() const { return columns | left | right; }
    __device__ Attacks after(unsigned queen) const { return {columns | queen, (left | queen) << 1, (right | queen) >> 1}; }
};

extern "C" __global__ void count_solutions(unsigned *total, int n) {
    const unsigned board = (1u << n) - 1;
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    Attacks stack[MOST_ROWS] = {};
    for (int row = 0; row < FIXED_ROWS; row++, index /= n) {
        const unsigned queen = 1u << index % n;
        if (stack[0].all() & queen) return;
        stack[0] = stack[0].after(queen);
    }
    if (index > 0) return;
    unsigned untried[MOST_ROWS] = {board & ~stack[0].all()}, found = 0;
    for (int depth = 0; depth >= 0;) {
        if (untried[depth] == 0) {
            depth--;
            continue;
        }
        const unsigned queen = untried[depth] & -untried[depth];
        untried[depth] ^= queen;
        const Attacks next = stack[depth].after(queen);
        if (next.columns == board) {
            found++;
        } else {
            stack[++depth] = next;
            untried[depth] = board & ~next.all();
        }
    }
    if (found > 0) atomicAdd(total, found);
}
