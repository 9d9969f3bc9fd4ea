"""A bit for every possible key: for ranges too wide for counters. A rank is the number of bits before."""

from __future__ import annotations

import numpy as np
from numba import uint64

from ...contract import Array
from . import threads
from .jit import BLOCK, kernel, popcount, prefetch, stack, trailing_zeros
from .matrix import NONE, Groups, Matrix, Wants, output
from .packing import pack
from .ranks import from_keys, needs_inverse

_BYTES_PER_ROW = 12  # bounds the memory of all threads' bitmaps together, and then of their counters
_WEIGHT = 2


def group(matrix: Matrix, layout: Array, bins: int, wants: Wants) -> Groups:
    words, form, rows = matrix[:3]
    length, budget = (bins + 63) // 64, _BYTES_PER_ROW * rows
    parts = threads.split(rows, _WEIGHT * matrix.columns, max(1, budget // (8 * length)))
    bitmaps = threads.run(_bitmap_of, parts, matrix, layout, length)
    bits = bitmaps.pop()
    while bitmaps:
        bits |= bitmaps.pop()
    before = np.empty(length, np.uint32)
    total = _count_bits(bits, before)
    inverse, counts = output(rows, needs_inverse(matrix, wants)), NONE
    if len(inverse) or wants.counts:
        parts = threads.split(rows, _WEIGHT * matrix.columns, max(1, budget // (4 * total)))
        tallies = np.zeros((len(parts), total if wants.counts else 0), np.uint32)
        numbered = [(number, *part) for number, part in enumerate(parts)]
        threads.run(_look_up, numbered, words, form, layout, bits, before, inverse, tallies)
        counts = tallies[0].astype(np.int64)
        for part in range(1, len(parts)):
            counts += tallies[part]
        del tallies
    keys = np.empty(total, np.uint32)
    threads.run(_list_keys, threads.split(length, 4 * _WEIGHT), bits, before, keys)
    del bits, before
    return from_keys(matrix, layout, wants, keys, inverse, counts)


def _bitmap_of(matrix: Matrix, layout: Array, length: int, start: int, stop: int) -> Array:
    bits = np.zeros(length, np.uint64)
    _set_bits(matrix.words, matrix.form, layout, bits, start, stop)
    return bits


@kernel
def _set_bits(words: Array, form: Array, layout: Array, bits: Array, start: int, stop: int) -> None:
    buffer = stack(BLOCK, np.uint64)
    for base in range(start, stop, BLOCK):
        keys = buffer[: min(BLOCK, stop - base)]
        pack(words, form, layout, base, keys)
        for i in range(len(keys)):
            bits[keys[i] >> uint64(6)] |= uint64(1) << (keys[i] & uint64(63))


@kernel
def _count_bits(bits: Array, before: Array) -> int:
    total = 0
    for i in range(len(bits)):
        before[i] = total
        total += popcount(bits[i])
    return total


@kernel
def _list_keys(bits: Array, before: Array, keys: Array, start: int, stop: int) -> None:
    rank = uint64(before[start])
    for i in range(start, stop):
        word = bits[uint64(i)]
        while word:
            keys[rank] = 64 * i + trailing_zeros(word)
            word &= word - uint64(1)
            rank += uint64(1)


@kernel
def _look_up(
    words: Array,
    form: Array,
    layout: Array,
    bits: Array,
    before: Array,
    inverse: Array,
    tallies: Array,
    part: int,
    start: int,
    stop: int,
) -> None:
    tally, buffer = tallies[part], stack(BLOCK, np.uint64)
    for base in range(start, stop, BLOCK):
        length = min(BLOCK, stop - base)
        keys = inverse[base : base + length].view(np.uint64) if len(inverse) else buffer[:length]
        pack(words, form, layout, base, keys)
        for i in range(length):
            word, lower = keys[i] >> uint64(6), (uint64(1) << (keys[i] & uint64(63))) - uint64(1)
            keys[i] = uint64(before[word] + popcount(bits[word] & lower))
            prefetch(tally, keys[i])
        if len(tally):
            for i in range(length):
                tally[keys[i]] += np.uint32(1)
