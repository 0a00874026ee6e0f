// Texture objects on an array, on pitched memory and on linear memory, with each filter and address mode.
#include "common.h"

const int W = 8, H = 4, SAMPLES = 6;

__global__ void sample(cudaTextureObject_t texture, float *out) {
    out[threadIdx.x] = tex2D<float>(texture, -0.40625f + 0.375f * threadIdx.x, 0.1875f * threadIdx.x);
}

__global__ void fetch(cudaTextureObject_t texture, float *out) {
    float4 texel = tex1Dfetch<float4>(texture, threadIdx.x);
    out[threadIdx.x] = texel.x + texel.w;
}

static void show(const char *name, void (*kernel)(cudaTextureObject_t, float *), cudaResourceDesc resource, cudaTextureDesc how) {
    cudaTextureObject_t texture;
    float *out, host[SAMPLES];
    CHECK(cudaCreateTextureObject(&texture, &resource, &how, nullptr));
    CHECK(cudaMalloc(&out, sizeof host));
    kernel<<<1, SAMPLES>>>(texture, out);
    CHECK(cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost));
    printf("%s, mode %d, filter %d:", name, how.addressMode[0], how.filterMode);
    for (float value : host) printf(" %.3f", value);
    printf("\n");
    CHECK(cudaDestroyTextureObject(texture));
}

int main() {
    float image[H][W];
    for (int y = 0; y < H; y++) for (int x = 0; x < W; x++) image[y][x] = 16 * y + x * x;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaResourceDesc array = {cudaResourceTypeArray}, pitched = {cudaResourceTypePitch2D}, linear = {cudaResourceTypeLinear};
    CHECK(cudaMallocArray(&array.res.array.array, &format, W, H));
    CHECK(cudaMemcpy2DToArray(array.res.array.array, 0, 0, image, W * 4, W * 4, H, cudaMemcpyHostToDevice));
    auto &rows = pitched.res.pitch2D;
    rows.desc = format, rows.width = W, rows.height = H;
    CHECK(cudaMallocPitch(&rows.devPtr, &rows.pitchInBytes, W * 4, H));
    CHECK(cudaMemcpy2DFromArray(rows.devPtr, rows.pitchInBytes, array.res.array.array, 0, 0, W * 4, H, cudaMemcpyDeviceToDevice));

    cudaTextureDesc how = {};
    how.normalizedCoords = 1;
    for (auto mode : {cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror, cudaAddressModeBorder})
        for (auto filter : {cudaFilterModePoint, cudaFilterModeLinear}) {
            how.addressMode[0] = how.addressMode[1] = mode, how.filterMode = filter;
            show("array", sample, array, how);
        }
    how.addressMode[0] = how.addressMode[1] = cudaAddressModeClamp;
    show("pitched", sample, pitched, how);

    unsigned char bytes[16];
    for (int i = 0; i < 16; i++) bytes[i] = 17 * i;
    linear.res.linear = {rows.devPtr, cudaCreateChannelDesc<uchar4>(), sizeof bytes};
    CHECK(cudaMemcpy(rows.devPtr, bytes, sizeof bytes, cudaMemcpyHostToDevice));
    how = {}, how.readMode = cudaReadModeNormalizedFloat;
    show("linear", fetch, linear, how);
    CHECK(cudaFreeArray(array.res.array.array));
}
