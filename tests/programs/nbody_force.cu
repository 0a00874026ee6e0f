// The second file of nbody.cu.
__constant__ float softening;

void set_softening(float value) { cudaMemcpyToSymbol(softening, &value, sizeof value); }

__device__ float3 pull(float4 on, const float4 *tile, int count) {
    float3 force = {0, 0, 0};
    for (int i = 0; i < count; i++) {
        float dx = tile[i].x - on.x, dy = tile[i].y - on.y, dz = tile[i].z - on.z;
        float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + softening), scale = tile[i].w * inverse * inverse * inverse;
        force.x += dx * scale, force.y += dy * scale, force.z += dz * scale;
    }
    return force;
}
