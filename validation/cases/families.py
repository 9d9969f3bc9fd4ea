"""The families of inputs that suit any operator. Each function's name is its tag."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from uniqbench.impls.arrays import numpy_dtype

from . import layouts, palettes, patterns, specials
from .inputs import Literal, Repeated
from .sampler import EVERY_COMBINATION, LONG, MEDIUM, MILLION, TALL, Palette, Sample, Sampler

_SHAPES = (
    *((1,), (2,), (7,), (1, 1), (1, 6), (6, 1), (5, 5), (9, 2), (2, 9), (1, 1, 1), (3, 3, 3), (6, 2, 3)),
    *((2, 1, 7), (3, 6, 2), (2, 3, 4, 5), (3, 3, 3, 3), (4, 1, 3, 1), (3, 2, 4, 2, 3), (1, 4, 1, 3, 2)),
)
_EMPTY_SHAPES = (
    (0,),
    (0, 3),
    (3, 0),
    (0, 1),
    (0, 0),
    (2, 0, 3),
    (0, 2, 3),
    (2, 3, 0),
    (0, 0, 2),
    (1, 2, 0, 2),
)
_TILES = (96, 192, 384, 768, 1152, 1536, 1920, 2304, 3072, 4608, 6144, 12288)


def special(s: Sampler) -> Iterator[Sample]:
    for dtype in s.dtypes:
        kinds = specials.groups(dtype)
        for kind, pool in kinds.items():
            yield from _alone_and_together(s, dtype, kind, pool)
        for axis in s.axes:
            pool = specials.every_special(dtype)
            yield s.entries(dtype, 3 * len(pool), axis, len(pool), (palettes.chosen, pool), calls=8)
            yield s.entries(dtype, 90, axis, 30, s.with_specials(dtype), patterns.runs, calls=2)
        if (size := numpy_dtype(dtype).itemsize) <= 2:
            every = (palettes.neighbours, 0)
            yield s.entries(dtype, 256**size + 77, None, 256**size, every, patterns.shuffled, calls=2)
        if dtype.startswith("complex"):
            parts = (palettes.chosen, (*kinds["extreme"][:3], *kinds["nan"][:2], *kinds["negative-zero"]))
            yield from (s.entries(dtype, 60, axis, 30, parts, calls=8) for axis in s.axes)


def _alone_and_together(s: Sampler, dtype: str, kind: str, pool: tuple[int, ...]) -> Iterator[Sample]:
    zero, two, four = np.array([0, 2, 4]).astype(numpy_dtype(dtype))
    notable = pool[:4] if kind in ("sentinel", "subnormal") else pool
    for value in specials.from_bits(notable, dtype):
        yield Sample(Literal.of([value] * s.deal((1, 2, 3))))
        company = ([four, value, two, value, four], [value, value, two, zero])
        yield Sample(Literal.of(company[s.deal((0, 1))]), calls=2)
        if 0 in s.axes:
            rows = (
                [[four], [value], [four], [value], [two]],
                [[value, four], [value, two], [value, four], [two, value]],
                [[two, four], [two, value], [two, value], [two, four], [value, value], [value, value]],
            )
            yield Sample(Literal.of(rows[s.deal((0, 1, 2), kind)]), 0)
    few = (*pool[:2], *specials.groups(dtype)["extreme"][:1], 0)
    for axis in s.axes:
        yield s.entries(dtype, 24, axis, 8, (palettes.chosen, few), calls=8)
        yield s.entries(dtype, 6, axis, 3, (palettes.chosen, pool[:2]), calls=2)
        yield s.entries(
            dtype, 3 * len(pool), axis, len(pool), (palettes.chosen, pool), patterns.shuffled, calls=2
        )


def _dims(s: Sampler, rank: int) -> list[int | None]:
    return [None, *range(-rank, rank)] if 0 in s.axes else [None]


def shape(s: Sampler) -> Iterator[Sample]:
    for dtype in s.dtypes:
        yield Sample(Literal.of(np.array(2.5).astype(numpy_dtype(dtype))), calls=8)
        yield Sample(Literal(dtype, (0,), b""), calls=8)
        yield from (Sample(Literal(dtype, (0, 2), b""), axis, calls=2) for axis in s.axes)
    for empty in _EMPTY_SHAPES:
        yield from (
            Sample(Literal(s.deal(s.dtypes), empty, b""), dim, calls=4) for dim in _dims(s, len(empty))
        )
    for extents in _SHAPES:
        for dim in _dims(s, len(extents)):
            for k, palette in ((3, (palettes.grid, 2)), (5, None)):
                yield Sample(s.drawn(s.deal(s.dtypes), extents, dim, k, palette), dim, calls=2)
    for dim in _dims(s, 3):  # with few values, the order of the later columns decides
        yield Sample(
            s.drawn(s.deal(s.common_dtypes), (12, 11, 13), dim, 9, (palettes.one_place, None)), dim, 4
        )
    for dim in _dims(s, 3)[:4]:
        yield Sample(s.drawn(s.deal(s.common_dtypes), (47, 41, 43), dim, 19), dim, calls=2)


def outputs(s: Sampler) -> Iterator[Sample]:
    for axis in s.axes:
        for dtype in s.common_dtypes[:2]:  # an integer and a float, if the kernel takes both
            yield s.entries(
                dtype, 40, axis, 12, s.with_specials(dtype), patterns.runs, calls=EVERY_COMBINATION
            )
        for dtype in s.dtypes:
            yield s.entries(dtype, 12, axis, 4, s.with_specials(dtype), calls=8)
            yield s.entries(dtype, 300, axis, 100, (palettes.ramp, None), calls=8)


def layout(s: Sampler) -> Iterator[Sample]:
    for name in layouts.VIEWS:
        for extents in ((), (0, 3), (1,), (11,), (6, 4), (5, 1), (1, 5), (4, 3, 5), (3, 4, 2, 3)):
            for dim in _dims(s, len(extents))[: len(extents) + 1]:
                dtype = s.deal(s.dtypes, name)
                data = s.drawn(dtype, extents, dim, 4) if all(extents) else Literal(dtype, extents, b"")
                yield Sample(data, dim, calls=2, layout=name)
        yield from (Sample(s.drawn(dtype, (37, 3), None, 20), layout=name) for dtype in s.dtypes)
        for extents, dim in (((601, 457), None), ((TALL, 3), s.axes[-1])):
            yield Sample(s.drawn(s.deal(s.common_dtypes), extents, dim, 900), dim, layout=name)


def threshold(s: Sampler) -> Iterator[Sample]:
    boundaries = {2**power for power in range(6, 19 + 2 * s.effort)} | {10**power for power in range(2, 7)}
    boundaries |= {*_TILES, 5000, 50_000}
    sizes = sorted({*range(1, 67), *(boundary + step for boundary in boundaries for step in (-1, 0, 1))})
    for n in sizes:
        for _ in range(s.effort * (2 if n < MEDIUM else 1)):
            dtype = s.deal(s.common_dtypes if n > MEDIUM else s.dtypes, n > 66)
            k = s.deal((n // 2, n // 2, 100))
            yield s.entries(dtype, n, None, k + 2, None, patterns.lone_ends, calls=2 if n < MEDIUM else 1)
        if n < 300_000:
            yield s.entries(s.deal(s.common_dtypes), n, None, n, (palettes.any_bits, None), patterns.shuffled)
        if 0 in s.axes and (n < 20_000 or n - 1 in (2**15, 2**16, 10**5)):
            dtype = s.deal(s.common_dtypes if n > 66 else s.dtypes)
            k = min(n // 2 + 2, 50_000)
            yield s.entries(dtype, n, 0, k, None, patterns.lone_ends, calls=2 if n < 3000 else 1)


def random(s: Sampler) -> Iterator[Sample]:
    for _ in range(250 * s.effort**3):
        dtype = s.deal(s.dtypes)
        rank = s.deal((1, 1, 2, 2, 2, 3, 4, 5))
        dim = s.random.choice(_dims(s, rank))
        extents = [s.random.randint(1, 4) for _ in range(rank)]
        longest = 2 ** (s.random.random() ** 2 * (16 if rank == 1 and dim is None else 10))
        extents[dim or 0] = n = round(2 * longest)
        k = round(n ** s.random.random()) + 1
        pattern = s.deal((patterns.uniform,) * 6 + patterns.MISLEADING)
        name = s.deal(("contiguous",) * 24 + layouts.VIEWS)
        yield Sample(
            s.drawn(dtype, extents, dim, k, _any_palette(s, dtype), pattern), dim, s.deal((1, 2)), name
        )


def _any_palette(s: Sampler, dtype: str) -> Palette:
    pool = specials.every_special(dtype)
    few = tuple(s.random.choices(pool, k=s.random.randint(2, 5)))
    near = (s.random.choice(pool) - s.random.randint(0, 4)) % 2**64
    fixed = (palettes.any_bits, palettes.one_place, palettes.anagrams, palettes.outlier)
    choices: list[Palette] = [(palettes.chosen, few), (palettes.chosen, few), (palettes.neighbours, near)]
    choices += [
        s.ordinary(dtype),
        s.with_specials(dtype),
        (palettes.grid, 3),
        *((each, None) for each in fixed),
    ]
    return s.random.choice(choices)


def state(s: Sampler) -> Iterator[Sample]:
    for axis in s.axes:
        for probe in ("reuse", "dirty", "stream"):
            for dtype in s.dtypes:
                yield s.entries(dtype, s.deal((9, 70, 700)), axis, 7, calls=2, probe=probe)
            for n, calls in ((1, 2), (20, 8), (3000, 4), (140_001, 2) if axis is None else (TALL, 1)):
                # A kernel may return an input that is already sorted and distinct, which aliases it.
                ramp = (palettes.ramp, None)
                yield s.entries(
                    s.deal(s.common_dtypes), n, axis, n, ramp, patterns.ascending, calls=calls, probe=probe
                )
                yield s.entries(s.deal(s.common_dtypes), n, axis, n // 4, calls=calls, probe=probe)
            yield s.entries(s.deal(s.common_dtypes), 50, axis, 9, layout="stepped", probe=probe)
        for n, k in ((30, 4), (2000, 3), (2000, 700), (LONG if axis is None else TALL, 5)):
            yield s.entries(s.deal(s.common_dtypes), n, axis, k, None, patterns.zipf, probe="repeat")
        for dtype in s.dtypes:
            if dtype in ("float32", "float64"):
                yield from (
                    s.entries(dtype, 9, axis, 4, probe=probe) for probe in ("autograd", "lazy-negation")
                )
    for probe in ("reuse", "dirty", "stream"):
        yield s.entries(s.deal(s.common_dtypes), MILLION, None, 3000, probe=probe)


def errors(s: Sampler) -> Iterator[Sample]:
    if 0 not in s.axes:
        return
    for extents in ((), (4,), (3, 2), (2, 3, 2), (0, 3), (1, 1)):
        rank = len(extents)
        for dim in (rank, -rank - 1, rank + 7, 2**32, *((0.5,) if rank else ())):
            yield Sample(Literal.of(np.ones(extents), s.deal(s.common_dtypes)), dim, calls=2)


def huge(s: Sampler) -> Iterator[Sample]:
    dtype = min(s.among(lambda name: name != "bool"), key=lambda name: numpy_dtype(name).itemsize)
    for bulk in (2**31, 2**32):
        yield Sample(
            Repeated(dtype, (5.5, 3.25, 7.5, 1.75, 5.5), (3, bulk + 5, 2, 1, 1000)), calls=4, probe="huge"
        )


FAMILIES = (special, shape, outputs, layout, threshold, random, state, errors, huge)
