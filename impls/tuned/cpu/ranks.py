"""Passes over an inverse that several strategies need."""

from __future__ import annotations

import numpy as np
from numba import uint64

from ...contract import Array
from .jit import kernel
from .matrix import NONE, Groups, Matrix, Wants, take
from .packing import can_unpack, unpack


@kernel
def relabel(inverse: Array, labels: Array, start: int, stop: int) -> None:
    part = inverse[start:stop]
    for i in range(len(part)):
        part[i] = labels[uint64(part[i])]


def needs_inverse(matrix: Matrix, wants: Wants) -> bool:
    """Whether `from_keys` has to be given the inverse."""
    return wants.inverse or wants.first or not can_unpack(matrix)


def from_keys(
    matrix: Matrix, layout: Array, wants: Wants, keys: Array, inverse: Array, counts: Array
) -> Groups:
    """Complete the answer of a strategy that knows the unique keys, but not where they came from."""
    first = NONE
    if wants.first or not can_unpack(matrix):
        first = np.full(len(keys), -1, np.int64)
        _find_first(inverse, first)
    values = unpack(matrix, layout, keys) if can_unpack(matrix) else take(matrix, first)
    return Groups(values, inverse, counts, first)


@kernel
def _find_first(inverse: Array, first: Array) -> None:
    missing = len(first)
    for row in range(len(inverse)):
        rank = uint64(inverse[row])
        if first[rank] < 0:
            first[rank] = row
            missing -= 1
            if not missing:
                break
