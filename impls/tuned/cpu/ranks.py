"""Passes over an inverse that several strategies need."""

from __future__ import annotations

import numpy as np

from ...contract import Array
from . import threads
from .jit import kernel
from .machine import at, popcount
from .matrix import INDEX, NONE, Groups, Matrix, Wants
from .packing import can_unpack, unpack
from .rows import take


@kernel
def relabel(inverse: Array, labels: Array, start: int, stop: int) -> None:
    part, new = at(inverse, start), at(labels, 0)
    for i in range(stop - start):
        part[i] = new[part[i]]


def needs_inverse(matrix: Matrix, wants: Wants) -> bool:
    """Whether `from_keys` has to be given the inverse."""
    return wants.inverse or wants.first or not can_unpack(matrix)


def from_keys(
    matrix: Matrix, layout: Array, wants: Wants, keys: Array, inverse: Array, counts: Array
) -> Groups:
    """Complete the answer of a strategy that knows the unique keys, but not where they came from."""
    first = NONE
    if wants.first or not can_unpack(matrix):
        first = np.full(len(keys), -1, INDEX)
        _find_first(inverse, first)
    values = unpack(matrix, layout, keys) if can_unpack(matrix) else take(matrix, first)
    return Groups(values, inverse, counts, first)


@kernel
def _find_first(inverse: Array, first: Array) -> None:
    ranks, rows, missing, row = at(inverse, 0), at(first, 0), len(first), 0
    while missing:
        if rows[ranks[row]] < 0:
            rows[ranks[row]] = row
            missing -= 1
        row += 1


def by_appearance(matrix: Matrix, groups: Groups, wants: Wants) -> Groups:
    """Reorder by first occurrence. `groups.first` must be there, and is overwritten."""
    inverse, counts, ranks = groups[1:4]
    del groups  # its values are taken afresh
    first, length = np.empty_like(ranks), matrix.rows // 64 + 1
    _rank_rows(ranks, np.zeros(length, INDEX), np.empty(length, INDEX), first)
    if wants.inverse:
        threads.run(relabel, threads.split(len(inverse)), inverse, ranks)
    if wants.counts:
        by_value, counts = counts, np.empty_like(counts)
        counts[ranks] = by_value
        del by_value
    del ranks
    return Groups(take(matrix, first), inverse, counts, first)


@kernel
def _rank_rows(rows: Array, bits: Array, before: Array, ascending: Array) -> None:
    """Replace distinct row numbers by their ranks, and list them in order."""
    for row in rows:
        bits[row >> 6] |= 1 << (row & 63)
    total = 0
    for word in range(len(bits)):
        before[word] = total
        total += popcount(bits[word])
    for i in range(len(rows)):
        row = rows[i]
        rank = rows[i] = before[row >> 6] + popcount(bits[row >> 6] & ~(-1 << (row & 63)))
        ascending[rank] = row
