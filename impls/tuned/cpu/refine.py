"""Orders rows that tie on their packed prefix: a stable most-significant-digit sort on the rows themselves.

Each step skips the columns that a stretch of rows shares, and splits it by the range of the next. A step is
linear in the stretch and settles at least four bits, so no input is quadratic.
"""

from __future__ import annotations

import numpy as np
from numba import uint64

from ...contract import Array
from .jit import bit_length, helper, kernel, prefetch, stack
from .matrix import COLUMNS, ROW_STEP, first_difference, key_at, stands_alone
from .runs import count_heads, next_head

FEW = 48
"""Stretches up to this long are sorted by insertion, and need no scratch."""
_DIGIT_BITS = 11
_ENDS = (1 << _DIGIT_BITS) + 1
_AHEAD = 12


def scratch(rows: int) -> tuple[Array, Array, Array]:
    """What `refine` needs for `rows` places. Only as much as the longest stretch needs is ever touched."""
    return np.empty(rows, np.uint64), np.empty(rows, np.uint16), np.empty(3 * (rows // FEW + 1), np.int64)


@kernel
def refine(
    words: Array,
    form: Array,
    order: Array,
    mask: int,
    heads: Array,
    spare: Array,
    digits: Array,
    pending: Array,
    start: int,
    stop: int,
) -> int:
    """Sort each stretch between two heads, and mark the heads within it. Returns the heads in all.

    `start` and `stop` must be heads or ends. Within a stretch, `order & mask` must ascend.
    """
    low = ahead = start
    while low < stop:
        high = next_head(heads[:stop], low + 1)
        if high - low > 1:
            for place in range(max(ahead, low), min(high + _AHEAD, low + FEW, stop)):
                prefetch(words, (order[place] & uint64(mask)) * uint64(form[ROW_STEP]))
                ahead = place + 1
            for place in range(low, high):
                order[place] &= uint64(mask)
            _sort_stretch(
                words, form, order[low:high].view(np.int64), heads[low:high], spare, digits, pending
            )
        low = high
    return count_heads(heads[start:stop])


@helper
def _sort_stretch(
    words: Array, form: Array, rows: Array, heads: Array, spare: Array, digits: Array, pending: Array
) -> None:
    if len(rows) <= FEW:
        _insertion_sort(words, form, rows, heads, np.int64(0))
        return
    ends = stack(_ENDS, np.int64)
    pending[0], pending[1], pending[2] = 0, len(rows), 0
    depth = 3
    while depth:
        depth -= 3
        low, high = pending[depth], pending[depth + 1]
        column = _first_varying_column(words, form, rows[low:high], pending[depth + 2])
        if column == form[COLUMNS]:
            if stands_alone(words, form, rows[low]):
                for place in range(low, high):
                    heads[place] = 1
            continue
        begin = low
        for bucket in range(_distribute(words, form, rows[low:high], column, spare, digits, ends)):
            end = low + ends[bucket]
            if end > begin:
                heads[begin] = 1
            if end - begin > FEW:
                pending[depth], pending[depth + 1], pending[depth + 2] = begin, end, column
                depth += 3
            elif end - begin > 1:
                _insertion_sort(words, form, rows[begin:end], heads[begin:end], column)
            begin = end


@helper
def _first_varying_column(words: Array, form: Array, rows: Array, column: int) -> int:
    """Looks through windows that double, so the cost is in proportion to the columns skipped."""
    window = 4
    while column < form[COLUMNS]:
        limit = found = min(column + window, form[COLUMNS])
        for i in range(1, len(rows)):
            found = first_difference(words, form, rows[0], rows[i], column, found)
            if found == column:
                break
        if found < limit:
            return found
        column, window = limit, 2 * window
    return column


@helper
def _distribute(
    words: Array, form: Array, rows: Array, column: int, spare: Array, digits: Array, ends: Array
) -> int:
    """Counting sort by the top bits of one column's range. Returns the number of buckets in `ends`."""
    low, high = ~uint64(0), uint64(0)
    for i in range(len(rows)):
        key = spare[i] = uint64(key_at(words, form, rows[i], column))
        low, high = min(low, key), max(high, key)
    shift = uint64(max(0, bit_length(high - low) - min(_DIGIT_BITS, bit_length(uint64(len(rows))))))
    buckets = np.int64((high - low) >> shift) + 1
    for bucket in range(buckets + 1):
        ends[bucket] = 0
    for i in range(len(rows)):
        digits[i] = (spare[i] - low) >> shift
        ends[digits[i] + 1] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    for i in range(len(rows)):
        spare[ends[digits[i]]] = rows[i]
        ends[digits[i]] += 1
    for i in range(len(rows)):
        rows[i] = spare[i]
    return buckets


@helper
def _insertion_sort(words: Array, form: Array, rows: Array, heads: Array, column: int) -> None:
    """Binary insertion, which also learns whether the new row ties with the one before it."""
    columns = form[COLUMNS]
    for count in range(1, len(rows)):
        row, low, high, tie = rows[count], 0, count, False
        probe = count - 1  # most rows that get here are duplicates
        while low < high:
            at = first_difference(words, form, row, rows[probe], column, columns)
            if at < columns and key_at(words, form, row, at) < key_at(words, form, rows[probe], at):
                high = probe
            else:
                low, tie = probe + 1, at == columns
            probe = (low + high) // 2
        for place in range(count, low, -1):
            rows[place], heads[place] = rows[place - 1], heads[place - 1]
        rows[low] = row
        if low:  # the first is a head already, and another thread may be reading it
            heads[low] = not tie or stands_alone(words, form, row)
