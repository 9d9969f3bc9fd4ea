"""The paths that skip work: short columns, outputs cut by `size`, and the table for 16-bit `frac`."""

import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uniqbench.impls import arrays, tuned
from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.cpu import threads
from uniqbench.impls.tuned.cpu.jit import BLOCK
from uniqbench.validation.check import problem


@pytest.mark.parametrize("dtype", ["int32", "uint64", "float32", "float64"])
@pytest.mark.parametrize("equal_nan", [False, True])
def test_a_short_column_gives_the_bits_that_the_full_path_gives(dtype, equal_nan):
    rng, options = np.random.default_rng(0), Options(equal_nan=equal_nan)
    wide = rng.integers(-(2**31), 2**31, 5000).astype(dtype)
    inputs = [wide, np.sort(wide), wide[:1].repeat(99), wide[:70].repeat(3), wide % 9]
    if dtype.startswith("float"):
        for specials in ([-0.0], [-0.0, 0.0, 1e-45, -np.inf], [-np.nan], [np.nan, -np.nan, -0.0, 2]):
            inputs.append(rng.choice(specials, 99).astype(dtype))
    assert tuned.strategy(wide, options) == "small"
    for x in inputs:
        assert tuned.unique(x, options).values.tobytes() == tuned.unique(x, options, "sort").values.tobytes()


@pytest.mark.parametrize("size", [0, 1, BLOCK - 1, BLOCK, BLOCK + 1, 1999, 2000, 2001])
@pytest.mark.parametrize("repeats", [1, 3])
def test_size_cuts_at_any_place_in_a_block_or_a_part(size, repeats, monkeypatch):
    monkeypatch.setattr(threads, "GRAIN", 16)
    x = np.random.default_rng(1).permutation(np.arange(2000.0).repeat(repeats))
    options = Options(return_inverse=True, return_counts=True, return_index=True, size=size)
    for parts in "13":
        monkeypatch.setenv("UNIQBENCH_NUM_THREADS", parts)
        assert problem("unique", x, options, tuned.unique(x, options, "sort")) is None


@pytest.mark.parametrize("size", [10, 50_000, 100_000])
def test_size_does_not_hold_the_outputs_twice(size):
    x = np.random.default_rng(2).integers(0, 2**62, 100_000)
    options = Options(return_counts=True, return_index=True, size=size)
    tuned.unique(x, options)
    tracemalloc.start()
    try:
        tuned.unique(x, options)
        assert tracemalloc.get_traced_memory()[1] - 24 * size < 18 * len(x)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_frac_of_every_16_bit_float(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(arrays.numpy_dtype(dtype))
    assert problem("frac", x, Options(), tuned.frac(x)) is None


def test_a_busy_pool_keeps_no_array_alive(monkeypatch):
    release, array = threading.Event(), np.ones(3)
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(threads, "_pool", pool)
        pool.submit(release.wait)
        sums = threads.run(np.sum, [(), ()], array)
        alive = weakref.ref(array)
        del array
        freed = alive() is None
        release.set()
    assert (sums, freed) == ([3, 3], True)
