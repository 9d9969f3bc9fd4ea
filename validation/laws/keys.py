"""Entries (elements, or slices along a dim) as rows of unsigned integers that compare as the contract says.

Working on bits keeps the laws exact even in a process that flushes subnormals to zero.
"""

from __future__ import annotations

import math

import numpy as np

_MAX_LEXSORT_COLUMNS = 12


def entries(x: np.ndarray, dim: int | None) -> np.ndarray:
    """One row per entry."""
    if dim is None:
        return x.reshape(-1, 1)
    moved = np.moveaxis(x, dim, 0)
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


def is_inexact(dtype: np.dtype) -> bool:
    return dtype.kind not in "biu"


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
    keys = bits | sign
    np.negative(bits, out=keys, where=bits >= sign)
    if rows.dtype.name.endswith("fnuz"):  # its largest number has the bits that others keep for NaN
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
    if flags.shape[1] > 4:
        return np.asarray(flags.any(axis=1))
    found = flags[:, 0]
    for column in flags.T[1:]:  # much faster than reducing over a short axis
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
    order = _sorting_order(keys)
    in_order = keys.take(order, axis=0)
    starts = run_starts(in_order)
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.cumsum(starts) - 1
    return in_order[starts], ranks


def _strictly_ascending(keys: np.ndarray) -> bool:
    before = keys[:-1]
    after = keys[1:]
    if (before[:, 0] > after[:, 0]).any():
        return False
    if keys.shape[1] == 1:
        return bool((before < after).all())
    column = (before != after).argmax(axis=1)[:, None]
    return bool((np.take_along_axis(before, column, 1) < np.take_along_axis(after, column, 1)).all())


def _sorting_order(keys: np.ndarray) -> np.ndarray:
    if keys.shape[1] > _MAX_LEXSORT_COLUMNS:
        text = np.ascontiguousarray(keys, keys.dtype.newbyteorder(">"))
        return np.argsort(text.view(f"V{text.shape[1] * text.itemsize}")[:, 0])
    if keys.shape[1] == 1:
        return np.argsort(keys[:, 0], kind="stable" if keys.itemsize <= 2 else None)
    words = [np.zeros(len(keys), np.uint64)]
    free_bits = 64
    for column in keys.T:
        offsets = (column - column.min()).astype(np.uint64)
        width = int(offsets.max()).bit_length()
        if width < free_bits:
            words[-1] = words[-1] << np.uint64(width) | offsets
            free_bits -= width
        else:
            words.append(offsets)
            free_bits = 64 - width
    return np.argsort(words[0]) if len(words) == 1 else np.lexsort(words[::-1])
