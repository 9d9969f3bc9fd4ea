"""One look at the input: the columns' ranges, whether it is in order, and about how many uniques it has."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import uint64

from ...contract import Array
from ..keys import PACKED_COLUMNS
from ..plan import Facts
from . import threads
from .jit import BLOCK, bit_length, helper, kernel, stack
from .matrix import (
    COLUMN_STEP,
    COLUMNS,
    ROW_STEP,
    ROWS,
    SPLIT_NAN,
    Matrix,
    codec_of,
    hash_row,
    key_at,
    key_of,
    mix,
    precedes,
    stands_alone,
)
from .packing import HIGH, LAYOUT_WORDS, LOW, VARIED, arrange

_STACK_SLOTS = 2048


def survey(matrix: Matrix, positions: bool) -> tuple[Array, Facts]:
    """The packing layout, and the facts. `distinct` is left at the number of rows."""
    parts = threads.split(matrix.rows, min(matrix.columns, PACKED_COLUMNS))
    layouts = np.empty(len(parts) * LAYOUT_WORDS, np.uint64)
    if len(parts) == 1:
        ordered, top, exact = _survey(matrix.words, matrix.form, layouts, 0, 0, matrix.rows)
    else:
        numbered = [(number, *part) for number, part in enumerate(parts)]
        ordered = all(
            found[0] for found in threads.run(_survey, numbered, matrix.words, matrix.form, layouts)
        )
        top, exact = _combine(matrix.words, matrix.form, layouts)
    row_bytes = matrix.columns * matrix.codec.width
    return layouts, Facts(matrix.rows, row_bytes, top + 1, exact, ordered, matrix.rows, positions)


@kernel
def _survey(words: Array, form: Array, layouts: Array, part: int, start: int, stop: int) -> Any:
    """Survey one part as if it were the whole."""
    layout = layouts[part * LAYOUT_WORDS :]
    codec, step = codec_of(words, form), form[ROW_STEP]
    narrow = words.dtype.type
    columns = min(form[COLUMNS], PACKED_COLUMNS)
    for column in range(columns):
        layout[LOW + column] = layout[HIGH + column] = key_at(words, form, 0, column)
        layout[VARIED + column] = 0
    stride = 16 * BLOCK if step == 1 else BLOCK
    for base in range(start, stop, stride):
        for column in range(columns):
            block = words[base * step + column * form[COLUMN_STEP] :]
            low, high = narrow(layout[LOW + column]), narrow(layout[HIGH + column])
            varied, reference = narrow(layout[VARIED + column]), low
            for i in range(min(stride, stop - base)):
                key = key_of(block[i] if step == 1 else block[uint64(i * step)], codec)
                low, high, varied = min(low, key), max(high, key), narrow(varied | key ^ reference)
            layout[LOW + column], layout[HIGH + column], layout[VARIED + column] = low, high, varied
    top, exact = arrange(words, form, layout)
    return _in_order(words, form, max(start, 1), stop), top, exact


@helper
def _in_order(words: Array, form: Array, start: int, stop: int) -> bool:
    codec = codec_of(words, form)
    if form[COLUMNS] > 1:
        while start < stop and not precedes(words, form, start, start - 1, 0):
            start += 1
        return start >= stop
    for base in range(start, stop, BLOCK):
        block, falls = words[base - 1 :], False
        for i in range(min(BLOCK, stop - base)):
            falls |= key_of(block[i + 1], codec) < key_of(block[i], codec)
        if falls:
            return False
    return True


@kernel
def _combine(words: Array, form: Array, layouts: Array) -> Any:
    for other in range(LAYOUT_WORDS, len(layouts), LAYOUT_WORDS):
        for column in range(min(form[COLUMNS], PACKED_COLUMNS)):
            layouts[LOW + column] = min(layouts[LOW + column], layouts[other + LOW + column])
            layouts[HIGH + column] = max(layouts[HIGH + column], layouts[other + HIGH + column])
            layouts[VARIED + column] |= layouts[other + VARIED + column]
    return arrange(words, form, layouts)


def estimate_distinct(matrix: Matrix) -> int:
    """Chao's estimate from a sample spread over the whole input. Skewed data has more uniques than this."""
    draws = min(matrix.rows, 4 * math.isqrt(matrix.rows))
    table = np.empty(4 * draws if 4 * draws > _STACK_SLOTS else 0, np.uint64)
    seen, once, twice, alone = _sample(matrix.words, matrix.form, draws, table)
    estimate: int = seen + once * (once - 1) // (2 * (twice + 1)) + alone * matrix.rows // draws
    return min(estimate, matrix.rows)


@kernel
def _sample(words: Array, form: Array, draws: int, spare: Array) -> Any:
    """Draw a row from each of `draws` equal stretches. A slot is a hash, its low two bits a count up to 3."""
    table = spare if len(spare) else stack(_STACK_SLOTS, np.uint64)
    mask = uint64((1 << bit_length(uint64(len(table))) - 1) - 1)
    for slot in range(len(table)):
        table[slot] = 0
    stretch, three = form[ROWS] // draws, uint64(3)
    tally = stack(4, np.uint64)
    tally[0] = tally[1] = tally[2] = tally[3] = 0
    alone = 0
    for draw in range(draws):
        offset = (mix(uint64(draw), uint64(draws)) >> uint64(32)) * uint64(stretch) >> uint64(32)
        row = draw * stretch + np.int64(offset)
        if form[SPLIT_NAN] and stands_alone(words, form, row):
            alone += 1
            continue
        tag = hash_row(words, form, row) | three
        slot = (tag >> uint64(32)) & mask
        while table[slot] and table[slot] | three != tag:
            slot = (slot + uint64(1)) & mask
        times = min((table[slot] & three) + uint64(1), three)
        tally[times] += table[slot] & three != three
        table[slot] = tag - three + times
    return np.int64(tally[1]), np.int64(tally[1] - tally[2]), np.int64(tally[2] - tally[3]), alone
