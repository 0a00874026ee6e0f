// A finite-volume step of the shallow-water equations with Rusanov's flux, in double precision, on a periodic grid.

typedef double real;
static constexpr real GRAVITY = 9.81;

struct State {
    real h, hu, hv;
};

static __device__ inline State load(const real *q, int i, int j, int nx, int ny) {
    const size_t plane = (size_t)nx * ny, at = (size_t)j * nx + i;
    return {q[at], q[plane + at], q[2 * plane + at]};
}

static __device__ inline State turned(const State &s) { return {s.h, s.hv, s.hu}; }

// The flux through a face whose normal is along u.
static __device__ inline State rusanov(const State &l, const State &r) {
    const real ul = l.hu / l.h, ur = r.hu / r.h;
    const real speed = fmax(fabs(ul) + sqrt(GRAVITY * l.h), fabs(ur) + sqrt(GRAVITY * r.h));
    State f;
    f.h = 0.5 * (l.hu + r.hu - speed * (r.h - l.h));
    f.hu = 0.5 * (l.hu * ul + r.hu * ur + 0.5 * GRAVITY * (l.h * l.h + r.h * r.h) - speed * (r.hu - l.hu));
    f.hv = 0.5 * (l.hv * ul + r.hv * ur - speed * (r.hv - l.hv));
    return f;
}

extern "C" __global__ void advance(const real *q, real *next, int nx, int ny, real dt_dx) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    const int j = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= nx || j >= ny) return;
    const State c = load(q, i, j, nx, ny);
    const State west = rusanov(load(q, i == 0 ? nx - 1 : i - 1, j, nx, ny), c);
    const State east = rusanov(c, load(q, i == nx - 1 ? 0 : i + 1, j, nx, ny));
    const State south = turned(rusanov(turned(load(q, i, j == 0 ? ny - 1 : j - 1, nx, ny)), turned(c)));
    const State north = turned(rusanov(turned(c), turned(load(q, i, j == ny - 1 ? 0 : j + 1, nx, ny))));
    const size_t plane = (size_t)nx * ny, at = (size_t)j * nx + i;
    next[at] = c.h - dt_dx * (east.h - west.h + north.h - south.h);
    next[plane + at] = c.hu - dt_dx * (east.hu - west.hu + north.hu - south.hu);
    next[2 * plane + at] = c.hv - dt_dx * (east.hv - west.hv + north.hv - south.hv);
}

// The expected result, face by face along each outward normal. A cell's own flux cancels over its four faces.
extern "C" __global__ void reference(const real *q, real *next, int nx, int ny, real dt_dx) {
    for (int i = threadIdx.x, j = blockIdx.x; i < nx; i += blockDim.x) {
        const State c = load(q, i, j, nx, ny);
        State s = c;
        for (int face = 0; face < 4; face++) {
            const int dx = (face == 0) - (face == 1), dy = (face == 2) - (face == 3);
            const State o = load(q, (i + dx + nx) % nx, (j + dy + ny) % ny, nx, ny);
            const real u = (o.hu * dx + o.hv * dy) / o.h, pressure = GRAVITY * o.h * o.h / 2;
            const real speed = fmax(fabs(u) + sqrt(GRAVITY * o.h), fabs(dx ? c.hu : c.hv) / c.h + sqrt(GRAVITY * c.h));
            s.h -= dt_dx / 2 * (o.h * u - speed * (o.h - c.h));
            s.hu -= dt_dx / 2 * (o.hu * u + pressure * dx - speed * (o.hu - c.hu));
            s.hv -= dt_dx / 2 * (o.hv * u + pressure * dy - speed * (o.hv - c.hv));
        }
        next[j * nx + i] = s.h, next[(ny + j) * nx + i] = s.hu, next[(2 * ny + j) * nx + i] = s.hv;
    }
}
