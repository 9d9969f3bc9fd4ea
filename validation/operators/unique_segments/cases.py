"""The offsets that go with an input, and the families of cases that are about segments."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from ...cases import palettes, patterns
from ...cases.inputs import Drawn, Input, Literal, Repeated
from ...cases.sampler import LONG, MEDIUM, Sample, Sampler
from ...cases.set_families import column_bounds

SPREADS = ("equal", "random", "skewed", "gaps")
_WIDTHS = (*range(1, 10), *(2**power + step for power in range(4, 17) for step in (-1, 0, 1)))
_PACKED_SHAPES = (6, 20), (LONG // 90, 90)
"""The number of segments, which is no power of two, and their length."""


def cuts(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Offsets into `length` elements, of which those from `start` to `stop` remain. Reproducers quote it."""
    (length, spread, start, stop) = arg
    count = shape[0] - 1
    weights = {
        "equal": lambda: np.ones(count),
        "random": lambda: rng.exponential(1, count),
        "skewed": lambda: rng.pareto(0.6, count),  # a few huge segments among many tiny ones
        "gaps": lambda: rng.exponential(1, count) * (rng.random(count) < 0.3),  # most are empty
    }[spread]()
    ends = np.cumsum(np.r_[0, weights + 1e-12])
    return (np.rint(ends / ends[-1] * length).clip(start, stop) - start).astype(dtype)[:, None]


def drawn_offsets(length: int, count: int, spread: str, seed: int, dtype: str = "int64") -> Drawn:
    return Drawn(
        dtype, (count + 1,), None, cuts, patterns.ascending, count + 1, (length, spread, 0, length), seed
    )


def offsets_for(first: Input) -> Input:
    """From one segment to more than there are elements."""
    if isinstance(first, Repeated):
        return Literal.of([0, 0, sum(first.lengths[:3]), first.shape[0]], "int64")
    (n,) = first.shape
    rng = random.Random(repr(getattr(first, "seed", first)))
    count = rng.choice((1, 2, 3, 1 + n // 3000, 1 + n // 100, 1 + n // 6, n + 2))
    return drawn_offsets(n, count, rng.choice(SPREADS), rng.getrandbits(32))


def _data(s: Sampler, shape: tuple[int, ...], mean_length: int) -> Drawn:
    dtype = s.deal(s.common_dtypes if np.prod(shape) > 5000 else s.dtypes)
    k = s.deal((3, 150, mean_length + 1, 50 * mean_length))
    return s.drawn(dtype, shape, None, k, s.deal((None, None, (palettes.grid, k), s.with_specials(dtype))))


def segments(s: Sampler) -> Iterator[Sample]:
    for width in _WIDTHS:
        for rows in {3, 1 + s.deal((20_000, 150_000)) // width}:
            yield Sample(_data(s, (rows, width), width), calls=2)
        lengths = [width, 0, 1, width + 1, width, max(width - 2, 0)]
        offsets = Literal.of(np.cumsum([0, *s.random.sample(lengths, len(lengths))]), "int64")
        yield Sample(_data(s, (sum(lengths),), width), others=(offsets,), calls=2)
    for n in (40, 3001, MEDIUM):  # successive calls that differ only in the offsets, for a stale cache
        data = _data(s, (n,), 8)
        yield from (Sample(data, others=(drawn_offsets(n, n // 8, "random", seed),)) for seed in range(4))
    for n in (1, 40, 5003):  # neighbouring segments meet at one value; and a 1-d input is one row
        constant = s.drawn(s.deal(s.dtypes), (n,), None, 1)
        yield Sample(constant, others=(drawn_offsets(n, 1 + n // 4, "random", 0),), calls=4)
        yield Sample(_data(s, (n,), n), others=(), calls=4)
    yield Sample(Literal(s.deal(s.dtypes), (0,), b""), others=(Literal.of([0], "int64"),), calls=4)


def _equal_segments(rows: Drawn) -> tuple[Sample, Sample]:
    """The rows as they are, and the same elements with offsets."""
    count, length = rows.shape
    flat = replace(rows, full_shape=(count * length,))
    return Sample(rows), Sample(flat, others=(drawn_offsets(count * length, count, "equal", 0),))


def packing(s: Sampler) -> Iterator[Sample]:
    """Ranges that just fit, and just overflow, a word that also holds the segment's number."""
    integers = [dtype for dtype in s.common_dtypes if "int" in dtype]
    for dtype, word_bits, (count, length) in itertools.product(integers, (31, 32, 63, 64), _PACKED_SHAPES):
        by_shift = 2 ** (word_bits - (count - 1).bit_length())
        by_product = 2**word_bits // count
        for span in (by_shift, by_shift + 1, by_product + 1, 2 * by_shift):
            if bounds := column_bounds(s, dtype, [span]):
                rows = s.drawn(dtype, (count, length), None, 14, (palettes.spans, bounds))
                yield _equal_segments(rows)[s.deal((0, 1))]


def cardinality(s: Sampler) -> Iterator[Sample]:
    """Segments of one value, and of distinct ones, whose length just overflows a narrow count or rank."""
    for bits, extra in itertools.product((7, 8, 15, 16), (0, 1)):
        length = 2**bits + extra
        count = 1 + 2 * MEDIUM // length
        for k in (count - 1, count * length):
            dtype = s.deal(s.common_dtypes)
            rows = s.drawn(dtype, (count, length), None, k, (palettes.ramp, None), patterns.ascending)
            yield from _equal_segments(rows)


def errors(s: Sampler) -> Iterator[Sample]:
    for n in (6, MEDIUM):
        x = s.drawn(s.deal(s.common_dtypes), (n,), None, 5)
        middle = ([0, 4, 2, n], [0, n + 10**9, n], [0, -(10**9), n], [*range(min(n, 3000)), 1, n])
        for offsets in ([1, n], [-1, n], [0, n - 1], [0, n + 1], [0, 2**32 + n], [0], [], [[0, n]], *middle):
            yield Sample(x, others=(Literal.of(offsets, "int64"),))
        yield Sample(x, others=(Literal.of([0, n], "float32"),))
    yield Sample(s.drawn(s.deal(s.common_dtypes), (3, 2), None, 4), others=(Literal.of([0, 3], "int64"),))


FAMILIES = (segments, packing, cardinality, errors)
