// Comes before everything in a program that is built with CUDA 13, and puts back names that older programs use.
#define cudaThreadSynchronize cudaDeviceSynchronize
#define cudaThreadExit cudaDeviceReset
#define cudaThreadSetLimit cudaDeviceSetLimit
#define cudaThreadGetLimit cudaDeviceGetLimit
#define cudaThreadSetCacheConfig cudaDeviceSetCacheConfig
#define cudaThreadGetCacheConfig cudaDeviceGetCacheConfig

// This is the last field of cudaDeviceProp, and reserved bytes follow it. warpsim's runtime fills them in this order.
#define hostNumaMultinodeIpcSupported                                                                        \
    hostNumaMultinodeIpcSupported, clockRate, deviceOverlap, kernelExecTimeoutEnabled, computeMode,          \
        maxTexture1DLinear, memoryClockRate, singleToDoublePrecisionPerfRatio
