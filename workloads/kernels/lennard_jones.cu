// Lennard-Jones forces in double precision, from each atom's list of neighbours.

struct Atom {
    double x, y, z;
};

// `atoms` comes in holding small displacements. Puts them on a cubic lattice, and lists the 26 around each.
extern "C" __global__ void make_crystal(Atom *atoms, int *neighbours, int side) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x, n = side * side * side;
    if (i >= n) return;
    atoms[i] = {atoms[i].x + 1.1 * (i % side), atoms[i].y + 1.1 * (i / side % side), atoms[i].z + 1.1 * (i / side / side)};
    for (int cell = 0, k = 0; cell < 27; cell++)
        if (cell != 13) neighbours[k++ * n + i] = (i + n + cell % 3 - 1 + (cell / 3 % 3 - 1 + (cell / 9 - 1) * side) * side) % n;
}

extern "C" __global__ void forces(const Atom *atoms, const int *neighbours, Atom *out, int n, int count, double cutoff) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const Atom me = atoms[i];
    Atom force = {};
    for (int k = 0; k < count; k++) {
        const Atom other = atoms[neighbours[k * n + i]];
        const double dx = me.x - other.x, dy = me.y - other.y, dz = me.z - other.z, squared = dx * dx + dy * dy + dz * dz;
        if (squared >= cutoff * cutoff) continue;
        const double inverse = 1 / squared, sixth = inverse * inverse * inverse, push = 24 * inverse * sixth * (2 * sixth - 1);
        force = {force.x + push * dx, force.y + push * dy, force.z + push * dz};
    }
    out[i] = force;
}

// The expected result, from the distance itself.
extern "C" __global__ void reference(const double *atoms, const int *neighbours, double *out, int n, int count, double cutoff) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    double force[3] = {};
#pragma unroll 1
    for (int k = 0; k < count; k++) {
        double d[3];
        for (int axis = 0; axis < 3; axis++) d[axis] = atoms[3 * i + axis] - atoms[3 * neighbours[k * n + i] + axis];
        const double u = rsqrt(d[0] * d[0] + d[1] * d[1] + d[2] * d[2]), u4 = u * u * u * u;
        for (int axis = 0; axis < 3; axis++) force[axis] += u * cutoff > 1 ? (48 * u4 * u * u - 24) * u4 * u4 * d[axis] : 0;
    }
    for (int axis = 0; axis < 3; axis++) out[3 * i + axis] = force[axis];
}
