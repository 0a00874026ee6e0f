// nvcc: -lineinfo --use_fast_math
// Smooths a depth image but keeps its edges. A depth of zero is a hole, which is left alone and never averaged in.

__global__ void bilateralKernel(const unsigned short *src, float *dst, int cols, int rows, int radius, float sigmaSpace, float sigmaDepth)
{
    int x = threadIdx.x + blockIdx.x * blockDim.x;
    int y = threadIdx.y + blockIdx.y * blockDim.y;
    if (x >= cols || y >= rows)
        return;

    int centre = src[y * cols + x];
    if (centre == 0) {
        dst[y * cols + x] = 0;
        return;
    }

    float sum = 0, norm = 0;
    for (int cy = max(y - radius, 0); cy <= min(y + radius, rows - 1); ++cy) {
        for (int cx = max(x - radius, 0); cx <= min(x + radius, cols - 1); ++cx) {
            int depth = src[cy * cols + cx];
            if (depth == 0)
                continue;
            float space2 = (x - cx) * (x - cx) + (y - cy) * (y - cy);
            float depth2 = (centre - depth) * (centre - depth);
            float weight = expf(-space2 / (2 * sigmaSpace * sigmaSpace) - depth2 / (2 * sigmaDepth * sigmaDepth));
            sum += depth * weight;
            norm += weight;
        }
    }
    dst[y * cols + x] = sum / norm;
}

// The expected result as a correction to the centre, a block to a row.
extern "C" __global__ void reference(const unsigned short *in, float *out, int radius, float sigma_space, float sigma_depth)
{
    const int x = threadIdx.x, y = blockIdx.x, width = blockDim.x;
    const float centre = in[y * width + x];
    float shift = 0, total = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++) {
            if ((unsigned)(x + dx) >= width || (unsigned)(y + dy) >= gridDim.x) continue;
            const float depth = in[(y + dy) * width + x + dx], z = (depth - centre) / sigma_depth;
            const float weight = depth ? expf(-0.5f * z * z) * expf(-0.5f * (dx * dx + dy * dy) / sigma_space / sigma_space) : 0;
            shift += weight * (depth - centre), total += weight;
        }
    out[y * width + x] = centre ? centre + shift / total : 0;
}
