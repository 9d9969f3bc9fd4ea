"""A right kernel for each operator, with the many paths that real kernels have.

They simulate threads and tiles in NumPy. Each path converts its own keys and chooses its own types, so that a
mutant is wrong on one path only. A path returns None if the input does not suit it.
"""
