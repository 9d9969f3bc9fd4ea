"""Compiles `tuned`'s CUDA kernels for every kind of row, on all cores, into CuPy's disk cache.

    python tools/gpu_compile.py [DTYPE...]

The default is every dtype. Run it before the validator, whose workers would otherwise each compile the same
kernels. It leaves out those for inputs of millions of rows, and those that reduce values by key.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator

from uniqbench.impls.tuned.cuda.gpu import device_at, host, variant
from uniqbench.impls.tuned.keys import CODECS, Codec, codec_for

FLAT, NARROW, WIDE = (True, False), (False, False), (False, True)
# As StepOption in kernels/params.h.
WITH_APPEARANCE, WITH_COUNTERS, WITH_VECTORS, WITH_LOCAL_SAMPLE = 2, 4, 16, 32
SORT_STEPS = (("partition", WITH_LOCAL_SAMPLE), ("buckets", 0), ("results", 0), ("results", WITH_APPEARANCE))


def kernels_for(codec: Codec, row: tuple[bool, bool]) -> Iterator[tuple[str, bool, int]]:
    """Each kernel, with whether it hashes, and its option."""
    for kernel, option in (("hash_rows", 0), *SORT_STEPS):
        yield kernel, True, option
    for kernel, option in (("single", 0), ("choose", 0), ("find_runs", 0), *SORT_STEPS):
        yield kernel, False, option
    if row != FLAT:
        yield "hash_rows", True, WITH_VECTORS
    if row != WIDE:
        yield "choose", False, WITH_COUNTERS
        yield "bitmap", False, 0
        yield "few_keys", False, 0
    if row == FLAT:
        yield "consecutive", False, 0
        yield "segments", False, 0
    if row == FLAT and codec.width > 1 and codec.floating:
        yield "frac", False, 0


def main() -> None:
    device = device_at(0)
    pool = host().pool(device.native)
    builds = {
        device.build(kernel, variant(codec, pool, *row, hashed, False, option))
        for codec in map(codec_for, sys.argv[1:] or CODECS)
        for row in ((FLAT, NARROW, WIDE) if codec.parts == 1 else (NARROW, WIDE))
        for kernel, hashed, option in kernels_for(codec, row)
    }
    for build in builds:
        build.result()
    print(f"{len(builds)} kernels are in the cache")


if __name__ == "__main__":
    main()
