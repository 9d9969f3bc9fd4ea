"""Partial results: how a block gives one, and how several merge. NumPy only; every function is a task."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import tuned
from ...arrays import dtype_name, dtype_of
from ...contract import FLOATS, Array, Options, ReduceOptions, Result, reduced_dtype
from ..keys import Codec
from .slicing import Slicing, checked


class GroupingOptions(NamedTuple):
    codec: Codec
    split_nan: bool
    inverse: bool
    counts: bool
    first: bool
    force: str | None
    reduce: str | None = None
    """That of `reduce_by_key`, whose parts carry a row of values for each entry."""

    @property
    def positional(self) -> bool:
        """Whether a part may need positions in the whole input."""
        return self.first or self.split_nan


class Part(NamedTuple):
    """Distinct entries in ascending order: of `place` if there is one, else of value and then position."""

    rows: Array
    counts: Array | None = None
    first: Array | None = None
    """Unless the caller wants it, it is only there and only right for NaNs that stay distinct."""
    place: Array | None = None
    reduced: Array | None = None
    """For a mean, the sum so far."""
    mean: Array | None = None
    """For a mean in float64, the mean so far. Unlike `sum / count`, it lies within its values' range."""

    def take(self, at: Array) -> Part:
        return Part._make(None if field is None else field[at] for field in self)

    def copy(self, start: int, stop: int) -> Part:
        """A view would keep the whole part in memory, where Dask could not account for it."""
        return Part._make(None if field is None else field[start:stop].copy() for field in self)


Routes: TypeAlias = tuple[Array, ...]
"""For each source of a part, where in the part its entries went."""


def group(
    block: Array, slicing: Slicing, rules: GroupingOptions, values: Array | None = None, dtype: Any = None
) -> tuple[Part, Routes, tuple[int, ...]]:
    """A block's part, with positions that count from the block's start; and the shape they count through."""
    rows, shape = slicing.rows(block), slicing.along(np.shape(block))
    first = rules.first or (rules.split_nan and bool(nans(words_of(rows, rules.codec), rules.codec).any()))
    found = _unique(rows, rules, rules.inverse or values is not None, rules.counts, first)
    routes = (narrow(found.inverse).reshape(shape),) if rules.inverse else ()
    reduced = mean = None
    if values is not None:
        values = _widened(checked(values, dtype), dtype, rules)
        reduced = _combine(values, found, _partial_reduction(rules))
        if rules.reduce == "mean" and reduced_dtype(dtype_name(dtype), "mean") == "float64":
            mean = _combine(values, found, "mean")
    return Part(found.values, narrow(found.counts), found.first, None, reduced, mean), routes, shape


def _widened(values: Array, dtype: Any, rules: GroupingOptions) -> Array:
    """In the dtype that they are added in, so that only the final result is rounded."""
    values = values.astype(dtype.newbyteorder("="), copy=False)
    if rules.reduce == "mean" or (rules.reduce == "sum" and dtype_of(values) in FLOATS):
        return values.astype(np.float64, copy=False)
    return values


def _partial_reduction(rules: GroupingOptions) -> str:
    return "sum" if rules.reduce == "mean" else str(rules.reduce)


def _combine(values: Array, found: Result, reduce: str) -> Array:
    """A row for each of the entries found."""
    return tuned.run("reduce_by_key", found.inverse, ReduceOptions(reduce), values).reduced


def _merge_means(joined: Part, found: Result, sums: Array, counts: Array) -> Array:
    """`sums / counts`, kept between the means that are merged. Those stand in for a sum that overflowed."""
    partial_means: Array = joined.mean
    means = (sums.T / counts).T
    if not (finite := np.isfinite(means)).all():
        weighted = (partial_means.T * (joined.counts / counts[found.inverse])).T
        means = np.where(finite, means, _combine(weighted, found, "sum"))
    return means.clip(_combine(partial_means, found, "min"), _combine(partial_means, found, "max"))


def locate(part: Part, shape: tuple[int, ...], starts: Sequence[Array], index: tuple[int, ...]) -> Part:
    """The part of block `index`, with positions in the whole input.

    `starts` has, for each axis, where the blocks start and then where the last one ends.
    """
    if part.first is None or not len(part.rows):
        return part
    within = np.unravel_index(part.first, shape) if len(shape) > 1 else [part.first] * len(shape)
    positions = np.zeros_like(part.first)
    for local, bounds, block in zip(within, starts, index, strict=True):
        positions = positions * bounds[-1] + (local + bounds[block])
    return part._replace(first=narrow(positions))


