// Rotates an RGBA image about its centre, with bilinear sampling in 8-bit fixed point. What falls outside is black.

// Where a pixel comes from, in 256ths of a pixel. The cosine and sine are in 65,536ths.
__device__ int2 origin_of(int x, int y, int side, int cosine, int sine) {
    const int dx = x - side / 2, dy = y - side / 2;
    return {(dx * cosine + dy * sine) / 256 + side * 128, (dy * cosine - dx * sine) / 256 + side * 128};
}

__device__ bool is_inside(int2 p, int side) { return p.x >= 0 && p.y >= 0 && p.x / 256 < side - 1 && p.y / 256 < side - 1; }

extern "C" __global__ void rotate(const uchar4 *in, uchar4 *out, int side, int cosine, int sine) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= side || y >= side) return;
    const int2 p = origin_of(x, y, side, cosine, sine);
    uchar4 colour = {};
    if (is_inside(p, side)) {
        const uchar4 *corner = in + p.y / 256 * side + p.x / 256;
        const uchar4 a = corner[0], b = corner[1], c = corner[side], d = corner[side + 1];
        const int u = p.x % 256, v = p.y % 256;
        const auto mix = [=](int a, int b, int c, int d) -> unsigned char {
            return ((a * (256 - u) + b * u) * (256 - v) + (c * (256 - u) + d * u) * v) >> 16;
        };
        colour = {mix(a.x, b.x, c.x, d.x), mix(a.y, b.y, c.y, d.y), mix(a.z, b.z, c.z, d.z), mix(a.w, b.w, c.w, d.w)};
    }
    out[y * side + x] = colour;
}

// The expected result, a byte at a time. A block takes a row.
extern "C" __global__ void reference(const unsigned char *in, unsigned char *out, int side, int cosine, int sine) {
    for (int x = threadIdx.x; x < side; x += blockDim.x) {
        const int2 p = origin_of(x, blockIdx.x, side, cosine, sine);
        if (!is_inside(p, side)) continue;
        for (int channel = 0; channel < 4; channel++) {
            int sum = 0;
            for (int k = 0; k < 4; k++)
                sum += in[(((p.y >> 8) + k / 2) * side + (p.x >> 8) + k % 2) * 4 + channel] *
                       (k % 2 ? p.x & 255 : 256 - (p.x & 255)) * (k / 2 ? p.y & 255 : 256 - (p.y & 255));
            out[(blockIdx.x * side + x) * 4 + channel] = sum >> 16;
        }
    }
}
