// Smith-Waterman scores for pairs of DNA sequences. A block fills one pair's table an anti-diagonal at a time.

constexpr int LENGTH = 96, MATCH = 2, MISMATCH = -1, GAP = -2;

extern "C" __global__ void align(const char *first, const char *second, int *scores) {
    __shared__ char across[LENGTH];
    __shared__ int diagonals[3][LENGTH + 1];
    const int row = threadIdx.x;
    const char mine = first[blockIdx.x * LENGTH + row];
    across[row] = second[blockIdx.x * LENGTH + row];
    for (int d = 0; d < 3; d++) diagonals[d][row] = diagonals[d][row + 1] = 0;
    __syncthreads();
    int best = 0;
    for (int d = 0; d < 2 * LENGTH - 1; d++) {
        const int *older = diagonals[(d + 1) % 3], *old = diagonals[(d + 2) % 3], column = d - row;
        if (column >= 0 && column < LENGTH) {
            const int paired = older[row] + (mine == across[column] ? MATCH : MISMATCH);
            const int score = max(max(paired, 0), max(old[row], old[row + 1]) + GAP);
            diagonals[d % 3][row + 1] = score;
            best = max(best, score);
        }
        __syncthreads();
    }
    atomicMax(&scores[blockIdx.x], best);
}

// The expected result, a thread to a pair and a row at a time.
extern "C" __global__ void reference(const char *first, const char *second, int *scores, int pairs) {
    const int pair = blockIdx.x * blockDim.x + threadIdx.x;
    if (pair >= pairs) return;
    int above[LENGTH] = {}, best = 0;
    for (int row = 0; row < LENGTH; row++) {
#pragma unroll 2
        for (int column = 0, left = 0, corner = 0; column < LENGTH; column++) {
            const bool same = first[pair * LENGTH + row] == second[pair * LENGTH + column];
            left = max(max(corner + (same ? MATCH : MISMATCH), 0), max(left, above[column]) + GAP);
            corner = above[column];
            above[column] = left;
            best = max(best, left);
        }
    }
    scores[pair] = best;
}
