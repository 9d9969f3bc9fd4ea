"""Rows to packed keys and back, by the rules in `keys`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from ...contract import Array
from ..keys import PACKED_COLUMNS
from . import threads
from .jit import BLOCK, bit_length, helper, kernel, trailing_zeros
from .matrix import COLUMN_STEP, COLUMNS, ROW_STEP, SPLIT_NAN, Matrix, codec_of, is_nan, key_of, word_of

# A layout is a uint64 array of these sections, each with one entry for a column. The survey fills the first
# three. A column's field is (key - LOW) >> DROP; it has BITS bits and starts at bit SHIFT of the packed key.
LOW, HIGH, VARIED, DROP, BITS, SHIFT, LAYOUT_WORDS = range(0, 7 * PACKED_COLUMNS, PACKED_COLUMNS)


@helper
def arrange(words: Array, form: Array, layout: Array) -> Any:
    """Give each column its field. Returns the largest packed key, and whether the packing is exact."""
    columns = min(form[COLUMNS], PACKED_COLUMNS)
    exact, used = form[COLUMNS] == columns, 0
    nan_key = uint64(words.dtype.type(-1))
    for column in range(columns):
        steady = trailing_zeros(layout[VARIED + column]) & 63
        needed = bit_length((layout[HIGH + column] - layout[LOW + column]) >> uint64(steady))
        bits = min(needed, 64 - used)
        exact &= bits == needed and not (form[SPLIT_NAN] and layout[HIGH + column] == nan_key)
        layout[DROP + column], layout[BITS + column] = (steady + needed - bits) & 63, bits
        used += bits
    top = uint64(0)
    for column in range(columns):
        used -= np.int64(layout[BITS + column])
        layout[SHIFT + column] = used & 63
        if layout[BITS + column]:
            span = layout[HIGH + column] - layout[LOW + column]
            top |= span >> layout[DROP + column] << layout[SHIFT + column]
    return top, exact


@helper
def pack(words: Array, form: Array, layout: Array, start: int, keys: Array) -> None:
    """Fill `keys` with the packed keys of the rows from `start` on."""
    codec, step, narrow = codec_of(words, form), form[ROW_STEP], words.dtype.type
    if form[COLUMNS] == 1:
        block, low, drop = words[start:], narrow(layout[LOW]), layout[DROP]
        for i in range(len(keys)):
            keys[i] = uint64(narrow(key_of(block[i], codec) - low)) >> drop
        return
    for i in range(len(keys)):
        keys[i] = 0
    for column in range(min(form[COLUMNS], PACKED_COLUMNS)):
        if layout[BITS + column]:
            block = words[start * step + column * form[COLUMN_STEP] :]
            low, drop, shift = narrow(layout[LOW + column]), layout[DROP + column], layout[SHIFT + column]
            for i in range(len(keys)):
                key = key_of(block[i] if step == 1 else block[uint64(i * step)], codec)
                keys[i] |= uint64(narrow(key - low)) >> drop << shift


def can_unpack(matrix: Matrix) -> bool:
    """Whether keys suffice to give the values. A row of floats would lose the signs of its zeros."""
    return matrix.columns == 1 or not matrix.codec.floating


def unpack(matrix: Matrix, layout: Array, keys: Array) -> Array:
    """The words of ascending, exactly packed `keys`, which it may overwrite."""
    words = matrix.words
    in_place = matrix.columns == 1 and keys.dtype == words.dtype
    values = keys if in_place else np.empty(len(keys) * matrix.columns, words.dtype)
    threads.run(_unpack, threads.split(len(keys), matrix.columns), matrix.form, layout, keys, values)
    if matrix.codec.floating:
        _restore(words, matrix.form, layout, values)
    return values


@kernel
def _unpack(form: Array, layout: Array, keys: Array, values: Array, start: int, stop: int) -> None:
    codec, columns, narrow = codec_of(values, form), form[COLUMNS], values.dtype.type
    for base in range(start, stop, BLOCK):
        block = keys[base : min(base + BLOCK, stop)]
        for column in range(columns):
            low, drop, shift = layout[LOW + column], layout[DROP + column], layout[SHIFT + column]
            mask = ~uint64(0) >> (uint64(64) - layout[BITS + column]) if layout[BITS + column] else uint64(0)
            out = values[base * columns + column :]
            if columns == 1 and out.ctypes.data == block.ctypes.data:  # one array: lets the loop vectorise
                for i in range(len(block)):
                    out[i] = word_of(narrow(low + (uint64(out[i]) << drop)), codec)
            else:
                for i in range(len(block)):
                    field = uint64(block[i]) >> shift & mask
                    out[uint64(i * columns)] = word_of(narrow(low + (field << drop)), codec)


@kernel
def _restore(words: Array, form: Array, layout: Array, values: Array) -> None:
    """Put the input's own zero and NaNs in place of those that came from keys."""
    codec, narrow = codec_of(words, form), words.dtype.type
    numbers = len(values)
    if layout[HIGH] == uint64(narrow(-1)):
        stand_in = values[numbers - 1]
        while numbers and values[numbers - 1] == stand_in:
            numbers -= 1
        target = numbers
        for word in words:
            if is_nan(word, codec):
                values[target] = word
                target += 1
                if target == len(values):
                    break
    low, high = 0, numbers
    while low < high:  # find the first value that is not negative
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] & codec[1] else (low, middle)
    if low < numbers and values[low] == 0:
        for base in range(0, len(words), BLOCK):
            block, found = words[base : base + BLOCK], False
            for i in range(len(block)):
                found |= block[i] == 0
            if found:
                return
        values[low] = codec[1]
