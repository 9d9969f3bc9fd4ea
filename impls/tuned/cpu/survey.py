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
from .jit import BLOCK, kernel, kernel_by_width
from .machine import at, mix
from .matrix import Matrix
from .packing import HIGH, LAYOUT_WORDS, LOW, VARIED, arrange, packer
from .rows import compare, hash_row, stands_alone
from .words import key_of, view_of

_KEY = np.dtype(np.uint64)


def survey(matrix: Matrix, positions: bool) -> tuple[Array, Facts]:
    """The packing layout, and the facts. `distinct` is left at the number of rows."""
    raw, form, rows, columns, codec, _, word, row_bytes = matrix
    parts = threads.numbered(rows, min(columns, PACKED_COLUMNS))
    layouts = np.empty(len(parts) * LAYOUT_WORDS, _KEY)
    ordered = all(threads.run(_survey(codec.width), parts, raw.view(word), form, layouts))
    if ordered and columns > 1:
        ordered = all(threads.run(_rows_ascend, parts, raw, form))
    top, exact = arrange(raw, form, layouts, packer(codec.width).address)
    return layouts, Facts(rows, row_bytes, top + 1, exact, ordered, rows, positions)


@kernel_by_width
def _survey(words: Array, form: Array, layouts: Array, part: int, start: int, stop: int) -> bool:
    """Fill one part's layout. Returns whether its first column ascends."""
    m, layout, narrow = view_of(words, form), at(layouts, part * LAYOUT_WORDS), words.dtype.type
    step, columns = m.row_step, min(m.columns, PACKED_COLUMNS)
    stride = 16 * BLOCK if step == 1 else BLOCK
    for base in range(start, stop, stride):
        for column in range(columns):
            own, block = at(layout, column), at(words, base * step + column * m.column_step)
            low = high = reference = key_of(m.data[column * m.column_step], m)
            varied = narrow(0)
            if base > start:
                low, high, varied = narrow(own[LOW]), narrow(own[HIGH]), narrow(own[VARIED])
            for i in range(min(stride, stop - base)):
                key = key_of(block[i * step], m)
                low, high, varied = min(low, key), max(high, key), narrow(varied | key ^ reference)
            own[LOW], own[HIGH], own[VARIED] = uint64(low), uint64(high), uint64(varied)
    for base in range(max(start, 1), stop if layout[VARIED] else 0, BLOCK):
        block, falls = at(words, (base - 1) * step), False
        for i in range(min(BLOCK, stop - base)):
            falls |= key_of(block[(i + 1) * step], m) < key_of(block[i * step], m)
        if falls:
            return False
    return not start or key_of(m.data[(start - 1) * step], m) <= key_of(m.data[start * step], m)


@kernel
def _rows_ascend(raw: Array, form: Array, part: int, start: int, stop: int) -> bool:
    m, row = view_of(raw, form), max(start, 1)
    while row < stop and not compare(m, row, row - 1, int64(0), m.columns)[1]:
        row += 1
    return row >= stop


def estimate_distinct(matrix: Matrix) -> int:
    """Chao's estimate from a sample spread over the whole input. Skewed data has more uniques than this."""
    draws = min(matrix.rows, 2 * math.isqrt(matrix.rows))
    table = np.zeros(2 << draws.bit_length(), _KEY)
    seen, once, twice, alone = _sample(matrix.raw, matrix.form, draws, table)
    estimate: int = seen + once * (once - 1) // (2 * (twice + 1)) + alone * matrix.rows // draws
    return min(estimate, matrix.rows)


@kernel
def _sample(raw: Array, form: Array, draws: int, slots: Array) -> Any:
    """Draw a row from each of `draws` equal stretches. A slot is a hash, its low two bits a count up to 3."""
    m, table, mask, three = view_of(raw, form), at(slots, 0), uint64(len(slots) - 1), uint64(3)
    stretch, state = m.rows // draws, uint64(1)
    seen = again = thrice = alone = 0
    for draw in range(draws):
        state = mix(state + uint64(draw))
        row = draw * stretch + int64((state >> uint64(32)) * uint64(stretch) >> uint64(32))
        if stands_alone(m, row):
            alone += 1
            continue
        tag = mix(hash_row(m, row)) | three
        slot = (tag >> uint64(32)) & mask
        while table[slot] and table[slot] | three != tag:
            slot = (slot + uint64(1)) & mask
        times = table[slot] & three
        seen, again, thrice = seen + (times == 0), again + (times == 1), thrice + (times == 2)
        table[slot] = tag - three + min(times + uint64(1), three)
    return seen, seen - again, again - thrice, alone
