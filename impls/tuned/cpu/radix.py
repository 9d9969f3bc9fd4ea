"""A sort for 64-bit words that fit the cache: two radix passes over their top bits, then insertion.

It is about twice as fast as NumPy's sort where those bits tell most words apart, and gives up where not.
"""

from __future__ import annotations

import numpy as np
from numba import int64, uint32, uint64

from ...contract import Array
from .jit import kernel
from .machine import at, stack

ROWS = range(1 << 11, 1 << 17)
"""The lengths that it suits."""
_MOST_BITS = 12
_COUNTERS = 2 << _MOST_BITS
_MOVES_PER_WORD = 3


def try_sort(words: Array, low_bit: int, high_bit: int) -> bool:
    """Sort in place, or return False and leave the words in some order.

    The words have no bit set from `high_bit` up, and those below `low_bit` ascend as given.
    """
    bits = high_bit - low_bit
    if not bits:
        return True
    whole = bits <= 2 * _MOST_BITS
    digit = (bits + 1) // 2 if whole else _MOST_BITS - (len(words) < 1 << 15)
    fullest = len(words) if whole else len(words) // 16
    return bool(_sort(words, np.empty_like(words), max(high_bit - 2 * digit, 0), digit, fullest))


@kernel
def _sort(words: Array, spare: Array, shift: int, digit: int, fullest: int) -> bool:
    """Gives up early if more than `fullest` words share their top digit."""
    data, other, length = at(words, 0), at(spare, 0), len(words)
    low_shift, high_shift, mask = uint64(shift), uint64(shift + digit), uint64((1 << digit) - 1)
    lows = stack(_COUNTERS, uint32)
    highs = at(lows, 1 << digit)
    for bucket in range(2 << digit):
        lows[bucket] = uint32(0)
    for i in range(length):
        low, high = data[i] >> low_shift & mask, data[i] >> high_shift
        lows[low], highs[high] = uint32(lows[low] + 1), uint32(highs[high] + 1)
    low_total = high_total = 0
    for bucket in range(1 << digit):
        low_count, high_count = int64(lows[bucket]), int64(highs[bucket])
        if high_count > fullest:
            return False
        lows[bucket], highs[bucket] = uint32(low_total), uint32(high_total)
        low_total, high_total = low_total + low_count, high_total + high_count
    for i in range(length):
        word = data[i]
        place = int64(lows[word >> low_shift & mask])
        other[place], lows[word >> low_shift & mask] = word, uint32(place + 1)
    for i in range(length):
        word = other[i]
        place = int64(highs[word >> high_shift])
        data[place], highs[word >> high_shift] = word, uint32(place + 1)
    moves = 0
    for i in range(1, length):
        word, place = data[i], i
        if word < data[i - 1]:
            while place and word < data[place - 1]:
                data[place] = data[place - 1]
                place -= 1
            data[place] = word
            moves += i - place
            if moves > _MOVES_PER_WORD * i + length // 4:
                return False
    return True
