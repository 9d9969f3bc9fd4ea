"""Entries (elements, or slices along a dim) as rows of unsigned integers that compare as the contract says.

Working on bits keeps the laws exact even in a process that flushes subnormals to zero.
"""

from __future__ import annotations

import math

import numpy as np

from uniqbench.impls.arrays import dtype_name

_MAX_LOOPED_COLUMNS = 4
"""A loop over this many columns is much faster than NumPy's reduction along a short axis."""
_MAX_PACKED_COLUMNS = 12


def entries(x: np.ndarray, dim: int | None) -> np.ndarray:
    """One row per entry."""
    if dim is None:
        return x.reshape(-1, 1)
    moved = np.moveaxis(x, dim, 0)
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind not in "biu"


def has_one_zero(dtype: np.dtype) -> bool:
    """True for the float8 types in which the bits of -0.0 mean NaN."""
    return dtype_name(dtype).endswith("fnuz")


def bits_of(x: np.ndarray) -> np.ndarray:
    """The bit patterns. A complex number becomes two, along the last axis."""
    x = np.ascontiguousarray(x, x.dtype if x.dtype.isnative else x.dtype.newbyteorder("="))
    return x.view(f"u{x.itemsize // 2 if x.dtype.kind == 'c' else x.itemsize}")


def sign_bit(bits: np.ndarray) -> np.unsignedinteger:
    return bits.dtype.type(1 << (8 * bits.itemsize - 1))


def is_nan(x: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.isnan(x)


def ordered(rows: np.ndarray) -> np.ndarray:
    """Keys for `entries`: both zeros share one, and every NaN has the largest."""
    if rows.shape[1] == 0:
        return np.zeros((len(rows), 1), np.uint8)
    bits = bits_of(rows)
    sign = sign_bit(bits)
    if not is_inexact(rows.dtype):
        return bits ^ sign if rows.dtype.kind == "i" else bits
    # A negative number's bits are negated, and any other's get the sign bit. `negative` is all ones or zero.
    negative = (bits.view(f"i{bits.itemsize}") >> (8 * bits.itemsize - 1)).view(bits.dtype)
    keys: np.ndarray = negative | sign
    keys ^= bits
    keys -= negative
    if has_one_zero(rows.dtype):  # its largest number has the bits that others keep for NaN
        keys -= 1
    keys[np.repeat(is_nan(rows), 2, axis=1) if rows.dtype.kind == "c" else is_nan(rows)] = sign | ~sign
    return keys


def holds_nan(keys: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Which rows of `ordered` keys hold a NaN."""
    if not is_inexact(dtype):
        return np.zeros(len(keys), bool)
    return _any_per_row(keys == np.iinfo(keys.dtype).max)


def differ(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Which rows differ."""
    return _any_per_row(left != right)


def _any_per_row(flags: np.ndarray) -> np.ndarray:
    if flags.shape[1] > _MAX_LOOPED_COLUMNS:
        return np.asarray(flags.any(axis=1))
    found = flags[:, 0]
    for column in flags.T[1:]:
        found = found | column
    return found


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Which rows differ from the one before."""
    starts = np.ones(len(keys), bool)
    starts[1:] = differ(keys[1:], keys[:-1])
    return starts


def rank(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in ascending order, and each row's position among them."""
    if _strictly_ascending(keys):
        return keys, np.arange(len(keys))
    if keys.shape[1] > _MAX_PACKED_COLUMNS:
        text = np.ascontiguousarray(keys, keys.dtype.newbyteorder(">"))
        return _rank_in_order(keys, np.argsort(text.view(f"V{text.shape[1] * text.itemsize}")[:, 0]))
    words = _packed(keys)
    if len(words) > 1:
        return _rank_in_order(keys, np.lexsort(words[::-1]))
    (word,) = words
    largest = int(word.max())
    if largest < 2 * len(keys):
        return _rank_by_table(keys, word.view(np.int64), largest + 1)
    position_bits = len(keys).bit_length()
    if largest.bit_length() + position_bits > 64:
        return _rank_in_order(keys, np.argsort(word))
    # Sorting words that end in their positions is several times as fast as an argsort.
    word = np.sort(word << position_bits | np.arange(len(keys), dtype=np.uint64))
    return _rank_in_order(keys, (word & (2**position_bits - 1)).view(np.int64))


def _strictly_ascending(keys: np.ndarray) -> bool:
    before = keys[:-1]
    after = keys[1:]
    if (before[:, 0] > after[:, 0]).any():
        return False
    if keys.shape[1] <= _MAX_LOOPED_COLUMNS:
        less = before[:, -1] < after[:, -1]
        for left, right in zip(before.T[-2::-1], after.T[-2::-1], strict=True):
            less = (left < right) | (less & (left == right))
        return bool(less.all())
    column = (before != after).argmax(axis=1)[:, None]
    return bool((np.take_along_axis(before, column, 1) < np.take_along_axis(after, column, 1)).all())


def _packed(keys: np.ndarray) -> list[np.ndarray]:
    """The columns, less the bits that never vary, in as few 64-bit words as compare in the same order."""
    words: list[np.ndarray] = []
    free_bits = 0
    for column in keys.T:
        offsets = (column - column.min()).astype(np.uint64, copy=False)
        used = int(np.bitwise_or.reduce(offsets))
        if used and (trailing_zeros := (used & -used).bit_length() - 1):
            offsets >>= trailing_zeros
            used >>= trailing_zeros
        width = used.bit_length()
        if width < free_bits:
            words[-1] <<= width
            words[-1] |= offsets
            free_bits -= width
        else:
            words.append(offsets)
            free_bits = 64 - width
    return words


def _rank_in_order(keys: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    in_order = keys.take(order, axis=0)
    starts = np.flatnonzero(run_starts(in_order))
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(keys)))
    return in_order.take(starts, axis=0), ranks


def _rank_by_table(keys: np.ndarray, slots: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """`slots` are numbers below `length` that compare as the rows do."""
    table = np.full(length, -1)
    table[slots] = np.arange(len(keys))
    taken = np.flatnonzero(table >= 0)
    distinct = keys.take(table[taken], axis=0)
    table[taken] = np.arange(len(taken))
    return distinct, table.take(slots)
