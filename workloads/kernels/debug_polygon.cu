// nvcc: -G
// The winding number of a polygon about each point, as a debug build with the polygon in shared memory.

struct Point {
    int x, y;
};

__device__ int side(Point a, Point b, Point p) { return (b.x - a.x) * (p.y - a.y) - (p.x - a.x) * (b.y - a.y); }

extern "C" __global__ void winding_numbers(const Point *points, int n, const Point *corners, int count, int *out) {
    __shared__ Point polygon[64];
    if (threadIdx.x < count) polygon[threadIdx.x] = corners[threadIdx.x];
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    Point p = points[i];
    int winding = 0;
    for (int k = 0; k < count; k++) {
        Point a = polygon[k], b = polygon[(k + 1) % count];
        if (a.y <= p.y) {
            if (b.y > p.y && side(a, b, p) > 0) winding++;
        } else if (b.y <= p.y && side(a, b, p) < 0) {
            winding--;
        }
    }
    out[i] = winding;
}

// The expected result, with the point as the origin.
extern "C" __global__ void reference(const Point *points, int n, const Point *corners, int count, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    for (int a = count - 1, b = 0; b < count; a = b++) {
        int ay = corners[a].y - points[i].y, by = corners[b].y - points[i].y, rise = (by > 0) - (ay > 0);
        if (rise * ((corners[a].x - points[i].x) * by - (corners[b].x - points[i].x) * ay) > 0) out[i] += rise;
    }
}
