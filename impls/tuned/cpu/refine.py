"""Orders rows that tie on their packed prefix: a stable most-significant-digit sort on the rows themselves.

Each step skips the columns that a stretch of rows shares, and splits it by the range of the next. A step is
linear in the stretch and settles at least four bits, so no input is quadratic.
"""

from __future__ import annotations

import numpy as np
from numba import int64, uint64

from ...contract import Array
from . import threads
from .jit import BLOCK, helper, kernel
from .machine import Pointer, at, bit_length, stack, touch
from .matrix import INDEX, Matrix
from .rows import compare, identical, stands_alone
from .runs import count_heads, next_head
from .words import View, key_of, view_of, word_at

FEW = 48
"""Stretches up to this long are sorted by insertion."""
_DIGIT_BITS = 11
_ENDS = (1 << _DIGIT_BITS) + 1
_UNSORTED = np.uint8(2)


def refine(matrix: Matrix, order: Array, mask: int, heads: Array, parts: list[tuple[int, int]]) -> list[int]:
    """Sort each stretch between two heads, and mark the heads within it. Returns each part's heads.

    Every part must start on a head. Within a stretch, `order & mask` must ascend.
    """
    return threads.run(_refine_part, parts, matrix.raw, matrix.form, order, mask, heads)


def _refine_part(
    raw: Array, form: Array, order: Array, mask: int, heads: Array, start: int, stop: int
) -> int:
    total, longest = sort_short(raw, form, order, mask, heads, start, stop)
    if longest > FEW:
        scratch = np.empty(longest, np.uint64), np.empty(longest, np.uint16)
        pending = np.empty(3 * (longest // FEW + 1), INDEX)
        total = _sort_long(raw, form, order, heads, *scratch, pending, start, stop)
    return int(total)


@kernel
def sort_short(
    raw: Array, form: Array, order: Array, mask: int, heads: Array, start: int, stop: int
) -> tuple[int, int]:
    """Sort the stretches of up to `FEW` rows, and flag longer ones. Most hold one row many times over, and
    are left alone. Returns the number of heads, and the longest stretch that was not."""
    m, rows, marks, ties = view_of(raw, form), at(order, 0), at(heads, 0), stack(BLOCK, int64)
    done, longest = start, 0
    for base in range(start, stop, BLOCK):
        found = 0
        for place in range(max(base, done), min(base + BLOCK, stop)):
            ties[found] = place
            found += 1 - marks[place]
        for i in range(found):
            touch(raw, (rows[ties[i] - 1] & mask) * m.row_step * m.width)
            touch(raw, (rows[ties[i]] & mask) * m.row_step * m.width)
        for i in range(found):
            low = ties[i]
            row = rows[low] & mask
            if low < done or (identical(m, rows[low - 1] & mask, m, row) and not stands_alone(m, row)):
                continue
            done = next_head(marks, low, stop)
            while not marks[low]:
                low -= 1
            for place in range(low, done):
                rows[place] &= mask
            if done - low <= FEW:
                _insertion_sort(m, at(rows, low), at(marks, low), done - low, int64(0))
            else:
                marks[low] = _UNSORTED
            longest = max(longest, done - low)
    return count_heads(at(marks, start), stop - start), longest


@kernel
def _sort_long(
    raw: Array,
    form: Array,
    order: Array,
    heads: Array,
    spare: Array,
    digits: Array,
    pending: Array,
    start: int,
    stop: int,
) -> int:
    """Sort the stretches that `sort_short` left. `pending` is a stack of (low, high, first open column)."""
    m, rows, marks, ends = view_of(raw, form), at(order, 0), at(heads, 0), stack(_ENDS, int64)
    depth, reached = 0, start
    while depth or reached < stop:
        if depth:
            depth -= 3
            top = at(pending, depth)
            low, high, column = top[0], top[1], top[2]
        else:
            low, high, column = reached, next_head(marks, reached + 1, stop), 0
            reached = high
            if marks[low] != _UNSORTED:
                continue
            marks[low] = np.uint8(1)
        column = _first_varying_column(m, at(rows, low), high - low, column)
        if column == m.columns:
            for place in range(low + 1, high if stands_alone(m, rows[low]) else 0):
                marks[place] = np.uint8(1)
            continue
        begin = low
        for bucket in range(
            _distribute(m, at(rows, low), high - low, column, at(spare, 0), at(digits, 0), ends)
        ):
            end = low + ends[bucket]
            if end > begin:
                marks[begin] = np.uint8(1)
            if end - begin > FEW:
                top = at(pending, depth)
                top[0], top[1], top[2] = begin, end, column
                depth += 3
            elif end - begin > 1:
                _insertion_sort(m, at(rows, begin), at(marks, begin), end - begin, column)
            begin = end
    return count_heads(at(marks, start), stop - start)


@helper
def _first_varying_column(m: View, rows: Pointer, count: int, column: int) -> int:
    """Looks through windows that double, so the cost is in proportion to the columns skipped."""
    window = 8
    while column < m.columns:
        limit = found = min(column + window, m.columns)
        i = 1
        while i < count and found > column:
            found = compare(m, rows[0], rows[i], column, found)[0]
            i += 1
        if found < limit:
            return found
        column, window = limit, 2 * window
    return column


@helper
def _distribute(
    m: View, rows: Pointer, count: int, column: int, spare: Pointer, digits: Pointer, ends: Pointer
) -> int:
    """Counting sort by the top bits of one column's range. Returns the number of buckets in `ends`."""
    low, high = ~uint64(0), uint64(0)
    for i in range(count):
        key = spare[i] = key_of(word_at(m, rows[i] * m.row_step + column * m.column_step), m)
        low, high = min(low, key), max(high, key)
    shift = uint64(max(0, bit_length(high - low) - min(_DIGIT_BITS, bit_length(count))))
    buckets = int64((high - low) >> shift) + 1
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for i in range(count):
        digits[i] = np.uint16((spare[i] - low) >> shift)
        ends[digits[i] + 1] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(count):
        spare[ends[digits[i]]] = uint64(rows[i])
        ends[digits[i]] += 1
    for i in range(count):
        rows[i] = int64(spare[i])
    return buckets


@helper
def _insertion_sort(m: View, rows: Pointer, heads: Pointer, count: int, column: int) -> None:
    """Binary insertion, which also learns whether the new row ties with the one before it."""
    for done in range(1, count):
        row, low, high, tie = rows[done], 0, done, False
        probe = done - 1  # most rows that get here are duplicates
        while low < high:
            differs, less = compare(m, row, rows[probe], column, m.columns)
            if less:
                high = probe
            else:
                low, tie = probe + 1, differs == m.columns
            probe = (low + high) >> 1
        place = done
        while place > low:
            rows[place], heads[place] = rows[place - 1], heads[place - 1]
            place -= 1
        rows[low] = row
        heads[low] = np.uint8(not tie or stands_alone(m, row))
