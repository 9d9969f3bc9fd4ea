"""Rows to packed keys and back, by the rules in `keys`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numba import int64, types, uint64

from ...contract import Array
from ..keys import PACKED_COLUMNS
from . import threads
from .jit import BLOCK, callback, inline, kernel, kernel_by_width
from .machine import Pointer, at, bit_length, call, stack, trailing_zeros
from .matrix import BYTE, Matrix
from .words import View, is_nan, key_of, view_of, word_of

# A layout is a uint64 array of these sections, each with one entry for a column. The survey fills the first
# three. A column's field is (key - LOW) >> DROP; it has BITS bits and starts at bit SHIFT of the packed key.
# The last word, PACKER, is the address of `_pack` for the matrix's width.
LOW, HIGH, VARIED, DROP, BITS, SHIFT, PACKER = range(0, 7 * PACKED_COLUMNS, PACKED_COLUMNS)
LAYOUT_WORDS = PACKER + 1


@kernel
def arrange(raw: Array, form: Array, layouts: Array, packer: int) -> Any:
    """Merge the parts' surveys into the first, and give each column its field.

    Returns the largest packed key, and whether the packing is exact.
    """
    m, layout = view_of(raw, form), at(layouts, 0)
    columns = min(m.columns, PACKED_COLUMNS)
    exact, used, top = m.columns == columns, 0, uint64(0)
    for column in range(columns):
        own = at(layout, column)
        for part in range(LAYOUT_WORDS, len(layouts), LAYOUT_WORDS):
            own[LOW], own[HIGH] = min(own[LOW], own[part + LOW]), max(own[HIGH], own[part + HIGH])
            own[VARIED] |= own[part + VARIED]
        span, steady = own[HIGH] - own[LOW], trailing_zeros(own[VARIED]) & 63
        needed = bit_length(span >> uint64(steady))
        bits = min(needed, 64 - used)
        exact &= bits == needed and not (m.split_nan and own[HIGH] == uint64(m.sign | m.sign - 1))
        own[DROP], own[BITS] = (steady + needed - bits) & 63, bits
        used += bits
    for column in range(columns):
        own = at(layout, column)
        used -= int64(own[BITS])
        own[SHIFT] = used & 63
        if own[BITS]:
            top |= (own[HIGH] - own[LOW]) >> own[DROP] << own[SHIFT]
    layout[PACKER] = packer
    return top, exact


@functools.cache
def packer(width: int) -> Any:
    """Kernels call this through its address, so that they need not be compiled for each width."""
    return _converter(_pack, width)


@functools.cache
def unpacker(width: int) -> Any:
    return _converter(_unpack, width)


def _converter(function: Any, width: int) -> Any:
    words, form, keys = map(types.CPointer, (types.Integer(f"uint{8 * width}"), int64, uint64))
    return callback(function, types.void(words, form, keys, int64, int64, keys), width)


@inline
def pack(m: View, layout: Array, start: int, count: int, keys: Pointer) -> None:
    """Fill `keys` with the packed keys of `count` rows from `start` on."""
    call(at(layout, PACKER)[0], (m.data, m.form, at(layout, 0), start, count, keys))


def _pack(words: Pointer, form: Pointer, layout: Pointer, start: int, count: int, keys: Pointer) -> None:
    m, narrow = view_of(words, form), type(words[0])
    if m.columns == 1:
        block, low, drop = at(words, start), narrow(layout[LOW]), layout[DROP]
        for i in range(count):
            keys[i] = uint64(narrow(key_of(block[i], m) - low)) >> drop
        return
    for i in range(count):
        keys[i] = uint64(0)
    for column in range(min(m.columns, PACKED_COLUMNS)):
        own, block = at(layout, column), at(words, start * m.row_step + column * m.column_step)
        low, drop, shift = narrow(own[LOW]), own[DROP], own[SHIFT]
        for i in range(count if own[BITS] else 0):
            keys[i] |= uint64(narrow(key_of(block[i * m.row_step], m) - low)) >> drop << shift


def can_unpack(matrix: Matrix) -> bool:
    """Whether keys suffice to give the values. A row of floats would lose the signs of its zeros."""
    return matrix.columns == 1 or not matrix.codec.floating


def unpack(matrix: Matrix, layout: Array, keys: Array) -> Array:
    """The bytes of ascending, exactly packed `keys`, which it may overwrite."""
    in_place = keys.itemsize == matrix.row_bytes
    values = keys.view(BYTE) if in_place else np.empty(len(keys) * matrix.row_bytes, BYTE)
    parts, address = threads.split(len(keys), matrix.columns), unpacker(matrix.codec.width).address
    threads.run(_unpack_part(keys.itemsize), parts, address, matrix.form, layout, keys, values)
    return restore(matrix, values)


@kernel_by_width
def _unpack_part(
    address: int, form: Array, layout: Array, keys: Array, values: Array, start: int, stop: int
) -> None:
    m, wide = view_of(values, form), stack(BLOCK, uint64)
    for base in range(start, stop, BLOCK):
        block, length = at(keys, base), min(BLOCK, stop - base)
        for i in range(length):
            wide[i] = uint64(block[i])
        call(address, (at(values, base * m.columns * m.width), m.form, at(layout, 0), 0, length, wide))


def _unpack(words: Pointer, form: Pointer, layout: Pointer, cut: int, count: int, keys: Pointer) -> None:
    """Fill `words` with the rows of `count` keys, ignoring their `cut` lowest bits."""
    m, narrow = view_of(words, form), type(words[0])
    for column in range(m.columns):
        own, out = at(layout, column), at(words, column)
        low, drop, shift = own[LOW], own[DROP], own[SHIFT] + uint64(cut) & uint64(63)
        mask = ~uint64(0) >> (uint64(64) - own[BITS]) if own[BITS] else uint64(0)
        for i in range(count):
            out[i * m.columns] = word_of(narrow(low + ((keys[i] >> shift & mask) << drop)), m)


def restore(matrix: Matrix, values: Array) -> Array:
    """Put the input's own zero and NaNs in place of those that came from keys."""
    if matrix.codec.floating:
        _restore(matrix.codec.width)(matrix.words, matrix.form, values.view(matrix.word))
    return values


@kernel_by_width
def _restore(words: Array, form: Array, values: Array) -> None:
    m, out, numbers = view_of(words, form), at(values, 0), len(values)
    sign = words.dtype.type(m.sign)
    while numbers and out[numbers - 1] == sign:  # what `word_of` makes of NaN's key
        numbers -= 1
    place, row = numbers, 0
    while place < len(values) and row < m.rows:
        out[place] = m.data[row]
        place += is_nan(m.data[row], m)
        row += 1
    low, high = 0, numbers
    while low < high:  # find the first value that is not negative
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if out[middle] & sign else (low, middle)
    if low < numbers and not out[low]:
        for base in range(0, m.rows, BLOCK):
            found = False
            for i in range(min(BLOCK, m.rows - base)):
                found |= not m.data[base + i]
            if found:
                return
        out[low] = sign
