"""`tuned` on the GPU. `front` takes the arrays, `engine` picks a strategy, the .cu files are its kernels."""
