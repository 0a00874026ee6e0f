// Measures the `host` settings of a config: what runtime calls cost, and how copies cross the link.
//
//     nvcc -O2 -arch=native host.cu -o host && ./host
//
// Each line is a median in microseconds. "host" is the CPU's clock round the calls, and "events" the time between two
// events recorded round them; "first" is that of the first try alone.
// `warpsim exec host.cu` prints the model's "events" column.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

__global__ void nothing() {}

__global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) __nanosleep(200);
}

__global__ void touch(float *data, size_t count) {
    size_t i = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (i < count) data[i] += 1;
}

template <int> __global__ void unused() {}

static int repeats = 15;
static cudaEvent_t start, stop;

static double now() {
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static double median(std::vector<double> values) {
    std::sort(values.begin(), values.end());
    return values[values.size() / 2];
}

template <class Prepare, class Work> void measure(std::string name, Prepare prepare, Work work) {
    std::vector<double> host, events;
    for (int i = 0; i < repeats; i++) {
        cudaDeviceSynchronize();
        prepare();
        cudaEventRecord(start);
        double before = now();
        work();
        host.push_back(now() - before);
        cudaEventRecord(stop);
        cudaEventSynchronize(stop);
        float ms;
        cudaEventElapsedTime(&ms, start, stop);
        events.push_back(1000 * ms);
    }
    printf("%-48s host %10.2f  events %10.2f  first %10.2f\n", name.c_str(), median(host), median(events), events[0]);
}

template <class Work> void measure(std::string name, Work work) { measure(name, [] {}, work); }

// Behind a long kernel the host's calls are all made before the work starts, which leaves the GPU's own costs.
template <class Work> void both_ways(std::string name, Work work) {
    measure(name, work);
    measure(name + ", queued", [] { spin<<<1, 1>>>(2000000); }, work);
}

template <class Work> auto times(int count, Work work) {
    return [=] { for (int i = 0; i < count; i++) work(); };
}

int main(int argc, char **argv) {
    if (argc > 1) repeats = atoi(argv[1]);
    const size_t most = 64 << 20;
    char *device, *other, *pinned, *back, *pageable = (char *)malloc(most);
    cudaMalloc(&device, most), cudaMalloc(&other, most), cudaMallocHost(&pinned, most), cudaMallocHost(&back, most);
    size_t arena_bytes = 8 * most, cursor = 0;
    char *arena = (char *)memset(malloc(arena_bytes), 1, arena_bytes);
    memset(pageable, 1, most);
    cudaStream_t up, down;
    cudaEvent_t mark;
    cudaStreamCreate(&up), cudaStreamCreate(&down);
    cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventCreate(&mark);
    auto launch = [] { nothing<<<1, 32>>>(); };
    auto copy_in = [=] { cudaMemcpyAsync(device, pinned, 4, cudaMemcpyHostToDevice); };
    auto copy_out = [=] { cudaMemcpyAsync(pinned, device, 4, cudaMemcpyDeviceToHost); };

    // The driver loads a file's code, and then each kernel, when it is first used. Programs copy before that.
    cudaFuncAttributes attributes;
    measure("the first copy", [=] { cudaMemcpy(device, pageable, 1 << 20, cudaMemcpyDefault); });
    measure("the first copy back", [=] { cudaMemcpy(pageable, device, 1 << 20, cudaMemcpyDefault); });
    measure("loading the file and a kernel", [&] { cudaFuncGetAttributes(&attributes, unused<0>); });
    measure("the first launch", [] { unused<0><<<1, 32>>>(); });
    measure("loading and launching another", [] { unused<1><<<1, 32>>>(); });
    measure("the first launch in a stream", [=] { unused<1><<<1, 32, 0, up>>>(); });
    measure("the first copy in a stream", [=] { cudaMemcpyAsync(device, pinned, 4, cudaMemcpyDefault, down); });

    both_ways("nothing", [] {});
    both_ways("1 launch", launch);
    both_ways("100 launches", times(100, launch));
    both_ways("100 launches with arguments", times(100, [=] { touch<<<16, 256>>>((float *)device, 4096); }));
    both_ways("100 events", times(100, [=] { cudaEventRecord(mark); }));
    both_ways("20 launches of 20,000 cycles", times(20, [] { spin<<<1, 1>>>(20000); }));
    both_ways("50 small copies in", times(50, copy_in));
    both_ways("50 small copies out", times(50, copy_out));
    both_ways("50 small sets", times(50, [=] { cudaMemsetAsync(device, 0, 4); }));
    both_ways("50 small copies within", times(50, [=] { cudaMemcpyAsync(other, device, 4, cudaMemcpyDefault); }));
    both_ways("20 of copy in, launch, copy out", times(20, [=] { copy_in(), launch(), copy_out(); }));
    measure("10 of 1 MiB in, launch, 1 MiB out", times(10, [=] {
        cudaMemcpyAsync(device, pinned, 1 << 20, cudaMemcpyDefault), launch();
        cudaMemcpyAsync(back, device, 1 << 20, cudaMemcpyDefault);
    }));
    measure("10 of 1 MiB in", times(10, [=] { cudaMemcpyAsync(device, pinned, 1 << 20, cudaMemcpyDefault); }));
    measure("10 of 1 MiB out", times(10, [=] { cudaMemcpyAsync(back, device, 1 << 20, cudaMemcpyDefault); }));
    measure("100 idle synchronisations", times(100, cudaDeviceSynchronize));
    measure("100 queries", times(100, [] { cudaStreamQuery(0); }));
    measure("100 launches, each awaited", times(100, [=] { launch(), cudaDeviceSynchronize(); }));
    measure("20 callbacks", times(20, [] { cudaLaunchHostFunc(0, [](void *) {}, nullptr); }));
    measure("50 blocking copies in", times(50, [=] { cudaMemcpy(device, pageable, 4, cudaMemcpyDefault); }));
    measure("50 blocking copies out", times(50, [=] { cudaMemcpy(pageable, device, 4, cudaMemcpyDefault); }));

    for (size_t bytes = 4096; bytes <= most; bytes *= 4) {
        auto copy = [=](const char *name, void *to, void *from) {
            measure(name + std::to_string(bytes), [=] { cudaMemcpy(to, from, bytes, cudaMemcpyDefault); });
        };
        copy("pinned in ", device, pinned), copy("pinned out ", pinned, device);
        copy("pageable in ", device, pageable), copy("pageable out ", pageable, device);
        copy("within ", other, device);
        // Programs seldom copy one buffer over and over, which keeps it in the CPU's caches.
        char *fresh = arena;
        auto next = [&] { fresh = arena + (cursor += bytes) % (arena_bytes - bytes) / 4096 * 4096; };
        measure("fresh pageable in " + std::to_string(bytes), next, [&] { cudaMemcpy(device, fresh, bytes, cudaMemcpyDefault); });
        measure("fresh pageable out " + std::to_string(bytes), next, [&] { cudaMemcpy(fresh, device, bytes, cudaMemcpyDefault); });
        measure("set " + std::to_string(bytes), [=] { cudaMemset(device, 0, bytes); });
        measure("both ways " + std::to_string(bytes), [=] {
            cudaMemcpyAsync(device, pinned, bytes, cudaMemcpyDefault, up);
            cudaMemcpyAsync(back, other, bytes, cudaMemcpyDefault, down);
        });
        void *block = nullptr;
        measure("allocate " + std::to_string(bytes), [&] { cudaFree(block); }, [&] { cudaMalloc(&block, bytes); });
        cudaFree(block);
        measure("free " + std::to_string(bytes), [&] { cudaMalloc(&block, bytes); }, [&] { cudaFree(block); });
    }

    for (size_t bytes = 256 << 10; bytes <= 16 << 20; bytes *= 4) {
        float *managed;
        cudaMallocManaged(&managed, bytes);
        int fill = 0;
        auto write = [&] { memset(managed, ++fill, bytes); };
        auto on = [=](void *data) { return [=] { touch<<<bytes / 1024, 256>>>((float *)data, bytes / 4); }; };
        measure("kernel on device memory " + std::to_string(bytes), on(device));
        measure("kernel on mapped memory " + std::to_string(bytes), on(pinned));
        measure("the same, just written " + std::to_string(bytes), [&] { memset(pinned, ++fill, bytes); }, on(pinned));
        measure("kernel on managed memory " + std::to_string(bytes), write, on(managed));
        measure("prefetch " + std::to_string(bytes), write,
                [=] { cudaMemPrefetchAsync(managed, bytes, {cudaMemLocationTypeDevice, 0}, 0); });
        cudaFree(managed);
    }
    return cudaDeviceSynchronize() != cudaSuccess;
}
