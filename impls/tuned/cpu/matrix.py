"""The input as a matrix of words, and how kernels read, compare and hash its rows."""

from __future__ import annotations

import functools
import secrets
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from ...contract import Array
from ..keys import Codec
from .jit import helper, inline, kernel

# A matrix's `form` is an int64 array with these entries, which Numba takes faster than a tuple.
ROWS, COLUMNS, ROW_STEP, COLUMN_STEP, FLOATING, SIGN, LIMIT, ODD_NAN, SPLIT_NAN, SEED = range(10)

_SEED = secrets.randbits(64)  # no result depends on it; it keeps prepared keys from colliding
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_STRETCH = 32

NONE = np.empty(0, np.int64)
"""Stands for an output that is not wanted."""


class Matrix(NamedTuple):
    words: Array
    """Contiguous and 1-D: row after row, or column after column."""
    form: Array
    rows: int
    columns: int
    codec: Codec
    split_nan: bool
    """Whether a row with a NaN differs from every row."""


class Wants(NamedTuple):
    inverse: bool
    counts: bool
    first: bool


class Groups(NamedTuple):
    """A strategy's answer. What was not wanted is either right or empty."""

    values: Array
    """The words of the uniques, row after row."""
    inverse: Array
    counts: Array
    first: Array


def matrix_of(words: Array, columns: int, codec: Codec, split_nan: bool, transposed: bool = False) -> Matrix:
    rows = len(words) // columns
    split_nan = split_nan and codec.floating
    return Matrix(words, _form(rows, columns, codec, split_nan, transposed), rows, columns, codec, split_nan)


@functools.lru_cache(256)
def _form(rows: int, columns: int, codec: Codec, split_nan: bool, transposed: bool) -> Array:
    steps = (1, rows) if transposed else (columns, 1)
    entries = (
        rows,
        columns,
        *steps,
        codec.floating,
        codec.sign,
        codec.limit,
        codec.odd_nan,
        split_nan,
        _SEED,
    )
    return np.array(entries, np.uint64).view(np.int64)


def output(length: int, wanted: bool) -> Array:
    return np.empty(length, np.int64) if wanted else NONE


def take(matrix: Matrix, rows: Array) -> Array:
    """The words of the given rows, row after row."""
    out = np.empty(len(rows) * matrix.columns, matrix.words.dtype)
    _take(matrix.words, matrix.form, rows, out)
    return out


@kernel
def _take(words: Array, form: Array, rows: Array, out: Array) -> None:
    copy_rows(words, form, rows, out)


@helper
def copy_rows(words: Array, form: Array, rows: Array, out: Array) -> None:
    columns, row_step, column_step = form[COLUMNS], form[ROW_STEP], form[COLUMN_STEP]
    if columns == 1:
        for i in range(len(rows)):
            out[i] = words[uint64(rows[i])]
    elif columns < _STRETCH or column_step != 1:
        for i in range(len(rows)):
            for column in range(columns):
                out[uint64(i * columns + column)] = words[uint64(rows[i] * row_step + column * column_step)]
    else:
        for i in range(len(rows)):
            source, target = words[rows[i] * row_step :], out[i * columns :]
            for column in range(columns):
                target[column] = source[column]


@inline
def codec_of(words: Array, form: Array) -> Any:
    word = words.dtype.type
    return form[FLOATING] != 0, word(form[SIGN]), word(form[LIMIT]), word(form[ODD_NAN])


@inline
def is_nan(word: Any, codec: Any) -> Any:
    floating, sign, limit, odd_nan = codec
    return floating & ((type(word)(word & ~sign) > limit) | (word == odd_nan))


@inline
def key_of(word: Any, codec: Any) -> Any:
    """Casts keep the arithmetic in the word's own width, so that more of it fits a vector."""
    floating, sign, _, _ = codec
    narrow = type(word)
    if not floating:
        return narrow(word ^ sign)
    zero = narrow(sign - narrow(1))
    magnitude = narrow(word & zero)
    key = narrow(zero - magnitude) if narrow(word & sign) else narrow(zero + magnitude)
    return narrow(sign | zero) if is_nan(word, codec) else key


@inline
def word_of(key: Any, codec: Any) -> Any:
    """The reverse of `key_of`, but for the sign of zero and the payload of NaN."""
    floating, sign, _, _ = codec
    narrow = type(key)
    if not floating:
        return narrow(key ^ sign)
    zero = narrow(sign - narrow(1))
    return narrow(key - zero) if key >= zero else narrow(narrow(zero - key) | sign)


@helper
def first_difference(words: Array, form: Array, a: int, b: int, column: int, stop: int) -> int:
    """The first column from `column` on in which the keys of rows `a` and `b` differ, or `stop`."""
    codec, step = codec_of(words, form), form[COLUMN_STEP]
    a, b = a * form[ROW_STEP], b * form[ROW_STEP]
    while column < stop:
        if step == 1 and column + _STRETCH <= stop:
            differing = words.dtype.type(0)
            for i in range(_STRETCH):
                differing = type(differing)(
                    differing | words[uint64(a + column + i)] ^ words[uint64(b + column + i)]
                )
            if not differing:
                column += _STRETCH
                continue
        for _ in range(min(_STRETCH, stop - column)):
            left, right = words[uint64(a + column * step)], words[uint64(b + column * step)]
            if left != right and key_of(left, codec) != key_of(right, codec):
                return column
            column += 1
    return stop


@inline
def key_at(words: Array, form: Array, row: int, column: int) -> Any:
    return key_of(words[uint64(row * form[ROW_STEP] + column * form[COLUMN_STEP])], codec_of(words, form))


@inline
def precedes(words: Array, form: Array, a: int, b: int, column: int) -> bool:
    """Whether row `a` sorts strictly before row `b`, given that they tie before `column`."""
    column = first_difference(words, form, a, b, column, form[COLUMNS])
    return column < form[COLUMNS] and key_at(words, form, a, column) < key_at(words, form, b, column)


@inline
def stands_alone(words: Array, form: Array, row: int) -> bool:
    """Whether the row holds a NaN that makes it differ from every row."""
    found = False
    if form[SPLIT_NAN]:
        codec = codec_of(words, form)
        for column in range(form[COLUMNS]):
            found |= is_nan(words[uint64(row * form[ROW_STEP] + column * form[COLUMN_STEP])], codec)
    return found


@inline
def rows_tie(words: Array, form: Array, a: int, b: int) -> bool:
    return first_difference(words, form, a, b, 0, form[COLUMNS]) == form[COLUMNS]


@inline
def mix(key: Any, seed: Any) -> Any:
    """A 64-bit hash whose high half is good."""
    value = (key ^ seed) * _GOLDEN
    return (value ^ (value >> uint64(32))) * _MIXER


@inline
def hash_row(words: Array, form: Array, row: int) -> Any:
    codec, start, step = codec_of(words, form), row * form[ROW_STEP], form[COLUMN_STEP]
    total, salt = uint64(0), uint64(form[SEED])
    for column in range(form[COLUMNS]):
        total += mix(uint64(key_of(words[uint64(start + column * step)], codec)), salt)
        salt += _MIXER
    return total
