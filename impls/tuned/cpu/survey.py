"""One look at the input: the columns' ranges, whether it is in order, and about how many uniques it has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import int64, uint64

from ...contract import Array
from ..keys import PACKED_COLUMNS
from ..plan import Facts
from . import threads
from .jit import BLOCK, inline, kernel, kernel_by_width
from .machine import at, mix, prefetch, stack
from .matrix import Matrix
from .packing import HIGH, LAYOUT_WORDS, LOW, VARIED, arrange, packer
from .rows import compare, hash_row, stands_alone
from .words import key_of, view_of

_AHEAD = 16
_LANES = 32 * PACKED_COLUMNS
_KEY = np.dtype(np.uint64)


def survey(matrix: Matrix, positions: bool) -> tuple[Array, Facts]:
    """The packing layout, and the facts. `distinct` is left at the number of rows."""
    raw, form, rows, columns, codec, _, word, row_bytes, transposed = matrix
    parts = threads.numbered(rows, min(row_bytes, 64) / 24)
    layouts = np.empty(len(parts) * LAYOUT_WORDS, _KEY)
    scan = _scan_columns if columns == 1 or transposed else _scan_rows
    ordered = all(threads.run(scan(codec.width), parts, raw.view(word), form, layouts))
    if ordered and columns > 1:
        ordered = all(threads.run(_rows_ascend, parts, raw, form))
    top, exact = arrange(raw, form, layouts, packer(codec.width).address)
    return layouts, Facts(rows, row_bytes, top + 1, exact, ordered, rows, positions)


@kernel_by_width
def _scan_columns(words: Array, form: Array, layouts: Array, part: int, start: int, stop: int) -> bool:
    """Fill one part's layout from contiguous columns. Returns whether the first of them ascends."""
    m, layout, narrow = view_of(words, form), at(layouts, part * LAYOUT_WORDS), words.dtype.type
    for column in range(min(m.columns, PACKED_COLUMNS)):
        own, block = at(layout, column), at(words, start + column * m.column_step)
        low = high = reference = key_of(m.data[column * m.column_step], m)
        varied = narrow(0)
        for i in range(stop - start):
            key = key_of(block[i], m)
            low, high, varied = min(low, key), max(high, key), narrow(varied | key ^ reference)
        own[LOW], own[HIGH], own[VARIED] = uint64(low), uint64(high), uint64(varied)
    first = max(start, 1)
    for base in range(first, stop if layout[VARIED] else min(first + 1, stop), BLOCK):
        block, falls = at(words, base - 1), False
        for i in range(min(BLOCK, stop - base)):
            falls |= key_of(block[i + 1], m) < key_of(block[i], m)
        if falls:
            return False
    return True


@kernel_by_width
def _scan_rows(words: Array, form: Array, layouts: Array, part: int, start: int, stop: int) -> bool:
    """The same from contiguous rows, several at a time so that the loop vectorises. Leaves order open."""
    m, layout, narrow = view_of(words, form), at(layouts, part * LAYOUT_WORDS), words.dtype.type
    columns = min(m.columns, PACKED_COLUMNS)
    group = _LANES // columns & -32 if columns == m.columns else 1
    low, high, varied, reference = (
        stack(_LANES, narrow),
        stack(_LANES, narrow),
        stack(_LANES, narrow),
        stack(_LANES, narrow),
    )
    for lane in range(group * columns):
        low[lane] = high[lane] = reference[lane] = (
            reference[lane - columns] if lane >= columns else key_of(m.data[lane], m)
        )
        varied[lane] = narrow(0)
    row = start
    while row < stop:
        block = at(words, row * m.columns)
        for lane in range(min(group, stop - row) * columns):
            key = key_of(block[lane], m)
            low[lane], high[lane] = min(low[lane], key), max(high[lane], key)
            varied[lane] = narrow(varied[lane] | key ^ reference[lane])
        row += group
    for lane in range(group * columns - columns - 1, -1, -1):
        low[lane], high[lane] = min(low[lane], low[lane + columns]), max(high[lane], high[lane + columns])
        varied[lane] = narrow(varied[lane] | varied[lane + columns])
    for column in range(columns):
        own = at(layout, column)
        own[LOW], own[HIGH], own[VARIED] = uint64(low[column]), uint64(high[column]), uint64(varied[column])
    return True


@kernel
def _rows_ascend(raw: Array, form: Array, part: int, start: int, stop: int) -> bool:
    m, row = view_of(raw, form), max(start, 1)
    while row < stop and not compare(m, row, row - 1, int64(0), m.columns)[1]:
        row += 1
    return row >= stop


def estimate_distinct(matrix: Matrix, budget: int) -> int:
    """Chao's estimate from a sample spread over the whole input.

    Skewed data has more uniques than a small sample suggests. Where that could mean more than `budget`, a
    larger sample is drawn, and the answer lies between its estimate and its upper bound.
    """
    draws = min(matrix.rows, 2 * math.isqrt(matrix.rows))
    estimate, most, skewed = _estimate(matrix, draws)
    if skewed and estimate <= budget < most:
        draws = min(matrix.rows, max(4 * draws, min(matrix.rows // 64, 1 << 17)))
        estimate, most, _ = _estimate(matrix, draws)
        return math.isqrt(estimate * most)
    return estimate


def _estimate(matrix: Matrix, draws: int) -> tuple[int, int, bool]:
    """Also the uniques if new ones kept coming at this rate, and whether a few keys fill the sample."""
    seen, once, twice, alone = _sample(
        matrix.raw, matrix.form, draws, np.zeros(2 << draws.bit_length(), _KEY)
    )
    most = seen + (once + alone) * (matrix.rows - draws) // draws + alone
    estimate = seen + once * (once - 1) // (2 * (twice + 1)) + alone * matrix.rows // draws
    # Had all keys one frequency, about 2 twice² / once draws would be of those seen more often.
    skewed = once > 2 * twice and draws - alone - once - 2 * twice > 6 * twice**2 // once + 8
    return min(estimate, most), most, skewed


@inline
def _drawn(draw: int, stretch: int) -> int:
    return draw * stretch + int64((mix(mix(draw)) >> uint64(32)) * uint64(stretch) >> uint64(32))


@kernel
def _sample(raw: Array, form: Array, draws: int, slots: Array) -> Any:
    """Draw a row from each of `draws` equal stretches. A slot is a hash, its low two bits a count up to 3."""
    m, table, mask, three = view_of(raw, form), at(slots, 0), uint64(len(slots) - 1), uint64(3)
    stretch = m.rows // draws
    seen = again = thrice = alone = 0
    for draw in range(draws):
        row = _drawn(draw, stretch)
        prefetch(raw, _drawn(draw + _AHEAD, stretch) * m.row_step * m.width)
        if stands_alone(m, row):
            alone += 1
            continue
        tag = hash_row(m, row) | three
        slot = (tag >> uint64(32)) & mask
        while table[slot] and table[slot] | three != tag:
            slot = (slot + uint64(1)) & mask
        times = table[slot] & three
        seen, again, thrice = seen + (times == 0), again + (times == 1), thrice + (times == 2)
        table[slot] = tag - three + min(times + uint64(1), three)
    return seen, seen - again, again - thrice, alone
