"""A counter for every possible key: for ranges not much wider than the input is long."""

from __future__ import annotations

import numpy as np
from numba import int64, uint32

from ...contract import Array
from . import threads
from .jit import BLOCK, kernel
from .machine import at, stack
from .matrix import NONE, Groups, Matrix, Wants, output
from .packing import pack
from .ranks import from_keys, needs_inverse
from .words import view_of

_COUNTERS_PER_ROW = 3  # bounds the memory of all threads' tables together
_FULL_ROWS_PER_BIN = 32
_PADDING = 32  # keeps two threads' tables off one cache line
_COUNTER = np.dtype(np.uint32)


def group(matrix: Matrix, layout: Array, bins: int, wants: Wants) -> Groups:
    raw, form, rows, columns = matrix[:4]
    parts = threads.numbered(rows, columns, max(1, _COUNTERS_PER_ROW * rows // bins))
    tables = np.zeros((len(parts), bins + _PADDING), _COUNTER)
    inverse = output(rows, needs_inverse(matrix, wants))
    # Keys wait in the inverse if packing is dear, or if all are likely to occur and so be their own ranks.
    keep = columns > 1 or (rows >= _FULL_ROWS_PER_BIN * bins and not matrix.codec.floating)
    total = threads.run(_count, parts, raw, form, layout, tables, inverse if keep else NONE)[0]
    if len(parts) > 1:
        total = np.count_nonzero(np.bitwise_or.reduce(tables))
    keys, counts = np.empty(total, _COUNTER), output(total, wants.counts)
    _rank(tables, keys, counts)
    if len(inverse) and not (keep and total == bins):
        threads.run(_look_up, threads.split(rows), raw, form, layout, tables, inverse, keep)
    del tables
    return from_keys(matrix, layout, wants, keys, inverse, counts)


@kernel
def _count(
    raw: Array, form: Array, layout: Array, tables: Array, inverse: Array, part: int, start: int, stop: int
) -> int:
    """Returns the number of keys seen. Leaves them in `inverse`, unless that is empty."""
    m, table, buffer = view_of(raw, form), at(tables, part * tables.shape[1]), stack(BLOCK, int64)
    for base in range(start, stop, BLOCK):
        length, keys = (
            min(BLOCK, stop - base),
            at(inverse, base) if len(inverse) else buffer,
        )
        pack(m, layout, base, length, keys)
        for i in range(length):
            table[keys[i]] = uint32(table[keys[i]] + 1)
    seen = 0
    for key in range(tables.shape[1]):
        seen += table[key] != 0
    return seen


@kernel
def _rank(tables: Array, keys: Array, counts: Array) -> None:
    """List the keys that occur, and turn the first table from counts into ranks."""
    ranks, listed, tally, (parts, step) = at(tables, 0), at(keys, 0), at(counts, 0), tables.shape
    rank = key = 0
    while rank < len(keys):  # no branch on the count: an absent key's entries are overwritten
        count, other = int64(ranks[key]), key + step
        while other < parts * step:
            count += ranks[other]
            other += step
        listed[rank], ranks[key] = uint32(key), uint32(rank)
        if len(counts):
            tally[rank] = count
        rank += count != 0
        key += 1


@kernel
def _look_up(
    raw: Array, form: Array, layout: Array, tables: Array, inverse: Array, kept: bool, start: int, stop: int
) -> None:
    m, ranks = view_of(raw, form), at(tables, 0)
    for base in range(start, stop, BLOCK):
        length, out = min(BLOCK, stop - base), at(inverse, base)
        if not kept:
            pack(m, layout, base, length, out)
        for i in range(length):
            out[i] = int64(ranks[out[i]])
