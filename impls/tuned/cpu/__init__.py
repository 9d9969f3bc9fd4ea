"""`tuned` on the CPU: a C++ extension, and `front.py` for the calls that it does not take as they are.

`like_numpy.py` gives NumPy's exact answers, also for the strings and records that `sort_keys.py` encodes.

python/      the extension module: NumPy arrays and tensors in and out, the GIL, signals
operators/   each operator, on plain memory
core/        what they share: rows, keys, the choice of strategy, NaN, positions
strategies/  runs, dense, bitmap, hash and sort
simd/        inner loops, compiled for each instruction set and chosen at run time
runtime/     threads, memory, and the table of thresholds
"""
