// An open-addressing hash table with linear probing. A slot packs a key and its value; zero is empty.

using Slot = unsigned long long;

__device__ unsigned murmur(unsigned key) {
    key = (key ^ key >> 16) * 0x85ebca6bu;
    key = (key ^ key >> 13) * 0xc2b2ae35u;
    return key ^ key >> 16;
}

extern "C" __global__ void insert(Slot *table, unsigned capacity, const unsigned *keys, const unsigned *values, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const Slot entry = (Slot)keys[i] << 32 | values[i];
    unsigned slot = murmur(keys[i]) % capacity;
    while (atomicCAS(&table[slot], 0, entry) != 0) slot = slot + 1 == capacity ? 0 : slot + 1;
}

// A key that is absent gives zero.
extern "C" __global__ void look_up(const Slot *table, unsigned capacity, const unsigned *keys, unsigned *found, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    const unsigned key = keys[i];
    for (unsigned slot = murmur(key) % capacity;; slot = slot + 1 == capacity ? 0 : slot + 1) {
        const Slot entry = table[slot];
        if (entry == 0 || entry >> 32 == key) {
            found[i] = (unsigned)entry;
            return;
        }
    }
}

// The expected result: key k, from 1 to `stored`, has value k - 1 of the array.
extern "C" __global__ void reference(const unsigned *values, unsigned stored, const unsigned *keys, unsigned *found, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) found[i] = keys[i] <= stored ? values[keys[i] - 1] : 0;
}
