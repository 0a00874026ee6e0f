// What a kernel needs of CUDA.
