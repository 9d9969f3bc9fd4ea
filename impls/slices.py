"""The baselines' common ground: an input as rows of integer words, and those rows in order.

Integers keep subnormals and NaN exact where a compiler flushes or reorders floats, and need one
kernel per width instead of one per dtype. `xp` is the array namespace: numpy or cupy.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from .arguments import check_offsets, check_segments
from .arrays import dtype_of
from .contract import AnyOptions, AnyResult, Array, Function, check_dim

FOLD = 64
"""Wider rows are ranked in pieces of this many columns, which bounds the number of sort passes."""

_INFINITY = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F80_0000, "float64": 0x7FF << 52}


class Encoding(NamedTuple):
    """How the signed words that hold a dtype's bits become keys that sort as its values do."""

    flip: Any = 0
    """What an integer's word is XORed with."""
    magnitude: Any = 0
    """A float's bits other than the sign; 0 for integers."""
    infinity: Any = 0
    """A larger magnitude is a NaN."""


def encoding_of(dtype: str, itemsize: int) -> Encoding:
    sign = 1 << (8 * itemsize - 1)
    if dtype in _INFINITY:
        return Encoding(magnitude=sign - 1, infinity=_INFINITY[dtype])
    return Encoding(flip=-sign if dtype.startswith("uint") else 0)


def float_keys(xp: Any, words: Array, encoding: Encoding) -> tuple[Array, Array]:
    """Keys in which both zeros tie and every NaN ties at the top, and where the NaNs are."""
    magnitude = words & encoding.magnitude
    nan = magnitude > encoding.infinity
    return xp.where(nan, encoding.magnitude, xp.where(words < 0, -magnitude, magnitude)), nan


class Layout(NamedTuple):
    """How an input of `shape` maps to a table with a row for each slice; for each element if flat."""

    shape: tuple[int, ...]
    dim: int | None

    @classmethod
    def checked(cls, shape: tuple[int, ...], dim: int | None) -> Layout:
        return cls(tuple(shape), None if dim is None else check_dim(shape, dim))

    @property
    def inverse_shape(self) -> tuple[int, ...]:
        return self.shape if self.dim is None else (self.shape[self.dim],)

    @property
    def slice_shape(self) -> tuple[int, ...]:
        return () if self.dim is None else self.shape[: self.dim] + self.shape[self.dim + 1 :]

    def to_rows(self, xp: Any, x: Array) -> Array:
        leading = xp.moveaxis(x, self.dim, 0) if self.dim else x
        return leading.reshape(math.prod(self.inverse_shape), math.prod(self.slice_shape))

    def from_rows(self, xp: Any, rows: Array) -> Array:
        leading = rows.reshape(len(rows), *self.slice_shape)
        return xp.moveaxis(leading, 0, self.dim) if self.dim else leading


class KeyTable:
    """A NumPy or CuPy array as rows of keys."""

    def __init__(self, xp: Any, x: Array, dim: int | None, equal_nan: bool = False) -> None:
        if not x.dtype.isnative:
            x = x.astype(x.dtype.newbyteorder("="))
        self.xp, self.dtype, self.layout = xp, x.dtype, Layout.checked(x.shape, dim)
        self.words = xp.ascontiguousarray(self.layout.to_rows(xp, x.view(f"i{x.itemsize}")))
        encoding = Encoding(*map(self.words.dtype.type, encoding_of(dtype_of(x), x.itemsize)))
        self.has_nan: Array | None = None
        if encoding.magnitude:
            self.keys, nan = float_keys(xp, self.words, encoding)
            self.has_nan = None if equal_nan else _any_in_row(nan)
        else:
            self.keys = self.words ^ encoding.flip if encoding.flip else self.words

    def __len__(self) -> int:
        return len(self.words)

    def sort_order(self) -> Array:
        """The row indices in ascending order of their rows; ties stay in order of appearance."""
        keys = self.keys
        if len(keys) < 2:
            return self.xp.arange(len(keys), dtype="int64")
        while keys.shape[1] > FOLD:
            keys = _fold(self.xp, keys)
        return _argsort_rows(self.xp, keys)

    def run_heads(self, order: Array | None) -> Array:
        """Which rows, read in `order`, start a run. One that holds a NaN equals no other."""
        heads = _differs_from_previous(self.xp, _gather(self.keys, order))
        return heads if self.has_nan is None else heads | _gather(self.has_nan, order)

    def values_at(self, rows: Array) -> Array:
        """A new array of the input's slices with these indices."""
        values = self.layout.from_rows(self.xp, _gather(self.words, rows))
        return self.xp.ascontiguousarray(values).view(self.dtype)


def on_numpy(function: Callable[..., AnyResult]) -> Function:
    """`function`, with NumPy as its namespace."""

    def call(x: Array, options: AnyOptions, *others: Array) -> AnyResult:
        import numpy

        return function(numpy, x, options, *others)

    return call


def on_cupy(function: Callable[..., AnyResult]) -> Function:
    """`function`, with CuPy as its namespace and the input's GPU as the current one."""

    def call(x: Array, options: AnyOptions, *others: Array) -> AnyResult:
        import cupy

        with x.device:
            return function(cupy, x, options, *others)

    return call


def segment_offsets(xp: Any, x: Array, offsets: Array | None) -> Array:
    """Where the segments of `unique_segments` start in the flattened input, checked and as int64."""
    check_segments(x, offsets)
    if offsets is None:
        return xp.arange(math.prod(x.shape[:-1]) + 1, dtype="int64") * x.shape[-1]
    check_offsets(offsets, len(x))
    return offsets.astype("int64")


def run_lengths(xp: Any, starts: Array, total: int) -> Array:
    """The differences between the starts of runs that together cover `total` positions."""
    bounds = xp.full(len(starts) + 1, total, dtype="int64")
    bounds[:-1] = starts
    return bounds[1:] - bounds[:-1]


def _gather(rows: Array, indices: Array | None) -> Array:
    if indices is None:
        return rows
    return rows.take(indices, axis=0) if len(rows) else rows.copy()


def _any_in_row(mask: Array) -> Array:
    return mask.reshape(len(mask)) if mask.shape[1] == 1 else mask.any(axis=1)


def _differs_from_previous(xp: Any, keys: Array) -> Array:
    differs = xp.ones(len(keys), dtype=bool)
    if len(keys) > 1:
        differs[1:] = _any_in_row(keys[1:] != keys[:-1])
    return differs


def _argsort_rows(xp: Any, keys: Array) -> Array:
    return xp.argsort(keys.ravel(), kind="stable") if keys.shape[1] == 1 else xp.lexsort(keys.T[::-1])


def _fold(xp: Any, keys: Array) -> Array:
    """Narrower rows that sort alike: each piece of FOLD columns becomes its rank among all pieces."""
    length, width = keys.shape
    padded = xp.zeros((length, width + -width % FOLD), dtype=keys.dtype)
    padded[:, :width] = keys
    pieces = padded.reshape(-1, FOLD)
    order = _argsort_rows(xp, pieces)
    ranks = xp.empty(len(pieces), dtype="int64")
    ranks[order] = xp.cumsum(_differs_from_previous(xp, _gather(pieces, order)), dtype=xp.int64)
    return ranks.reshape(length, -1)
