// Traces a scene of shiny spheres, with shadows and up to three bounces. A sphere is four random numbers in 0..1.

template <class Real>
struct Vector {
    Real x, y, z;

    __device__ Vector operator+(Vector b) const { return {x + b.x, y + b.y, z + b.z}; }
    __device__ Vector operator-(Vector b) const { return {x - b.x, y - b.y, z - b.z}; }
    __device__ Vector operator*(Real s) const { return {x * s, y * s, z * s}; }
    __device__ Real dot(Vector b) const { return x * b.x + y * b.y + z * b.z; }
    __device__ Vector unit() const { return *this * (1 / sqrt(dot(*this))); }
};

template <class Real>
struct Scene {
    using V = Vector<Real>;
    const float4 *spheres;
    int count;

    __device__ V centre(int s) const { return {spheres[s].x * 8 - 4, spheres[s].y * 6 - 3, spheres[s].z * 4 + 5}; }

    // The nearest sphere along a ray, or -1.
    __device__ int hit(V origin, V direction, Real &distance) const {
        int nearest = -1;
        distance = 1e9f;
        for (int s = 0; s < count; s++) {
            const V offset = centre(s) - origin;
            const Real radius = spheres[s].w * 0.5f + 0.5f, along = offset.dot(direction);
            const Real inside = along * along - offset.dot(offset) + radius * radius;
            if (inside < 0) continue;
            const Real t = along - sqrt(inside);
            if (t > Real(0.01) && t < distance) {
                distance = t;
                nearest = s;
            }
        }
        return nearest;
    }

    __device__ Real shade(int x, int y, int width, int height) const {
        const V light = V{-1, 2, -2}.unit();
        V origin = {}, direction = V{x - width / Real(2), height / Real(2) - y, Real(width)}.unit();
        Real brightness = 0, share = 1, distance;
        for (int bounce = 0; bounce < 3; bounce++, share *= Real(0.4)) {
            const int sphere = hit(origin, direction, distance);
            if (sphere < 0) return brightness + share * (Real(0.3) + Real(0.2) * direction.y);
            origin = origin + direction * distance;
            const V normal = (origin - centre(sphere)).unit();
            const Real lit = normal.dot(light);
            if (lit > 0 && hit(origin, light, distance) < 0) brightness += share * lit;
            direction = direction - normal * (2 * normal.dot(direction));
        }
        return brightness;
    }
};

extern "C" __global__ void render(const float4 *spheres, int count, float *image, int width, int height) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * width + x] = Scene<float>{spheres, count}.shade(x, y, width, height);
}

// The rows from `top` on, in double precision, a block to a row.
extern "C" __global__ void reference(const float4 *spheres, int count, float *rows, int width, int height, int top) {
    for (int x = threadIdx.x; x < width; x += blockDim.x)
        rows[blockIdx.x * width + x] = Scene<double>{spheres, count}.shade(x, top + blockIdx.x, width, height);
}
