// A software rasteriser, a thread to a triangle. A pixel keeps the greatest depth, with its triangle in the low half.

__device__ int edge(char2 a, char2 b, int x, int y) { return (b.x - a.x) * (y - a.y) - (b.y - a.y) * (x - a.x); }

extern "C" __global__ void draw(const short2 *centres, const char2 *corners, const ushort3 *depths, unsigned long long *frame, int n, int side) {
    const int t = blockIdx.x * blockDim.x + threadIdx.x;
    if (t >= n) return;
    const char2 a = corners[3 * t], b = corners[3 * t + 1], c = corners[3 * t + 2];
    const int area = edge(a, b, c.x, c.y);
    if (area <= 0) return;
    const short2 o = centres[t];
    const ushort3 z = depths[t];
    const int left = max(min(a.x, min(b.x, c.x)), -o.x), right = min(max(a.x, max(b.x, c.x)), side - 1 - o.x);
    const int top = max(min(a.y, min(b.y, c.y)), -o.y), bottom = min(max(a.y, max(b.y, c.y)), side - 1 - o.y);
    for (int y = top; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            const int u = edge(b, c, x, y), v = edge(c, a, x, y), w = area - u - v;
            if ((u | v | w) < 0) continue;
            const unsigned long long depth = (u * z.x + v * z.y + w * z.z) / area;
            atomicMax(&frame[(o.y + y) * side + o.x + x], depth << 32 | t);
        }
}

// The expected result, a block to a triangle and a thread to each pixel that it could cover.
extern "C" __global__ void reference(const short2 *centres, const char2 *corners, const unsigned short *depths, unsigned long long *frame, int side) {
    const int t = blockIdx.x, x = threadIdx.x - 7, y = threadIdx.y - 7;
    const unsigned column = centres[t].x + x, row = centres[t].y + y;
    int area = 0, sum = 0;
    for (int k = 0; k < 3; k++) {
        const int weight = edge(corners[3 * t + (k + 1) % 3], corners[3 * t + (k + 2) % 3], x, y);
        if (weight < 0) return;
        area += weight, sum += weight * depths[3 * t + k];
    }
    if (area && column < side && row < side) atomicMax(&frame[row * side + column], (unsigned long long)(sum / area) << 32 | t);
}
