"""The building blocks that the kernels share. They are never mutated."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from uniqbench.impls.arrays import dtype_of
from uniqbench.impls.contract import FLOATS, check_dim


class Groups(NamedTuple):
    inverse: np.ndarray
    first: np.ndarray
    counts: np.ndarray


def native(x: np.ndarray) -> np.ndarray:
    """`x` in the machine's byte order, with every True stored as 1."""
    if x.dtype == bool:
        return np.asarray(x.view(np.uint8) != 0)
    return x.astype(x.dtype.newbyteorder("="), copy=False)


def as_rows(x: np.ndarray, dim: int | None) -> np.ndarray:
    """A matrix with a row for each element, or for each slice along `dim`."""
    if dim is None:
        return native(x).reshape(-1, 1)
    slices = np.moveaxis(native(x), check_dim(x.shape, dim), 0)
    return np.ascontiguousarray(slices).reshape(len(slices), math.prod(slices.shape[1:]))


def entries_at(x: np.ndarray, dim: int | None, positions: np.ndarray) -> np.ndarray:
    return x.reshape(-1)[positions] if dim is None else x.take(positions, dim)


def output(wanted: bool, indices: np.ndarray, shape: Any = -1) -> np.ndarray | None:
    return indices.astype(np.int64).reshape(shape) if wanted else None


def is_float(x: np.ndarray) -> bool:
    return dtype_of(x) in FLOATS


def bits_of(x: np.ndarray) -> np.ndarray:
    return x.view(f"u{x.itemsize}")


def sort_keys(x: np.ndarray, merge_zeros: bool = True, merge_nans: bool = True) -> np.ndarray:
    """Unsigned integers in the order of `x`. Both zeros get one key, and every NaN gets the largest."""
    bits = bits_of(x)
    sign = bits.dtype.type(1 << 8 * x.itemsize - 1)
    if not is_float(x):
        return bits ^ sign if x.dtype.kind == "i" else bits.copy()
    keys = np.where(bits >= sign, ~bits, bits | sign)
    if merge_zeros:
        keys[bits == sign] = sign
    if merge_nans:
        keys[x != x] = np.iinfo(keys.dtype).max
    return keys


def any_in_row(flags: np.ndarray) -> np.ndarray:
    return flags if flags.ndim == 1 else flags.any(axis=1)


def lone_nans(rows: np.ndarray, equal_nan: bool = False) -> np.ndarray:
    """Which entries equal no other, because they hold a NaN."""
    if equal_nan or not is_float(rows):
        return np.zeros(len(rows), bool)
    return any_in_row(rows != rows)


def differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compares entries by value: NaN differs from itself, and the two zeros are equal."""
    return any_in_row(left != right)


def run_heads(keys: np.ndarray) -> np.ndarray:
    """Which keys differ from the one before."""
    heads = np.ones(len(keys), bool)
    heads[1:] = differ(keys[1:], keys[:-1])
    return heads


def sort_order(keys: np.ndarray) -> np.ndarray:
    """Sorts keys, or rows of keys. Ties come in any order."""
    if keys.ndim == 2 and keys.shape[1] > 1:
        return np.lexsort(keys.T[::-1])
    return np.argsort(keys.reshape(-1), kind="stable" if keys.itemsize <= 2 else None)


def groups_of_runs(order: np.ndarray, heads: np.ndarray) -> Groups:
    """The entries, read in `order`, fall into runs that start where `heads` is true."""
    starts = np.flatnonzero(heads)
    inverse = np.empty(len(order), np.intp)
    inverse[order] = np.cumsum(heads) - 1
    return Groups(inverse, np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))


def group_keys(keys: np.ndarray, alone: np.ndarray) -> Groups:
    """Groups equal keys, in ascending order. A key that is marked in `alone` joins no other."""
    order = sort_order(keys)
    return groups_of_runs(order, run_heads(keys[order]) | alone[order])


def first_positions(inverse: np.ndarray, groups: int) -> np.ndarray:
    first = np.full(groups, len(inverse))
    np.minimum.at(first, inverse, np.arange(len(inverse)))
    return first


def parts(n: int, threads: int) -> list[tuple[int, int]]:
    """The start and stop of each thread's share."""
    return [(n * thread // threads, n * (thread + 1) // threads) for thread in range(threads)]


def tiles(n: int, length: int) -> list[tuple[int, int]]:
    """The start and stop of each tile. The last may be short."""
    return [(start, min(start + length, n)) for start in range(0, n, length)]


def mix(keys: np.ndarray) -> np.ndarray:
    """A 64-bit hash."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xD1342543DE82EF95)


def widen(
    values: np.ndarray, reduce: str, *, half: Any, single: Any, double: Any, short: Any, long: Any
) -> np.ndarray:
    """The values in their accumulator's type. `short` is for integers of up to 16 bits."""
    if is_float(values):
        return values.astype({2: half, 4: single, 8: double}[values.itemsize])
    if reduce == "mean":
        return values.astype(double)
    if values.dtype == np.uint64:
        return values.copy()
    return values.astype(short if values.itemsize <= 2 else long)


def combiner(reduce: str) -> np.ufunc:
    return {"min": np.minimum, "max": np.maximum}.get(reduce, np.add)


def identity(terms: np.ndarray, reduce: str) -> Any:
    """What an accumulator starts from."""
    if reduce in ("sum", "mean"):
        return 0
    if is_float(terms):
        return np.inf if reduce == "min" else -np.inf
    return np.iinfo(terms.dtype).max if reduce == "min" else np.iinfo(terms.dtype).min
