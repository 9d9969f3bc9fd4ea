"""Compares, hashes and copies whole rows. One compiled copy serves every width."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from ...contract import Array
from . import threads
from .jit import inline, kernel
from .machine import Pointer, at, copy_bytes, eight_bytes, mix, same_32_bytes, trailing_zeros
from .matrix import BYTE, Matrix
from .words import View, is_nan, key_of, view_of, word_at


@inline
def compare(m: View, a: int, b: int, column: int, stop: int) -> tuple[int, bool]:
    """The first column from `column` on where the rows' keys differ, or `stop`; and whether `a`'s is less."""
    a, b = a * m.row_step, b * m.row_step
    while column < stop:
        while m.column_step == 1 and (stop - column) * m.width > 32:
            if not same_32_bytes(at(m.data, (a + column) * m.width), at(m.data, (b + column) * m.width)):
                break
            column += 32 >> trailing_zeros(m.width)
        left, right = word_at(m, a + column * m.column_step), word_at(m, b + column * m.column_step)
        if left != right:
            left, right = key_of(left, m), key_of(right, m)
            if left != right:
                return column, left < right
        column += 1
    return stop, False


@inline
def stands_alone(m: View, row: int) -> bool:
    """Whether the row holds a NaN that makes it differ from every row."""
    column = 0 if m.split_nan else m.columns
    while column < m.columns and not is_nan(word_at(m, row * m.row_step + column * m.column_step), m):
        column += 1
    return column < m.columns


@inline
def identical(m: View, a: int, other: View, b: int) -> bool:
    """Whether row `a` of `m` has the bits of row `b` of `other`. Short rows take no branch on them."""
    a, b, size, differing, done = a * m.row_step, b * other.row_step, m.columns * m.width, uint64(0), 0
    if m.column_step == 1 and size >= 8:
        left, right = at(m.data, a * m.width), at(other.data, b * m.width)
        differing = eight_bytes(left, size - 8) ^ eight_bytes(right, size - 8)
        if size <= 16:
            return not differing | eight_bytes(left, 0) ^ eight_bytes(right, 0)
        while done + 32 < size:
            if not same_32_bytes(at(left, done), at(right, done)):
                return False
            done += 32
        while done + 8 < size:
            differing |= eight_bytes(left, done) ^ eight_bytes(right, done)
            done += 8
        return not differing
    while done < m.columns and (done < 8 or not differing):
        differing |= word_at(m, a + done * m.column_step) ^ word_at(other, b + done * other.column_step)
        done += 1
    return not differing


@inline
def hash_row(m: View, row: int) -> Any:
    """Of the row's bits, so that rows can tie and yet differ here: in a zero's sign, or a NaN's payload."""
    state, start, size, done = uint64(m.seed), row * m.row_step, m.columns * m.width, 0
    if m.column_step == 1 and size >= 8:
        data, other = at(m.data, start * m.width), ~state
        if size <= 16:
            return mix(mix(state ^ eight_bytes(data, 0)) ^ eight_bytes(data, size - 8))
        while done + 8 < size:  # two chains, since each step waits for a product
            state, other = other, mix(state ^ eight_bytes(data, done)) + uint64(m.seed)
            done += 8
        return mix(mix(state ^ eight_bytes(data, size - 8)) + other * uint64(3))
    while done < m.columns:
        state = mix(state ^ word_at(m, start + done * m.column_step))
        done += 1
    return state


@inline
def copy_rows(m: View, rows: Pointer, count: int, out: Pointer) -> None:
    pieces = 1 if m.column_step == 1 or m.columns == 1 else m.columns
    size, row_bytes = m.columns // pieces * m.width, m.columns * m.width
    for piece in range(pieces):
        source, target = at(m.data, piece * m.column_step * m.width), at(out, piece * size)
        for i in range(count):
            copy_bytes(at(target, i * row_bytes), at(source, rows[i] * m.row_step * m.width), size)


def take(matrix: Matrix, rows: Array) -> Array:
    """The bytes of the given rows, row after row."""
    out = np.empty(len(rows) * matrix.row_bytes, BYTE)
    threads.run(_take, threads.split(len(rows), 2 * matrix.columns), matrix.raw, matrix.form, rows, out)
    return out


@kernel
def _take(raw: Array, form: Array, rows: Array, out: Array, start: int, stop: int) -> None:
    m = view_of(raw, form)
    for base in range(start, stop, 64):
        copy_rows(m, at(rows, base), min(64, stop - base), at(out, base * m.columns * m.width))
