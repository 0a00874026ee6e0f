// Counts the letters of its standard input, and exits with the number of its arguments.
#include <iostream>
#include <iterator>
#include <string>

struct Range { char first, last; };

__global__ void count(const char *text, size_t length, Range range, unsigned *counts) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < length && text[i] >= range.first && text[i] <= range.last) atomicAdd(&counts[text[i] - range.first], 1);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) std::cout << "argument " << argv[i] << "\n";
    std::string text(std::istreambuf_iterator<char>(std::cin), {});
    char *device;
    unsigned *counts, host[26];
    cudaMalloc(&device, text.size()), cudaMalloc(&counts, sizeof host);
    cudaMemcpy(device, text.data(), text.size(), cudaMemcpyHostToDevice);
    cudaMemset(counts, 0, sizeof host);
    count<<<text.size() / 64 + 1, 64>>>(device, text.size(), {'a', 'z'}, counts);
    cudaMemcpy(host, counts, sizeof host, cudaMemcpyDeviceToHost);
    for (int i = 0; i < 26; i++) std::cout << char('a' + i) << host[i] << (i < 25 ? " " : "\n");
    return argc - 1;
}
