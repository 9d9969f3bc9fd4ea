"""The input as a matrix of words, and the answer that a strategy gives for it."""

from __future__ import annotations

import functools
import os
import sys
from typing import NamedTuple

import numpy as np

from ...contract import Array
from ..keys import Codec

_SEED = int.from_bytes(os.urandom(8))  # no result depends on it; it keeps prepared keys from colliding
BYTE, INDEX = np.dtype(np.uint8), np.dtype(np.int64)

NONE = np.empty(0, INDEX)
"""Stands for an output that is not wanted."""


class Matrix(NamedTuple):
    raw: Array
    """The words' bytes, contiguous: row after row, or column after column."""
    form: Array
    """What `words.View` needs. Numba takes an array faster than a tuple."""
    rows: int
    columns: int
    codec: Codec
    split_nan: bool
    """Whether a row with a NaN differs from every row."""
    word: Array
    """The words' unsigned dtype."""
    row_bytes: int
    transposed: bool

    @property
    def words(self) -> Array:
        return self.raw.view(self.word)


class Wants(NamedTuple):
    inverse: bool
    counts: bool
    first: bool
    most: int = sys.maxsize
    """Uniques past this many may be left out of all but the inverse."""


class Groups(NamedTuple):
    """A strategy's answer. What was not wanted is either right or empty."""

    values: Array
    """The bytes of the uniques, row after row."""
    inverse: Array
    counts: Array
    first: Array
    left_out: int = 0
    """How many uniques follow these; see `Wants.most`."""


def matrix_of(raw: Array, columns: int, codec: Codec, split_nan: bool, transposed: bool = False) -> Matrix:
    return Matrix._make((raw, *_description(len(raw), columns, codec, split_nan, transposed)))


@functools.lru_cache(256)
def _description(
    size: int, columns: int, codec: Codec, split_nan: bool, transposed: bool
) -> tuple[object, ...]:
    row_bytes, split_nan = columns * codec.width, split_nan and codec.floating
    rows = size // row_bytes
    steps = (1, rows) if transposed else (columns, 1)
    rules = (codec.width, codec.floating, codec.sign, codec.limit, codec.odd_nan, split_nan)
    form = np.array((rows, columns, *steps, *rules, _SEED), np.uint64).view(INDEX)
    return form, rows, columns, codec, split_nan, np.dtype(f"u{codec.width}"), row_bytes, transposed


def output(length: int, wanted: bool) -> Array:
    return np.empty(length, INDEX) if wanted else NONE
