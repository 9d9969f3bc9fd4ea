"""A bit for every possible key: for ranges too wide for counters. A rank is the number of bits before."""

from __future__ import annotations

import numpy as np
from numba import int64, uint32

from ...contract import Array
from . import threads
from .jit import BLOCK, kernel
from .machine import at, popcount, stack, trailing_zeros
from .matrix import INDEX, NONE, Groups, Matrix, Wants, output
from .packing import pack
from .ranks import from_keys, needs_inverse
from .words import view_of

_BYTES_PER_ROW = 10  # bounds the memory of all threads' bitmaps together, and then of their counters
_WEIGHT = 2


def group(matrix: Matrix, layout: Array, bins: int, wants: Wants) -> Groups:
    raw, form, rows, columns = matrix[:4]
    length, budget = (bins + 63) // 64, _BYTES_PER_ROW * rows
    parts = threads.split(rows, _WEIGHT * columns, max(1, budget // (8 * length)))
    inverse, counts = output(rows, needs_inverse(matrix, wants)), NONE
    bitmaps = threads.run(_bitmap_of, parts, matrix, layout, length, inverse)
    bits = bitmaps.pop()
    while bitmaps:
        bits |= bitmaps.pop()
    before = np.empty(length, np.uint32)
    total = _count_bits(bits, before)
    if len(inverse) or wants.counts:
        numbered = threads.numbered(rows, _WEIGHT * columns, max(1, budget // (4 * total)))
        tallies = np.zeros((len(numbered), total if wants.counts else 0), np.uint32)
        threads.run(_look_up, numbered, raw, form, layout, bits, before, inverse, tallies)
        counts = tallies[0].astype(INDEX)
        for part in range(1, len(numbered)):
            counts += tallies[part]
        del tallies
    keys = np.empty(total, np.uint32)
    threads.run(_list_keys, threads.split(length, 4 * _WEIGHT), bits, before, keys)
    del bits, before
    return from_keys(matrix, layout, wants, keys, inverse, counts)


def _bitmap_of(matrix: Matrix, layout: Array, length: int, inverse: Array, start: int, stop: int) -> Array:
    bits = np.zeros(length, INDEX)
    _set_bits(matrix.raw, matrix.form, layout, bits, inverse, start, stop)
    return bits


@kernel
def _set_bits(
    raw: Array, form: Array, layout: Array, bitmap: Array, inverse: Array, start: int, stop: int
) -> None:
    """Packing rows is dear, so their keys wait in `inverse`."""
    m, bits, buffer = view_of(raw, form), at(bitmap, 0), stack(BLOCK, int64)
    for base in range(start, stop, BLOCK):
        length, keys = (
            min(BLOCK, stop - base),
            at(inverse, base) if len(inverse) and m.columns > 1 else buffer,
        )
        pack(m, layout, base, length, keys)
        for i in range(length):
            bits[keys[i] >> 6] |= 1 << (keys[i] & 63)


@kernel
def _count_bits(bits: Array, before: Array) -> int:
    total = 0
    for i in range(len(bits)):
        before[i] = total
        total += popcount(bits[i])
    return total


@kernel
def _list_keys(bits: Array, before: Array, keys: Array, start: int, stop: int) -> None:
    out = at(keys, before[start])
    for i in range(start, stop):
        word = at(bits, i)[0]
        while word:
            out[0] = uint32(64 * i + trailing_zeros(word))
            out, word = at(out, 1), word & word - 1


@kernel
def _look_up(
    raw: Array,
    form: Array,
    layout: Array,
    bitmap: Array,
    totals: Array,
    inverse: Array,
    tallies: Array,
    part: int,
    start: int,
    stop: int,
) -> None:
    m, bits, before, buffer = view_of(raw, form), at(bitmap, 0), at(totals, 0), stack(BLOCK, int64)
    tally = at(tallies, part * tallies.shape[1])
    for base in range(start, stop, BLOCK):
        length, keys = min(BLOCK, stop - base), at(inverse, base) if len(inverse) else buffer
        if m.columns == 1 or not len(inverse):
            pack(m, layout, base, length, keys)
        for i in range(length):
            word, lower = keys[i] >> 6, ~(-1 << (keys[i] & 63))
            keys[i] = before[word] + popcount(bits[word] & lower)
        for i in range(length if tallies.shape[1] else 0):
            tally[keys[i]] = uint32(tally[keys[i]] + 1)
