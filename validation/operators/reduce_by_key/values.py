"""Generators of values and of groups. Reproducers quote those that make or change an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from uniqbench.impls.arrays import finfo, numpy_dtype
from uniqbench.impls.contract import FLOATS

from ...cases import patterns
from ...cases.inputs import Drawn

SUM_BITS = {"sums past 32 bits": 32, "sums past 53 bits": 53}
"""Magnitudes of integers that are each far too small to overflow so many bits, while half of them do."""
CONSTANTS = {"mostly zero": 0, "mostly one": 1}
"""Magnitudes for kernels that skip zeros, or that only count the rows if a sample shows ones."""


def drawn_values(
    dtype: str,
    shape: tuple[int, ...],
    seed: int,
    magnitude: str = "ordinary",
    signs: str = "mixed",
    bits: str = "exact sums",
) -> Drawn:
    """Values at these levels of the factors `magnitude`, `signs` and `significant bits`."""
    n = shape[0]
    choices = {"mixed": (1, -1), "positive": (1,), "negative": (-1,)}[signs]
    if dtype.startswith(("uint", "bool")):
        choices = (1,)
    if magnitude in CONSTANTS:
        return Drawn(dtype, shape, 0, mostly, patterns.ascending, n, (CONSTANTS[magnitude], choices), seed)
    if dtype not in FLOATS:
        arg = *_integer_range(dtype, n, magnitude, bits), choices
        return Drawn(dtype, shape, 0, between, patterns.ascending, n, arg, seed)
    info = finfo(numpy_dtype(dtype))
    accumulator = np.finfo(np.float64 if dtype == "float64" else np.float32)
    # The numbers that are generated stay below 2**top, and a column of them adds up to less than 2**total.
    if bits == "exact sums":
        total = accumulator.nmant + 1
        top = total - 4
        palette, size, ordinary = exact_sums, total, 15 - total
    else:
        top = info.nmant + 1
        total = top + n.bit_length()
        palette, size, ordinary = every_bit, top, 2 - top
    huge = min(info.maxexp - 1 - top, accumulator.maxexp - 2 - total)
    exponent = {"huge": huge, "tiny": info.minexp}.get(magnitude, ordinary)
    return Drawn(dtype, shape, 0, palette, patterns.ascending, n, (size, int(exponent), choices), seed)


def _integer_range(dtype: str, n: int, magnitude: str, bits: str) -> tuple[int, int]:
    """The least and greatest absolute value."""
    if dtype == "bool":
        return (1, 1) if magnitude == "huge" else (0, 1)
    largest = int(np.iinfo(dtype).max)
    if magnitude == "huge":
        return math.ceil(largest * 15 / 16), largest
    if magnitude == "tiny":
        return 1, 100
    if magnitude in SUM_BITS:
        high = min(largest, 2 ** (SUM_BITS[magnitude] + 2) // n)
        return high // 2, high
    return 1, min(largest, 2**53 // n) if bits == "exact sums" else largest  # a mean adds in float64


def between(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    low, high, signs = arg
    x: np.ndarray = rng.integers(low, high, shape, dtype, endpoint=True)
    x *= np.array(signs, dtype).take(rng.integers(0, len(signs), shape))
    return x


def mostly(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """A constant, but for a tenth of the rows if it is 0, and otherwise for a few that a sample misses."""
    constant, signs = arg
    n, width = shape
    rows = rng.integers(n // 8, n, 5 if constant else 5 + n // 10)
    x = np.full(shape, constant, dtype)
    x[rows] = rng.integers(2, 100, (len(rows), width)) * np.resize(signs, (len(rows), 1))
    return x


def exact_sums(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Multiples of 2**exponent that add up exactly in `bits` bits. A few have nearly that many."""
    bits, exponent, signs = arg
    n = shape[0]
    large_parts = 2.0 ** (bits - 6) / (rng.permutation(n)[:, None] + 1)
    x = rng.uniform(0, 2 ** (bits - 2) / max(n, 16), shape)
    x += large_parts
    np.ceil(x, out=x)
    x *= np.ldexp(signs, exponent).take(rng.integers(0, len(signs), shape))
    return x.astype(dtype, copy=False)


def every_bit(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Whole numbers of `bits` bits, times 2**exponent."""
    bits, exponent, signs = arg
    multiples = rng.integers(2 ** (bits - 1), 2**bits, shape)
    x = np.ldexp(signs, exponent).take(rng.integers(0, len(signs), shape))
    x *= multiples
    return x.astype(dtype, copy=False)


def crowd(x: np.ndarray, axis: int, share: float, seed: int | None) -> None:
    """Gives this share of the entries the key of the middle one: at random, or in one run without a seed."""
    entries = np.moveaxis(x, axis, 0)
    n = len(entries)
    distance = abs(np.linspace(-1, 1, n)) if seed is None else np.random.default_rng(seed).random(n)
    margin = n // 64 + 1  # odd entries are planted at the ends
    entries[margin:-margin][distance[margin:-margin] < share] = entries[n // 2]


def scale_groups(x: np.ndarray, grouped_by: np.ndarray, axis: int) -> None:
    """Makes the values of about half of the keys 2**60 times smaller, which keeps their sums exact."""
    entries = np.ascontiguousarray(np.moveaxis(grouped_by, axis, 0)).reshape(len(x), -1)
    words = entries.view(f"u{min(entries.itemsize, 8)}")
    is_small = np.bitwise_count(np.bitwise_xor.reduce(words, axis=1)) % 2 == 1
    x[is_small] *= x.dtype.type(2.0**-60)


def fill_groups(x: np.ndarray, grouped_by: np.ndarray, axis: int, bits: tuple[int, ...], seed: int) -> None:
    """Fills all the rows of one key with each bit pattern, for as long as keys are left."""
    rng = np.random.default_rng(seed)
    entries = np.moveaxis(grouped_by, axis, 0).reshape(len(x), -1)
    left = np.ones(len(x), bool)
    for pattern in bits:
        if left.any():
            group = (entries == entries[rng.choice(np.flatnonzero(left))]).all(axis=1)
            x.view(f"u{x.itemsize}")[group] = pattern
            left &= ~group
