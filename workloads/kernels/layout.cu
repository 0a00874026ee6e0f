// Data layout: the squared speed of each particle, from an array of structures and from a structure of arrays.

struct Particle {
    float x, y, z, vx, vy, vz, mass, charge;
};

__device__ float squared(float x, float y, float z) { return x * x + y * y + z * z; }

// Neighbouring lanes read 32 bytes apart, so each load uses an eighth of its sectors.
extern "C" __global__ void speed_aos(const Particle *particles, float *out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = squared(particles[i].vx, particles[i].vy, particles[i].vz);
}

// Each field is an array of n, so neighbouring lanes read neighbouring words.
extern "C" __global__ void speed_soa(const float *fields, float *out, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = squared(fields[3 * n + i], fields[4 * n + i], fields[5 * n + i]);
}

// The expected result for either layout, given the words between two particles and between two fields.
extern "C" __global__ void reference(const float *words, float *out, int n, int particle_step, int field_step) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = 0;
    for (int field = 3; field < 6; field++) {
        const float v = words[i * particle_step + field * field_step];
        sum += v * v;
    }
    out[i] = sum;
}
