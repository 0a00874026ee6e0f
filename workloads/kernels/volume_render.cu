// Marches rays through a cube of 8-bit densities, front to back, with trilinear sampling and an early exit.

constexpr float STEP = 0.05f, OPAQUE = 0.99f;

inline __device__ float3 operator+(float3 a, float3 b) { return make_float3(a.x + b.x, a.y + b.y, a.z + b.z); }
inline __device__ float3 operator*(float3 a, float s) { return make_float3(a.x * s, a.y * s, a.z * s); }
inline __device__ float mix(float a, float b, float t) { return a + t * (b - a); }

struct Ray {
    float3 origin, direction;
    float near, far;  // where it is inside the cube from -1 to 1
};

__device__ Ray eyeRay(int x, int y, int width, int height) {
    const float u = (x + 0.5f - 0.5f * width) / width, v = (y + 0.5f - 0.5f * height) / width;
    float3 d = make_float3(0.8f * u - 0.6f, v - 0.1f, 0.6f * u + 0.8f);
    d = d * rsqrtf(d.x * d.x + d.y * d.y + d.z * d.z);
    const float3 o = make_float3(1.8f, 0.3f, -2.4f);
    const float x0 = (-1 - o.x) / d.x, x1 = (1 - o.x) / d.x, y0 = (-1 - o.y) / d.y, y1 = (1 - o.y) / d.y, z0 = (-1 - o.z) / d.z, z1 = (1 - o.z) / d.z;
    return {o, d, fmaxf(fmaxf(fminf(x0, x1), fminf(y0, y1)), fminf(z0, z1)), fminf(fminf(fmaxf(x0, x1), fmaxf(y0, y1)), fmaxf(z0, z1))};
}

__device__ float3 toVoxels(float3 p, int side) { return (p + make_float3(1, 1, 1)) * (0.5f * (side - 1.01f)); }

extern "C" __global__ void march(const unsigned char *volume, int side, float2 *image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    const Ray ray = eyeRay(x, y, width, height);
    float light = 0, alpha = 0;
    for (float t = ray.near; t < ray.far; t += STEP) {
        const float3 p = toVoxels(ray.origin + ray.direction * t, side);
        const int i = p.x, j = p.y, k = p.z;
        const float fx = p.x - i, fy = p.y - j, fz = p.z - k;
        const unsigned char *front = volume + (k * side + j) * side + i, *back = front + side * side;
        const float density = mix(mix(mix(front[0], front[1], fx), mix(front[side], front[side + 1], fx), fy),
                                  mix(mix(back[0], back[1], fx), mix(back[side], back[side + 1], fx), fy), fz) * (1.0f / 255);
        if (density <= 0) continue;
        const float absorbed = (1 - alpha) * (1 - __expf(-20 * STEP * density));
        light += absorbed * density;
        alpha += absorbed;
        if (alpha > OPAQUE) break;
    }
    image[y * width + x] = make_float2(light, alpha);
}

// A ball of lumpy cloud that thins to nothing at its edge.
extern "C" __global__ void make_cloud(unsigned char *volume) {
    const int side = blockDim.x;
    const float x = 2.0f * threadIdx.x / side - 1, y = 2.0f * blockIdx.x / side - 1, z = 2.0f * blockIdx.y / side - 1;
    const float lumps = 0.3f + __sinf(7 * x) * __sinf(6 * y + 1) * __sinf(5 * z + 2);
    volume[(blockIdx.y * side + blockIdx.x) * side + threadIdx.x] = 255 * __saturatef(lumps) * __saturatef(3 * (0.9f - x * x - y * y - z * z));
}

// The expected result, from the optical depth and with no early exit, a block to a row.
extern "C" __global__ void reference(const unsigned char *volume, int side, float2 *image) {
    const Ray ray = eyeRay(threadIdx.x, blockIdx.x, blockDim.x, gridDim.x);
    float light = 0, depth = 0;
    for (int step = 0; ray.near + step * STEP < ray.far; step++) {
        const float3 p = toVoxels(ray.origin + ray.direction * (ray.near + step * STEP), side);
        float density = 0;
        for (int corner = 0; corner < 8; corner++) {
            const int i = (int)p.x + corner % 2, j = (int)p.y + corner / 2 % 2, k = (int)p.z + corner / 4;
            density += (1 - fabsf(p.x - i)) * (1 - fabsf(p.y - j)) * (1 - fabsf(p.z - k)) * volume[(k * side + j) * side + i] * (1.0f / 255);
        }
        light += density * (expf(-depth) - expf(-depth - 20 * STEP * density));
        depth += 20 * STEP * density;
    }
    image[blockIdx.x * blockDim.x + threadIdx.x] = make_float2(light, 1 - expf(-depth));
}
