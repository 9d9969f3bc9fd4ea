"""The offsets that go with an input, and the families of cases that are about segments."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from ...cases import palettes, patterns
from ...cases.inputs import Drawn, Input, Literal, Repeated
from ...cases.sampler import MEDIUM, Sample, Sampler

SPREADS = ("equal", "random", "skewed", "gaps")
_WIDTHS = (*range(1, 10), *(2**power + step for power in range(4, 17) for step in (-1, 0, 1)))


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


def errors(s: Sampler) -> Iterator[Sample]:
    for n in (6, MEDIUM):
        x = s.drawn(s.deal(s.common_dtypes), (n,), None, 5)
        middle = ([0, 4, 2, n], [0, n + 10**9, n], [0, -(10**9), n], [*range(min(n, 3000)), 1, n])
        for offsets in ([1, n], [-1, n], [0, n - 1], [0, n + 1], [0, 2**32 + n], [0], [], [[0, n]], *middle):
            yield Sample(x, others=(Literal.of(offsets, "int64"),))
        yield Sample(x, others=(Literal.of([0, n], "float32"),))
    yield Sample(s.drawn(s.deal(s.common_dtypes), (3, 2), None, 4), others=(Literal.of([0, 3], "int64"),))


FAMILIES = (segments, errors)
