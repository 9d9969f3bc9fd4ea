"""A counter for every possible key: for ranges not much wider than the input is long."""

from __future__ import annotations

import numpy as np
from numba import uint64

from ...contract import Array
from . import threads
from .jit import BLOCK, kernel, stack
from .matrix import COLUMNS, Groups, Matrix, Wants, output
from .packing import pack
from .ranks import from_keys, needs_inverse

_COUNTERS_PER_ROW = 3  # bounds the memory of all threads' tables together
_PADDING = 32  # keeps two threads' tables off one cache line


def group(matrix: Matrix, layout: Array, bins: int, wants: Wants) -> Groups:
    words, form, rows = matrix[:3]
    parts = threads.split(rows, matrix.columns, max(1, _COUNTERS_PER_ROW * rows // bins))
    tables = np.zeros((len(parts), bins + _PADDING), np.uint32)
    inverse = output(rows, needs_inverse(matrix, wants))
    numbered = [(number, *part) for number, part in enumerate(parts)]
    total = threads.run(_count, numbered, words, form, layout, tables, inverse)[0]
    if len(parts) > 1:
        total = np.count_nonzero(tables.any(axis=0))
    keys, counts = np.empty(total, np.uint32), output(total, wants.counts)
    _rank(tables, keys, counts)
    if len(inverse):
        threads.run(_look_up, threads.split(rows), words, form, layout, tables, inverse)
    del tables
    return from_keys(matrix, layout, wants, keys, inverse, counts)


@kernel
def _count(
    words: Array, form: Array, layout: Array, tables: Array, inverse: Array, part: int, start: int, stop: int
) -> int:
    """Returns the number of keys seen. Packing rows is dear, so their keys wait in `inverse`."""
    table, buffer = tables[part], stack(BLOCK, np.uint64)
    keep = len(inverse) and form[COLUMNS] > 1
    for base in range(start, stop, BLOCK):
        length = min(BLOCK, stop - base)
        keys = inverse[base : base + length].view(np.uint64) if keep else buffer[:length]
        pack(words, form, layout, base, keys)
        for i in range(length):
            table[keys[i]] += np.uint32(1)
    seen = 0
    for key in range(len(table)):
        seen += table[key] != 0
    return seen


@kernel
def _rank(tables: Array, keys: Array, counts: Array) -> None:
    """List the keys that occur, and turn the first table from counts into ranks."""
    ranks, rank, key = tables[0], uint64(0), uint64(0)
    while rank < uint64(len(keys)):  # no branch on the count: an absent key's entries are overwritten
        count = np.int64(ranks[key])
        for part in range(1, len(tables)):
            count += tables[part, key]
        keys[rank], ranks[key] = key, rank
        if len(counts):
            counts[rank] = count
        rank += uint64(count != 0)
        key += uint64(1)


@kernel
def _look_up(
    words: Array, form: Array, layout: Array, tables: Array, inverse: Array, start: int, stop: int
) -> None:
    ranks, buffer = tables[0], stack(BLOCK, np.uint64)
    for base in range(start, stop, BLOCK):
        out = inverse[base : min(base + BLOCK, stop)]
        keys = out.view(np.uint64)
        if form[COLUMNS] == 1:
            keys = buffer[: len(out)]
            pack(words, form, layout, base, keys)
        for i in range(len(out)):
            out[i] = ranks[keys[i]]
