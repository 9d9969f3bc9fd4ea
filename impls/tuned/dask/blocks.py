"""Rechunks an input for the operator. Blocks stay about as large as the largest that came in."""

from __future__ import annotations

import math

import dask.array as da
import numpy as np

from .graph import Chunks


def known(lengths: tuple[float, ...]) -> bool:
    return not math.isnan(sum(lengths))


def with_whole_slices(x: da.Array, dim: int) -> da.Array:
    """`x` chunked along `dim` alone."""
    others = [axis for axis in range(x.ndim) if axis != dim]
    _require_known(x, others, f"slices along dim {dim} need a known shape")
    if all(x.numblocks[axis] == 1 for axis in others):
        return x
    chunks: list[tuple[int, ...]] = [(length,) for length in x.shape]
    chunks[dim] = x.chunks[dim]
    if known(x.chunks[dim]):
        slices = max(1, _largest(x) // max(1, math.prod(x.shape[axis] for axis in others)))
        chunks[dim] = tuple(piece for length in x.chunks[dim] for piece in cut(length, slices))
    return rechunk(x, tuple(chunks))


def aligned(keys: da.Array, dim: int, values: da.Array) -> tuple[da.Array, da.Array]:
    """Both cut wherever either is, the keys along `dim` and the values into whole rows."""
    keys, values = with_whole_slices(keys, dim), with_whole_slices(values, 0)
    own, theirs = keys.chunks[dim], values.chunks[0]
    if own == theirs or not (known(own) or known(theirs) or len(own) != len(theirs)):
        return keys, values  # each task checks that its two blocks are equally long
    _require_known(keys, [dim], "the values are chunked differently")
    _require_known(values, [0], "the keys are chunked differently")
    lengths = tuple(np.diff(np.union1d(np.cumsum([0, *own]), np.cumsum(theirs))).tolist()) or (0,)
    chunks = (*keys.chunks[:dim], lengths, *keys.chunks[dim + 1 :])
    return rechunk(keys, chunks), rechunk(values, (lengths, *values.chunks[1:]))


def in_flat_order(x: da.Array) -> da.Array:
    """`x` chunked so that its blocks, one after the other, hold its elements in row-major order."""
    last = max((axis for axis, blocks in enumerate(x.numblocks) if blocks > 1), default=0)
    if all(length <= 1 for lengths in x.chunks[:last] for length in lengths) or 0 in x.shape:
        return x
    _require_known(x, list(range(x.ndim)), "flattening it needs a known shape")
    largest = _largest(x)
    axis = next(axis for axis in range(x.ndim) if math.prod(x.shape[axis + 1 :]) <= largest)
    inner = x.shape[axis + 1 :]
    steps = (*[1] * axis, largest // math.prod(inner), *inner)
    return rechunk(x, tuple(map(cut, x.shape, steps)))


def cut(length: int, max_length: int) -> tuple[int, ...]:
    """`length` in the fewest even pieces of at most `max_length`."""
    pieces = max(1, -(-length // max_length))
    return tuple(length * (n + 1) // pieces - length * n // pieces for n in range(pieces))


def rechunk(x: da.Array, chunks: Chunks) -> da.Array:
    if x.chunks == chunks or not any(map(known, chunks)):
        return x
    if 0 in x.shape and all(map(known, chunks)):  # Dask would leave it as it is
        return da.from_array(np.empty(x.shape, x.dtype), chunks)
    changed = {axis: lengths for axis, lengths in enumerate(chunks) if known(lengths)}
    limit = 2 * _largest(x) * x.itemsize if all(map(known, x.chunks)) else None  # on the blocks in between
    # Left to choose the method, Dask would make the keys depend on whether there is a cluster.
    return x.rechunk(changed, block_size_limit=limit, method="tasks")


def _largest(x: da.Array) -> int:
    return math.prod(map(max, x.chunks))


def _require_known(x: da.Array, axes: list[int], why: str) -> None:
    if unknown := [axis for axis in axes if not known(x.chunks[axis])]:
        raise ValueError(
            f"the Dask array's chunk sizes along dim {unknown[0]} are unknown, and {why}: "
            "call compute_chunk_sizes() on it first"
        )
