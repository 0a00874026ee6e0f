// A Bloom filter of 64-bit keys, with double hashing.

#include <cstdint>

namespace bloom {

__device__ inline std::uint64_t mix(std::uint64_t key) {
    key = (key ^ (key >> 33)) * 0xff51afd7ed558ccdULL;
    key = (key ^ (key >> 33)) * 0xc4ceb9fe1a85ec53ULL;
    return key ^ (key >> 33);
}

class Probes {
  public:
    __device__ Probes(std::uint64_t key, std::uint32_t bits) : bits_(bits) {
        const auto hash = mix(key);
        position_ = static_cast<std::uint32_t>(hash);
        step_ = static_cast<std::uint32_t>(hash >> 32) | 1;
    }

    __device__ std::uint32_t next() { return (position_ += step_) % bits_; }

  private:
    std::uint32_t position_, step_, bits_;
};

__global__ void add(std::uint32_t *words, std::uint32_t bits, int hashes, const std::uint64_t *keys, std::int64_t count) {
    const std::int64_t i = static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= count) return;
    Probes probes(keys[i], bits);
    for (int h = 0; h < hashes; ++h) {
        const auto bit = probes.next();
        atomicOr(&words[bit / 32], 1u << (bit % 32));
    }
}

__global__ void contains(const std::uint32_t *words, std::uint32_t bits, int hashes, const std::uint64_t *keys, std::int64_t count, bool *found) {
    const std::int64_t i = static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i >= count) return;
    Probes probes(keys[i], bits);
    bool all = true;
    for (int h = 0; h < hashes && all; ++h) {
        const auto bit = probes.next();
        all = words[bit / 32] >> (bit % 32) & 1;
    }
    found[i] = all;
}

}  // namespace bloom

// The same filter with a byte for each bit. It adds the keys if `found` is null, and otherwise looks them up.
extern "C" __global__ void reference(bool *flags, unsigned bits, int hashes, const std::uint64_t *keys, int count, bool *found) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const std::uint64_t hash = bloom::mix(keys[i]);
    int set = 0;
    for (unsigned h = 1; h <= hashes; h++) {
        bool &flag = flags[(unsigned)(hash + h * (hash >> 32 | 1)) % bits];
        if (found) set += flag;
        else flag = true;
    }
    if (found) found[i] = set == hashes;
}
