"""The values of one short column, by NumPy's sort: a survey and a plan would cost more than they save."""

from __future__ import annotations

import numpy as np

from ...contract import Array
from .jit import kernel_by_width
from .machine import at
from .matrix import BYTE, NONE, Groups, Matrix, Wants
from .packing import restore
from .sorting import squeeze
from .words import key_of, view_of, word_of

_MOST_ROWS = 1 << 14
_TABLE_ROWS = 1 << 12  # from here on, a table of a narrow range repays the survey
_SORTED_BY_SIMD = (4, 8)
_DECLINED, _CONSTANT, _ASCENDING, _UNSORTED = range(4)


def suits(matrix: Matrix, wants: Wants) -> bool:
    one_word = matrix.columns == 1 and matrix.row_bytes in _SORTED_BY_SIMD
    return matrix.rows <= _MOST_ROWS and one_word and not (wants.inverse or wants.counts or wants.first)


def group(matrix: Matrix) -> Groups | None:
    """None if a table is better, or if there are NaNs to keep apart."""
    raw, form, rows, _, _, _, word, width, _ = matrix
    keys = np.empty(rows, word)
    found = _to_keys(width)(raw, form, keys)
    if found == _DECLINED:
        return None
    if found == _UNSORTED:
        keys.sort()
    values = np.empty(width if found == _CONSTANT else width * squeeze(width)(keys), BYTE)
    _to_words(width)(keys, form, values)
    return Groups(restore(matrix, values), NONE, NONE, NONE)


@kernel_by_width
def _to_keys(raw: Array, form: Array, keys: Array) -> int:
    words = raw.view(keys.dtype)
    m, out = view_of(words, form), at(keys, 0)
    low = high = key_of(m.data[0], m)
    for i in range(m.rows):
        key = out[i] = key_of(m.data[i], m)
        low, high = min(low, key), max(high, key)
    if m.split_nan and high == keys.dtype.type(m.sign | m.sign - 1):
        return _DECLINED
    if low == high:
        return _CONSTANT
    if m.rows >= _TABLE_ROWS and high - low < m.rows:
        return _DECLINED
    for i in range(1, m.rows):
        if out[i] < out[i - 1]:
            return _UNSORTED
    return _ASCENDING


@kernel_by_width
def _to_words(keys: Array, form: Array, values: Array) -> None:
    words = values.view(keys.dtype)
    m = view_of(keys, form)
    for i in range(len(words)):
        words[i] = word_of(m.data[i], m)
