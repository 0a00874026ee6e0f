// All-pairs gravity. A body is (x, y, z, mass), and n is a multiple of the block size, 64.
extern "C" __global__ void nbody(const float4 *bodies, float4 *acceleration, int n, float softening) {
    __shared__ float4 tile[64];
    const int i = blockIdx.x * 64 + threadIdx.x;
    const float4 me = bodies[i];
    float ax = 0, ay = 0, az = 0;
    for (int first = 0; first < n; first += 64) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 8
        for (int k = 0; k < 64; k++) {
            const float4 other = tile[k];
            const float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
            const float inverse = rsqrtf(softening + dx * dx + dy * dy + dz * dz);
            const float pull = other.w * inverse * inverse * inverse;
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        __syncthreads();
    }
    acceleration[i] = make_float4(ax, ay, az, 0);
}

// The expected result, with no tile and with a power in place of the root.
extern "C" __global__ void reference(const float4 *bodies, float4 *acceleration, int n, float softening) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const float4 me = bodies[i];
    float4 sum = {};
    for (int k = 0; k < n; k++) {
        const float4 d = {bodies[k].x - me.x, bodies[k].y - me.y, bodies[k].z - me.z};
        const float pull = bodies[k].w * __powf(softening + d.x * d.x + d.y * d.y + d.z * d.z, -1.5f);
        sum = {sum.x + pull * d.x, sum.y + pull * d.y, sum.z + pull * d.z};
    }
    acceleration[i] = sum;
}
