"""`tuned` on the CPU. `front` takes the arrays, `engine` picks a strategy, the rest are kernels."""
