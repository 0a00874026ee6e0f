// No kernel of its own: Thrust sorts, scans, filters and reduces.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/reduce.h>
#include <thrust/scan.h>
#include <thrust/sort.h>
#include <thrust/transform.h>

#include <iostream>

struct Square { __host__ __device__ long long operator()(int x) const { return 1LL * x * x; } };
struct IsOdd { __host__ __device__ bool operator()(int x) const { return x & 1; } };

int main() {
    thrust::host_vector<int> host(20000);
    for (size_t i = 0; i < host.size(); i++) host[i] = i * 7919 % 10007;
    thrust::device_vector<int> keys = host, odd(host.size());
    thrust::sort(keys.begin(), keys.end());
    std::cout << "least " << keys[0] << ", median " << keys[10000] << ", most " << keys.back() << std::endl;
    odd.resize(thrust::copy_if(keys.begin(), keys.end(), odd.begin(), IsOdd()) - odd.begin());
    thrust::inclusive_scan(odd.begin(), odd.end(), odd.begin());
    std::cout << odd.size() << " odd keys sum to " << odd.back() << std::endl;
    thrust::device_vector<long long> squares(keys.size());
    thrust::transform(keys.begin(), keys.end(), squares.begin(), Square());
    std::cout << "the squares sum to " << thrust::reduce(squares.begin(), squares.end()) << std::endl;
    try {
        thrust::device_vector<char> huge(size_t(1) << 45);
    } catch (std::bad_alloc &) {
        std::cout << "no room for 32 TiB" << std::endl;
    }
}
