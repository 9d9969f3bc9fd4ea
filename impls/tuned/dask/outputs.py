"""The small tasks of `unique`: those that number the entries, and those that give the outputs' blocks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import dtype_name
from ...contract import Array
from .parts import Part, Routes, hand_back
from .slicing import Slicing


def length(part: Part) -> int:
    return len(part.rows)


def offsets(lengths: Sequence[float]) -> Array:
    """Where each starts, and then where the last one ends."""
    return np.cumsum([0, *lengths])


def starts(chunks: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(map(offsets, chunks))


def starts_of_shapes(shapes: Sequence[tuple[int, ...]], numblocks: tuple[int, ...]) -> tuple[Array, ...]:
    """The same, from every block's shape."""
    grid = np.reshape(shapes, (*numblocks, len(numblocks)))
    return starts(
        [np.moveaxis(grid[..., axis], axis, 0).reshape(n, -1)[:, 0] for axis, n in enumerate(numblocks)]
    )


def ranks(offsets: Array, number: int) -> Array:
    return np.arange(*offsets[number : number + 2], dtype=np.uint32 if offsets[-1] < 1 << 32 else np.int64)


def by_appearance(part: Part) -> Part:
    return part._replace(place=part.first)


def by_rank(part: Part, offsets: Array, number: int, size: int) -> Part:
    """The entries that are among the first `size` of all."""
    place = np.arange(offsets[number], min(offsets[number + 1], size))
    return part.copy(0, len(place))._replace(place=place)


def pad(part: Part, length: int, fill: bytes) -> Part:
    missing = length - len(part.rows)
    filler = np.broadcast_to(np.frombuffer(fill, part.rows.dtype), (missing, part.rows.shape[1]))
    counts, first = (
        None if field is None else np.pad(field, (0, missing)) for field in (part.counts, part.first)
    )
    return Part(np.concatenate([part.rows, filler]), counts, first)


def values(part: Part, slicing: Slicing) -> Array:
    return slicing.block(part.rows)


def reduced(part: Part, mean: bool, dtype: Any) -> Array:
    if part.mean is not None:
        return part.mean.copy()
    totals: Array = part.reduced
    if mean:
        totals = (totals.T / part.counts).T
    with np.errstate(over="ignore"):
        if totals.dtype == np.float64 and dtype_name(dtype) == "bfloat16":
            totals = _round_to_odd(totals)
        return totals.astype(dtype)


def _round_to_odd(numbers: Array) -> Array:
    """As float32, with the last bit set if anything was lost.

    The cast to bfloat16 goes through float32. After this, it gives the same as a single rounding.
    """
    nearest = numbers.astype(np.float32)
    grew, shrank = abs(nearest) > abs(numbers), abs(nearest) < abs(numbers)
    return ((nearest.view(np.uint32) - grew) | grew | shrank).view(np.float32)


def numbers(part: Part, field: str) -> Array:
    return getattr(part, field).astype(np.int64)


def inverse(routes: Routes, ranks: Sequence[Array]) -> Array:
    return np.asarray(hand_back(routes, ranks)[0], np.int64)


def total(offsets: Array) -> Array:
    return np.array(offsets[-1], np.int64)
