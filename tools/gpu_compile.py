"""Compiles `tuned`'s CUDA kernels for every dtype and kind of row, on all cores, into CuPy's disk cache.

    python tools/gpu_compile.py

Run it before the validator, whose workers would otherwise each compile the same kernels.
"""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Iterator

from uniqbench.impls.tuned.cuda.gpu import device_at, host, source_of, variant
from uniqbench.impls.tuned.keys import CODECS, Codec

FLAT, NARROW, WIDE = (True, False), (False, False), (False, True)


def kernels_for(codec: Codec) -> Iterator[tuple[str, tuple[bool, bool], bool]]:
    """Each kernel, with its kind of row and whether it hashes."""
    real = codec.parts == 1
    rows = (FLAT, NARROW, WIDE) if real else (NARROW, WIDE)
    yield from itertools.product(("group", "deliver"), rows, (False, True))
    yield from itertools.product(("single",), rows, (False,))
    yield from itertools.product(("segments", "pairs"), rows[:1], (False,))
    if real:
        yield "consecutive", FLAT, False
    if real and codec.width > 1 and codec.floating:
        yield "frac", FLAT, False
    if codec == CODECS["int64"]:
        yield "order", FLAT, False


def compile_one(job: tuple[str, tuple[bool, bool], bool, Codec]) -> None:
    kernel, row, hashed, codec = job
    device = device_at(0)
    defines = variant(codec, host().pool(device.native), *row, hashed, False)
    device.compile(kernel, source_of(kernel, defines))


def main() -> None:
    # Dtypes that differ only in what the host passes share their kernels.
    codecs = {(c.width, c.floating, c.parts): c for c in reversed([CODECS["int64"], *CODECS.values()])}
    jobs = [(*kernel, codec) for codec in codecs.values() for kernel in kernels_for(codec)]
    jobs.sort(key=lambda job: job[0] != "group")  # the slowest first
    with multiprocessing.get_context("spawn").Pool() as pool:
        pool.map(compile_one, jobs, 1)
    print(f"{len(jobs)} kernels are in the cache")


if __name__ == "__main__":
    main()
