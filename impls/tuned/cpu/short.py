"""The values of one short column, by NumPy's sort: a survey and a plan would cost more than they save."""

from __future__ import annotations

import numpy as np
from numba import uint64

from ...contract import Array
from .jit import kernel_by_width
from .machine import at, trailing_zeros
from .matrix import BYTE, NONE, Groups, Matrix, Wants
from .packing import restore
from .sorting import squeeze
from .words import key_of, view_of, word_of

_MOST_ROWS = 1 << 14
_TABLE_ROWS = 1 << 12  # from here on, a table of a narrow range repays the survey
_SIGNED: dict[int, np.dtype] = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}
"""The widths that NumPy sorts with SIMD. AVX2 compares only signed 64-bit words, so keys are kept signed."""
_DECLINED, _CONSTANT, _ASCENDING, _UNSORTED = range(4)


def suits(matrix: Matrix, wants: Wants) -> bool:
    one_word = matrix.columns == 1 and matrix.row_bytes in _SIGNED
    return matrix.rows <= _MOST_ROWS and one_word and not (wants.inverse or wants.counts or wants.first)


def group(matrix: Matrix) -> Groups | None:
    """None if a table is better, or if there are NaNs to keep apart."""
    raw, form, rows, _, _, _, word, width, _ = matrix
    keys = np.empty(rows, word)
    found = _to_keys(width)(raw, form, keys)
    if found == _DECLINED:
        return None
    if found == _UNSORTED:
        keys.view(_SIGNED[width]).sort()
    values = np.empty(width if found == _CONSTANT else width * squeeze(width)(keys), BYTE)
    _to_words(width)(keys, form, values)
    return Groups(restore(matrix, values), NONE, NONE, NONE)


@kernel_by_width
def _to_keys(raw: Array, form: Array, keys: Array) -> int:
    words = raw.view(keys.dtype)
    m, out = view_of(words, form), at(keys, 0)
    narrow, top = keys.dtype.type, keys.dtype.type(1 << 8 * keys.itemsize - 1)
    low = high = first = key_of(m.data[0], m)
    varied = narrow(0)
    for i in range(m.rows):
        key = key_of(m.data[i], m)
        out[i], low, high, varied = (
            narrow(key ^ top),
            min(low, key),
            max(high, key),
            narrow(varied | key ^ first),
        )
    if m.split_nan and high == narrow(m.sign | m.sign - 1):
        return _DECLINED
    if low == high:
        return _CONSTANT
    if m.rows >= _TABLE_ROWS and uint64(high - low) >> uint64(trailing_zeros(varied)) < uint64(m.rows):
        return _DECLINED
    for i in range(1, m.rows):
        if narrow(out[i] ^ top) < narrow(out[i - 1] ^ top):
            return _UNSORTED
    return _ASCENDING


@kernel_by_width
def _to_words(keys: Array, form: Array, values: Array) -> None:
    words = values.view(keys.dtype)
    m, top = view_of(keys, form), keys.dtype.type(1 << 8 * keys.itemsize - 1)
    for i in range(len(words)):
        words[i] = word_of(keys.dtype.type(m.data[i] ^ top), m)
