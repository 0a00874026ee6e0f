// nvcc: -G
// The forces in a cloth of masses and springs, as a debug build of code that is full of small operators.

struct Vec3 {
    float x, y, z;

    __device__ Vec3 operator-(const Vec3 &other) const { return {x - other.x, y - other.y, z - other.z}; }
    __device__ Vec3 operator*(float scale) const { return {x * scale, y * scale, z * scale}; }
    __device__ void operator+=(const Vec3 &other) { x += other.x, y += other.y, z += other.z; }
    __device__ float length() const { return sqrtf(x * x + y * y + z * z); }
};

__device__ Vec3 spring(const Vec3 &from, const Vec3 &to, float rest, float stiffness) {
    Vec3 along = to - from;
    float length = along.length();
    return along * (stiffness * (length - rest) / length);
}

extern "C" __global__ void forces(const Vec3 *position, Vec3 *force, int side, float rest, float stiffness) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= side * side) return;
    int row = i / side, column = i % side;
    Vec3 total = {0, 0, -9.8f};
    if (column > 0) total += spring(position[i], position[i - 1], rest, stiffness);
    if (column < side - 1) total += spring(position[i], position[i + 1], rest, stiffness);
    if (row > 0) total += spring(position[i], position[i - side], rest, stiffness);
    if (row < side - 1) total += spring(position[i], position[i + side], rest, stiffness);
    force[i] = total;
}

// The expected result, a block to a row, with plain floats.
extern "C" __global__ void reference(const float *position, float *force, float rest, float stiffness) {
    const int side = blockDim.x, at = 3 * (blockIdx.x * side + threadIdx.x);
    force[at + 2] = -9.8f;
    for (int k = 0; k < 4; k++) {
        const int dx = (k == 0) - (k == 1), dy = (k == 2) - (k == 3), other = at + 3 * (dy * side + dx);
        if (threadIdx.x + dx >= side || blockIdx.x + dy >= side) continue;
        const float x = position[other] - position[at], y = position[other + 1] - position[at + 1], z = position[other + 2] - position[at + 2];
        const float pull = stiffness * (1 - rest / sqrtf(x * x + y * y + z * z));
        force[at] += pull * x, force[at + 1] += pull * y, force[at + 2] += pull * z;
    }
}
