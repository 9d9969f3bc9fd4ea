"""The families of inputs for operators that compare entries. Each function's name is its tag."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from uniqbench.impls.arrays import numpy_dtype

from . import palettes, patterns, specials
from .sampler import LONG, MILLION, TALL, Palette, Sample, Sampler

# The bits that each column's range needs. Their sums lie on both sides of 16, 32, 53, 64 and 128.
_COLUMN_BITS = (
    *((8, 8), (8, 9), (15, 16), (16, 16), (16, 17), (12, 12), (12, 13), (26, 27), (27, 27), (31, 31)),
    *((32, 32), (32, 33), (33, 32), (1, 62), (1, 63), (63, 1), (1, 64), (64, 1), (0, 64), (64, 0), (64, 64)),
    *((31, 32), (21, 21, 21), (21, 21, 22), (22, 21, 22), (20, 0, 44), (16,) * 4, (17, 16, 16, 16)),
    *((32,) * 4, (43,) * 3, (8,) * 8, (8,) * 9, (7,) * 9, (1,) * 63, (1,) * 64, (1,) * 65, (2,) * 33),
    (1,) * 129,
)
# The same for a product of ranges that are not powers of two, around 2**31, 2**32, 2**63 and 2**64.
_COLUMN_RANGES = (
    *((46341, 46341), (65535, 65537), (65537, 65537), (3037000499,) * 2, (3037000500,) * 2),
    *((2**32 - 1, 2**32 + 1), (2**32 + 1, 2**32), (2642245,) * 3, (2642246,) * 3, (3,) * 40, (3,) * 41),
)
_TALL_RANGES = [
    tuple(2**bits for bits in row)
    for row in ((16, 17), (27, 27), (32, 32), (32, 33), (21, 21, 22), (22, 21, 22), (17, 16, 16, 16))
]
_TABLE_BITS = (7, 8, 10, 12, 15, 16, 20, 22, 24, 31, 32, 33, 53, 63, 64)
_BITS_BESIDE_A_POSITION = (32 - LONG.bit_length(), 64 - LONG.bit_length())
"""What is left for a key in a word that also holds its position."""
_LARGE_PATTERNS = (
    patterns.ascending_but_last,
    patterns.ascending_but_one,
    patterns.tile_runs,
    patterns.early_variety,
    patterns.needle,
    patterns.one_hot,
)
"""The misleading orders that neither the covering array nor the borders try on large inputs."""
_COLLIDING_ROWS = 320_000
"""Among so many random rows, a 32-bit hash has 12 collisions on average, and none once in 150,000 seeds."""


def width(s: Sampler) -> Iterator[Sample]:
    nearly_equal = (palettes.one_place, None)
    for columns in s.widths:
        k = min(columns + 3, 150)
        for dtype in (s.deal(s.common_dtypes), s.deal(s.dtypes)):
            dim = s.deal((0, 0, 1))
            extents = (2 * k, columns) if dim == 0 else (columns, 2 * k)
            data = s.drawn(dtype, extents, dim, k, nearly_equal, patterns.shuffled)
            yield Sample(data, dim, calls=2 if columns < 500 else 1)
        if columns <= 33 or columns in (64, 129, 257):
            tall = TALL if columns <= 129 else TALL // 2, columns
            dtype = s.deal(s.common_dtypes, "tall")
            yield Sample(s.drawn(dtype, tall, 0, columns + 3, nearly_equal, patterns.shuffled), 0)
        dtype = s.deal(s.dtypes)
        palette = s.deal(((palettes.anagrams, None), (palettes.any_bits, None)))
        yield Sample(s.drawn(dtype, (14, columns), 0, 7, palette), 0, calls=2)
    for dtype in s.dtypes:
        yield Sample(s.drawn(dtype, (20, 70), 0, 9, nearly_equal, patterns.shuffled), 0, calls=4)
        yield Sample(s.drawn(dtype, (12, 70), 0, 5, s.with_specials(dtype)), 0, calls=2)
        ends = specials.groups(dtype)["extreme"]
        word = max(8 // numpy_dtype(dtype).itemsize, 2)
        for columns in {word, word + 1} & {*s.widths}:  # slices that fill 64 bits, and just overflow them
            few = palettes.chosen, tuple(s.random.sample(ends, min(len(ends), 5)))
            yield Sample(s.drawn(dtype, (TALL, columns), 0, 5000, few), 0)
        if zeros := specials.groups(dtype).get("negative-zero"):  # equal rows that differ in their bits
            yield Sample(
                s.drawn(dtype, (9, s.deal((9, 70, 300))), 0, 5, (palettes.chosen, (0, *zeros))), 0, 2
            )
    for dtype in s.common_dtypes:
        yield Sample(s.drawn(dtype, (4, 2048), 0, 2, (palettes.thue_morse, None), patterns.shuffled), 0, 2)
    yield Sample(s.drawn(s.deal(s.common_dtypes), (5, 66_000), 0, 4, nearly_equal, patterns.shuffled), 0)


def packing(s: Sampler) -> Iterator[Sample]:
    integers = [dtype for dtype in s.dtypes if "int" in dtype]
    for dtype in integers:
        for bits in (*_TABLE_BITS, *_BITS_BESIDE_A_POSITION):
            for extra in (-1, 0, 1):
                if bounds := column_bounds(s, dtype, [2**bits + extra]):
                    n = LONG if dtype in s.common_dtypes else s.deal((14, 14, 3000))
                    yield Sample(s.drawn(dtype, (n,), None, 14, (palettes.spans, bounds), patterns.shuffled))
        for ranges in (*(tuple(2**bits for bits in row) for row in _COLUMN_BITS), *_COLUMN_RANGES):
            if bounds := column_bounds(s, dtype, ranges):
                data = s.drawn(dtype, (90, len(ranges)), 0, 60, (palettes.spans, bounds), patterns.shuffled)
                yield Sample(data, 0, calls=2 if dtype in s.common_dtypes else 1)
                if dtype == max(integers, key=_width_then_signedness) and ranges in _TALL_RANGES:
                    yield Sample(replace(data, full_shape=(2 * TALL, len(ranges))), 0)
    for dtype in s.dtypes:
        for start in specials.groups(dtype)["extreme"]:  # a small range at each end of the dtype
            near = (palettes.neighbours, (start - s.deal((0, 9, 19))) % 2**64)
            yield s.entries(dtype, s.deal((50, 2000)), s.deal((None, None, 0)), 20, near)


def _width_then_signedness(dtype: str) -> tuple[int, bool]:
    return numpy_dtype(dtype).itemsize, dtype.startswith("int")


def column_bounds(s: Sampler, dtype: str, ranges: Sequence[int]) -> tuple[tuple[int, int], ...] | None:
    """A (low, high) for each column, at either end of the dtype or about zero; None if one does not fit."""
    dtype_min = int(np.iinfo(dtype).min)
    dtype_max = int(np.iinfo(dtype).max)
    if max(ranges) > dtype_max - dtype_min + 1:
        return None
    anchor = s.deal((0, 1, 2, 3))
    lows = [
        max(dtype_min, min((0, dtype_min, dtype_max, -(n // 2))[anchor], dtype_max - n + 1)) for n in ranges
    ]
    return tuple((low, low + n - 1) for low, n in zip(lows, ranges, strict=True))


def cardinality(s: Sampler) -> Iterator[Sample]:
    ramp = (palettes.ramp, None)
    for limit in (2**7, 2**8, 2**11, 2**15, 2**16):
        for axis in s.axes:
            flat = axis is None
            cheap = limit < 2**15
            for dtype in s.dtypes if flat or cheap else s.common_dtypes[:1]:
                yield s.entries(dtype, limit + 1, axis, 1, calls=2 if flat else 1)
            for k in (limit - 1, limit, limit + 1) if flat or cheap else (limit + 2,):
                yield s.entries(s.deal(s.common_dtypes), k + 50, axis, k, ramp, patterns.shuffled, calls=2)
            yield s.entries(s.deal(s.common_dtypes), limit + 40, axis, 9, None, patterns.one_hot)
    for k in (2**power + step for power in (8, 10, 12, 16) for step in (0, 1)):
        yield s.entries(s.deal(s.common_dtypes[::2]), LONG, None, k, ramp, patterns.shuffled)
    # A kernel may hash only some dtypes, and only the rows that are too wide to pack into 64 or 128 bits.
    widths = [columns for columns in s.widths if columns <= 5] or s.widths[:1]
    for dtype in s.common_dtypes:
        rows = _COLLIDING_ROWS, widths[-1]
        yield Sample(
            s.drawn(dtype, rows, 0, _COLLIDING_ROWS, (palettes.any_bits, None), patterns.shuffled), 0
        )
    # A float32 counter stops at 2**24.
    dtype = s.deal(s.among(lambda dtype: dtype == "int32"))
    yield s.entries(dtype, 2**24 + 3, None, 1, ramp, patterns.ascending)
    if s.effort > 1:
        widest = s.among(lambda dtype: dtype.endswith("64"))
        yield s.entries(s.deal(widest), 2**24 + 9, None, 2**24 + 3, ramp, patterns.shuffled, calls=4)
        yield s.entries(s.deal(s.common_dtypes), 2**22 + 1, 0, 2**21, None, calls=2)


def skew(s: Sampler) -> Iterator[Sample]:
    tables: list[Palette] = [(palettes.ramp, None), (palettes.outlier, None), (palettes.any_bits, None)]
    for pattern, palette in itertools.product(patterns.MISLEADING, tables):
        for n, axis in ((40, None), (40, 0), (3001, None), (2100, 0)):
            dtype = s.deal(s.common_dtypes if n > 40 else s.dtypes)
            yield s.entries(dtype, n, axis, s.deal((n // 2, n // 20 + 2)), palette, pattern)
    for pattern in _LARGE_PATTERNS:
        for palette in tables:
            yield s.entries(s.deal(s.common_dtypes), 140_001, None, s.deal((70_000, 7002)), palette, pattern)
        for n, axis in ((MILLION, None), (TALL, 0)):
            yield s.entries(s.deal(s.common_dtypes), n, axis, s.deal((n // 20, 200)), s.deal(tables), pattern)


FAMILIES = (width, packing, cardinality, skew)
