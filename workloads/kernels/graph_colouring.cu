// Greedy colouring: a vertex that outranks its uncoloured neighbours takes the first colour that none has. 0 is no colour.

extern "C" __global__ void colour_round(const int *offsets, const int *edges, const int *priority, const int *before, int *after, int n) {
    int v = blockIdx.x * blockDim.x + threadIdx.x;
    if (v >= n) return;
    int colour = before[v];
    if (colour == 0) {
        unsigned used = 1;
        bool first = true;
        for (int e = offsets[v]; e < offsets[v + 1]; e++) {
            int w = edges[e];
            if (before[w] == 0 && priority[w] > priority[v]) {
                first = false;
                break;
            }
            used |= 1u << before[w];
        }
        if (first) colour = __ffs(~used) - 1;
    }
    after[v] = colour;
}

extern "C" __global__ void make_offsets(const int *degrees, int *offsets, int n) {
    for (int v = 0, sum = 0; v < n; v++) offsets[v + 1] = sum += degrees[v];
}

// The expected result, from one block, which notes the round in which each vertex was coloured.
extern "C" __global__ void reference(const int *offsets, const int *edges, const int *priority, int *when, int *colour, int n) {
    for (int round = 1; round <= 3; round++) {
        for (int v = threadIdx.x; v < n; v += blockDim.x) {
            int ahead = colour[v];
            for (int e = offsets[v]; e < offsets[v + 1]; e++) ahead += !colour[edges[e]] && priority[edges[e]] > priority[v];
            if (!ahead) when[v] = round;
        }
        __syncthreads();
        for (int v = threadIdx.x; v < n; v += blockDim.x) {
            if (when[v] != round) continue;
            int c = 1;
            for (int e = offsets[v]; e < offsets[v + 1]; e++)
                if (when[edges[e]] && when[edges[e]] < round && colour[edges[e]] == c) c++, e = offsets[v] - 1;
            colour[v] = c;
        }
        __syncthreads();
    }
}
