__global__ void count(int *total) { atomicAdd(total, 1); }

int main() {
    int *total, found = 0;
    cudaMalloc(&total, sizeof found);
    cudaMemcpy(total, &found, sizeof found, cudaMemcpyHostToDevice);
    count<<<2, 32>>>(total);
    cudaMemcpy(&found, total, sizeof found, cudaMemcpyDeviceToHost);
    return found != 64;
}