def merge(parts: Sequence[Part], rules: GroupingOptions) -> Part:
    return _merge(parts, rules)[0]


def merge_and_route(parts: Sequence[Part], rules: GroupingOptions) -> tuple[Part, Routes]:
    part, inverse = _merge(parts, rules)
    ends = np.cumsum([len(source.rows) for source in parts])
    return part, tuple(np.split(narrow(inverse), ends[:-1]))


def _merge(parts: Sequence[Part], rules: GroupingOptions) -> tuple[Part, Array]:
    joined = Part._make(_join(parts, field) for field in range(len(Part._fields)))
    return _by_value(joined, rules) if joined.place is None else _by_place(joined, rules)


def _join(parts: Sequence[Part], field: int) -> Array | None:
    if all(part[field] is None for part in parts):
        return None
    return np.concatenate([np.zeros(len(p.rows), np.uint8) if p[field] is None else p[field] for p in parts])


def _by_value(joined: Part, rules: GroupingOptions) -> tuple[Part, Array]:
    rows, counts, first, _, reduced, mean = joined
    tied = moved = np.empty(0, np.int64)
    if rules.split_nan and first is not None:  # tuned keeps tied NaNs in the order that it is given
        tied = np.flatnonzero(nans(words_of(rows, rules.codec), rules.codec).any(axis=1))
        moved = tied[np.argsort(first[tied], kind="stable")]
        rows[tied] = rows[moved]
    found = _unique(rows, rules, rules.inverse or any(field is not None for field in joined[1:]))
    if found.inverse is not None:
        found.inverse[moved] = found.inverse[tied]
    if counts is not None:
        counts = _reduce(np.add, 0, counts, found.inverse, len(found.values))
    if first is not None:
        first = _reduce(np.minimum, np.iinfo(np.int64).max, first, found.inverse, len(found.values))
        if rules.first and rules.codec.floating:  # keep the zero or NaN that comes first in the whole input
            rows[moved] = rows[tied]
            groups: Array = found.inverse
            earliest = joined.first == first[groups]
            found.values[groups[earliest]] = rows[earliest]
    if reduced is not None:
        reduced = _combine(reduced, found, _partial_reduction(rules))
    if mean is not None:
        mean = _merge_means(joined, found, reduced, counts)
    return Part(found.values, counts, first, None, reduced, mean), found.inverse


def _reduce(function: np.ufunc, neutral: int, numbers: Array, inverse: Array, length: int) -> Array:
    out = np.full(length, neutral, np.int64)
    function.at(out, inverse, numbers.astype(np.int64, copy=False))
    return narrow(out)


def _by_place(joined: Part, rules: GroupingOptions) -> tuple[Part, Array]:
    found = tuned.run("unique", joined.place, Options(return_inverse=rules.inverse, return_index=True))
    return joined.take(found.first), found.inverse


def _unique(
    rows: Array, rules: GroupingOptions, inverse: bool, counts: bool = False, first: bool = False
) -> Result:
    options = Options(True, inverse, counts, 0, first, not rules.split_nan)
    result: Result = tuned.run("unique", rows, options, force=rules.force)
    return result


def hand_back(routes: Routes, ranks: Sequence[Array]) -> tuple[Array, ...]:
    """From the final ranks of a part's entries, in pieces, to those of each source's entries."""
    joined = np.concatenate(ranks)
    return tuple(joined[route] for route in routes)


def narrow(numbers: Array | None) -> Array:
    """Counts, positions and routes wait in memory or on disk, so they get no more bytes than they need."""
    if numbers is None or (largest := numbers.max(initial=0)) >= 1 << 32:
        return numbers
    return numbers.astype(np.min_scalar_type(largest))


def words_of(rows: Array, codec: Codec) -> Array:
    return np.ascontiguousarray(rows).view(f"u{codec.width}")


def nans(words: Array, codec: Codec) -> Array:
    """Which words belong to a NaN. A complex number is one if either part is."""
    nan = (words & (codec.sign - 1) > codec.limit) | (words == codec.odd_nan)
    return nan if codec.parts == 1 else (nan[:, ::2] | nan[:, 1::2]).repeat(2, axis=1)
