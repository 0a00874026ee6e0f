// A time step of the acoustic wave equation, eighth order in space. The fields have a border of RADIUS cells.

#define RADIUS 4
#define BDIMX 32
#define BDIMY 16

__constant__ float c_coeff[RADIUS + 1] = {-205.0f / 72, 8.0f / 5, -1.0f / 5, 8.0f / 315, -1.0f / 560};

__global__ void wave_step(float *__restrict__ d_prev, const float *__restrict__ d_curr, const float *__restrict__ d_vel, int pitch) {
    __shared__ float s_data[BDIMY + 2 * RADIUS][BDIMX + 2 * RADIUS];
    int ix = blockIdx.x * BDIMX + threadIdx.x + RADIUS;
    int iz = blockIdx.y * BDIMY + threadIdx.y + RADIUS;
    int tx = threadIdx.x + RADIUS;
    int tz = threadIdx.y + RADIUS;
    int idx = iz * pitch + ix;

    s_data[tz][tx] = d_curr[idx];
    if (threadIdx.y < RADIUS) {
        s_data[tz - RADIUS][tx] = d_curr[idx - RADIUS * pitch];
        s_data[tz + BDIMY][tx] = d_curr[idx + BDIMY * pitch];
    }
    if (threadIdx.x < RADIUS) {
        s_data[tz][tx - RADIUS] = d_curr[idx - RADIUS];
        s_data[tz][tx + BDIMX] = d_curr[idx + BDIMX];
    }
    __syncthreads();

    float lap = 2.0f * c_coeff[0] * s_data[tz][tx];
#pragma unroll
    for (int r = 1; r <= RADIUS; r++)
        lap += c_coeff[r] * (s_data[tz][tx - r] + s_data[tz][tx + r] + s_data[tz - r][tx] + s_data[tz + r][tx]);
    d_prev[idx] = 2.0f * s_data[tz][tx] - d_prev[idx] + d_vel[idx] * lap;
}

// The same step straight from global memory, a block to a row.
extern "C" __global__ void reference(float *previous, const float *current, const float *velocity, int pitch) {
    for (int x = RADIUS + threadIdx.x; x < pitch - RADIUS; x += blockDim.x) {
        const int at = (blockIdx.x + RADIUS) * pitch + x;
        float sum = 0;
        for (int r = -RADIUS; r <= RADIUS; r++) sum += c_coeff[abs(r)] * (current[at + r] + current[at + r * pitch]);
        previous[at] = 2 * current[at] - previous[at] + velocity[at] * sum;
    }
}
