"""How an array's shape and strides read as a matrix of words."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from ...arrays import dtype_name
from ...contract import check_dim
from ..keys import PACKED_COLUMNS, Codec, codec_for
from . import tuning
from .job import Job

Kind = tuple[int, bool, bool, int, int]
"""What picks a variant of a kernel: word bytes, floating, flat, key bytes and index bytes."""


class Matrix(NamedTuple):
    codec: Codec
    rows: int
    columns: int
    split_nan: bool
    """Whether a row with a NaN differs from every row."""
    dim: int | None
    needs_copy: bool
    """Whether two strides cannot describe the array, so it must be made contiguous, with `dim` in front."""
    wide: bool
    """Whether it has more columns than pack. Its uniques are then always staged."""
    key_bytes: int
    index_bytes: int
    kind: Kind
    job: bytes
    """A Job that describes the matrix, but for its address."""


@functools.lru_cache(1024, typed=True)
def matrix_of(
    shape: tuple[int, ...], steps: tuple[int, ...], dtype: Any, dim: int | None, split_nan: bool
) -> Matrix:
    codec = codec_for(dtype_name(dtype))
    column_step: int | None
    if dim is None:
        rows, columns, row_step, column_step = math.prod(shape), 1, _single_step(shape, steps), 1
    else:
        dim = check_dim(shape, dim)
        others = shape[:dim] + shape[dim + 1 :]
        rows, columns, row_step = shape[dim], math.prod(others), steps[dim]
        column_step = _single_step(others, steps[:dim] + steps[dim + 1 :])
    needs_copy = row_step is None or column_step is None or (codec.parts == 2 and column_step != 1)
    if row_step is None or needs_copy:
        row_step, column_step = columns, 1
    columns, row_step, split_nan = columns * codec.parts, row_step * codec.parts, split_nan and codec.floating
    job = Job(
        0,
        rows,
        columns,
        row_step,
        column_step,
        codec.sign,
        codec.limit,
        codec.odd_nan,
        codec.parts == 2,
        split_nan,
    )
    key_bytes, index_bytes = codec.width if columns == 1 else 8, 4 if rows < tuning.WIDE_INDEX_ROWS else 8
    return Matrix(
        codec,
        rows,
        columns,
        split_nan,
        dim,
        needs_copy,
        columns > PACKED_COLUMNS,
        key_bytes,
        index_bytes,
        (codec.width, codec.floating, columns == 1, key_bytes, index_bytes),
        bytes(job),
    )


def _single_step(shape: tuple[int, ...], steps: tuple[int, ...]) -> int | None:
    """The one stride that walks these dims in row-major order, if there is one."""
    step, span = 1, 1
    for length, stride in zip(reversed(shape), reversed(steps), strict=True):
        if length > 1:
            if span == 1:
                step = stride
            elif stride != step * span:
                return None
            span *= length
    return step
