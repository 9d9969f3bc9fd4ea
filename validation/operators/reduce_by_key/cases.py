"""The values that go with keys, and the cases about values that the factors do not describe."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from uniqbench.impls.contract import REAL_DTYPES

from ...cases import palettes, patterns, specials
from ...cases.inputs import Input, Literal, Repeated
from ...cases.model import length
from ...cases.sampler import MEDIUM, Palette, Sample, Sampler
from .values import drawn_values

_LONG_SUM = 2**24 + 2**17
"""So many 8-bit values can add up to more than 32 bits."""


def values_for(keys: Input, n: int) -> Input:
    """A float32 for each key, which every kernel takes. They add up exactly."""
    if isinstance(keys, Repeated):
        return Repeated("uint8", tuple(range(1, len(keys.lengths) + 1)), keys.lengths)
    if not n:
        return Literal("float32", (0,), b"")
    return drawn_values("float32", (n,), getattr(keys, "seed", n) + 1)


def _sample(s: Sampler, n: int, k: int, dtype: str, palette: Palette) -> Sample:
    keys = s.entries(s.deal(s.dtypes), n, s.deal((None, None, 0)), k)
    values = s.drawn(dtype, (n, *s.deal(((), (), (2,)))), 0, n, palette, patterns.shuffled)
    return Sample(keys.input, keys.dim, others=(values,))


def values(s: Sampler) -> Iterator[Sample]:
    for dtype in REAL_DTYPES:
        for n, k in ((1, 1), (12, 3), (60, 25), (3001, 900)):
            yield _sample(s, n, k, dtype, s.with_specials(dtype))
        for pool in specials.groups(dtype).values():  # one sign alone shows a wrong start for min or max
            for bits in (pool[:1], pool[-1:], pool[:4], (*pool[:2], 0)):
                yield _sample(s, 9, 4, dtype, (palettes.chosen, bits))
    for n in (12, 3001, MEDIUM):  # successive calls that differ only in the values, for a stale cache
        keys: Input = s.drawn(s.deal(s.common_dtypes), (n,), None, 5)
        yield from (Sample(keys, others=(drawn_values("float32", (n,), seed),)) for seed in range(3))
    lengths = _LONG_SUM, 3
    key_dtype = s.deal(s.among(lambda dtype: dtype == "int32"))
    for dtype, extreme in (("int8", -128), ("uint8", 255)):
        yield Sample(Repeated(key_dtype, (1, 0), lengths), others=(Repeated(dtype, (extreme, 1), lengths),))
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
