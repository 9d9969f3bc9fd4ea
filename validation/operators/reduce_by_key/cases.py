"""The values that go with keys, and the families of cases that are about values."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from uniqbench.impls.contract import FLOATS, REAL_DTYPES

from ...cases import palettes, patterns, specials
from ...cases.inputs import Drawn, Input, Literal, Repeated
from ...cases.model import length
from ...cases.sampler import MEDIUM, MILLION, Palette, Sample, Sampler

_ROW_SHAPES = (
    (1,),
    (2,),
    (3,),
    (4,),
    (5,),
    (8,),
    (2, 3),
    (16,),
    (31,),
    (32,),
    (33,),
    (64,),
    (129,),
    (300,),
    (1025,),
)


def values_for(keys: Input, n: int) -> Input:
    """A float32 for each key, which every kernel takes. Small whole numbers add exactly."""
    if isinstance(keys, Repeated):
        return Repeated("uint8", tuple(range(1, len(keys.lengths) + 1)), keys.lengths)
    if not n:
        return Literal("float32", (0,), b"")
    return Drawn(
        "float32", (n,), 0, palettes.grid, patterns.uniform, min(n, 61), 16, getattr(keys, "seed", n) + 1
    )


def _palettes(s: Sampler, dtype: str) -> list[Palette]:
    """Small whole numbers, ordinary ones, and the dtype's extremes."""
    if dtype not in FLOATS:
        return [(palettes.grid, 100), (palettes.any_bits, None), s.with_specials(dtype)]
    return [(palettes.grid, 12), (palettes.magnitudes, 6), s.with_specials(dtype)]


def _sample(s: Sampler, n: int, k: int, dtype: str, row: tuple[int, ...], palette: Palette) -> Sample:
    key_dtype = s.deal(s.common_dtypes if n > 1000 else s.dtypes)
    key_palette = s.with_specials(key_dtype) if s.deal(range(5)) == 0 else None
    pattern = s.deal((patterns.uniform, patterns.zipf, patterns.runs, patterns.ascending))
    keys = s.entries(key_dtype, n, s.deal((None, None, 0)), k, key_palette, pattern)
    values = s.drawn(dtype, (n, *row), 0, n, palette, patterns.shuffled)
    return Sample(keys.input, keys.dim, others=(values,))


def values(s: Sampler) -> Iterator[Sample]:
    for dtype in REAL_DTYPES:
        for palette in _palettes(s, dtype):
            for n, k in ((1, 1), (12, 3), (60, 25), (3001, 2), (3001, 900)):
                yield _sample(s, n, k, dtype, s.deal(((), (), (2,), (3,))), palette)
            yield _sample(s, MEDIUM, s.deal((3, 700, 20_000)), dtype, (), palette)
        for pool in specials.groups(dtype).values():  # one sign alone shows a wrong start for min or max
            for bits in (pool[:1], pool[-1:], pool[:4], (*pool[:2], 0)):
                yield _sample(s, 9, 4, dtype, (), (palettes.chosen, bits))
    for row in _ROW_SHAPES:
        for elements in (1200, 200_000):
            dtype = s.deal(("float32", "float32", *REAL_DTYPES))
            n = elements // math.prod(row) + 2
            yield _sample(s, n, s.deal((2, 150, n // 3 + 1)), dtype, row, s.deal(_palettes(s, dtype)))
    for k in (1, 150, 5000, 300_000):
        for dtype in ("float32", s.deal(("float16", "bfloat16", "float64", "int32", "int64"))):
            yield _sample(
                s, MILLION if dtype == "float32" else 300_007, k, dtype, (), s.deal(_palettes(s, dtype))
            )
    for shape in ((0,), (0, 3), (5, 0), (5, 2, 0)):
        keys = Literal.of(np.arange(shape[0]) % 3, s.deal(s.dtypes))
        yield Sample(keys, others=(Literal(s.deal(REAL_DTYPES), shape, b""),))


def errors(s: Sampler) -> Iterator[Sample]:
    for shape, dim in (((6,), None), ((MEDIUM,), None), ((6, 2), 0), ((2, 6), 1)):
        keys = s.drawn(s.deal(s.common_dtypes), shape, dim, 3)
        n = length(shape, dim)
        for wrong in ((n - 1,), (n + 1,), (1,), (2, n)):
            yield Sample(keys, dim, others=(s.drawn("float32", wrong, None, 5),))
        yield Sample(keys, dim, others=(Literal.of(1.0, "float32"),))
    yield Sample(
        Literal.of(np.ones((3, 2)), s.deal(s.common_dtypes)), others=(Literal.of(np.ones(6), "float32"),)
    )


FAMILIES = (values, errors)
