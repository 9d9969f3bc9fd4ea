"""Runs of equal neighbours: the whole job for consecutive or ordered input, and the last step of a sort."""

from __future__ import annotations

import itertools

import numpy as np
from numba import uint64

from ...contract import Array
from . import threads
from .jit import BLOCK, inline, kernel, stack
from .matrix import (
    COLUMNS,
    ROWS,
    SPLIT_NAN,
    Groups,
    Matrix,
    Wants,
    codec_of,
    copy_rows,
    is_nan,
    key_of,
    output,
    rows_tie,
    stands_alone,
)

_PLACES = BLOCK + 1
AS_GIVEN = np.empty(0, np.uint64)
"""The order of rows that were not moved."""


def group(matrix: Matrix, wants: Wants) -> Groups:
    heads = np.empty(matrix.rows, np.uint8)
    parts = threads.split(matrix.rows, matrix.columns)
    totals = threads.run(_mark, parts, matrix.words, matrix.form, heads)
    return emit(matrix, wants, AS_GIVEN, -1, heads, parts, totals)


def emit(
    matrix: Matrix,
    wants: Wants,
    order: Array,
    mask: int,
    heads: Array,
    parts: list[tuple[int, int]],
    totals: list[int],
) -> Groups:
    """All outputs in one pass.

    Place i holds row `order[i] & mask`, and `heads[i]` is 1 where a run starts. `totals` has the number of
    heads in each part.
    """
    total = sum(totals)
    values = np.empty(total * matrix.columns, matrix.words.dtype)
    out = Groups(
        values, output(matrix.rows, wants.inverse), output(total, wants.counts), output(total, wants.first)
    )
    if len(parts) == 1:
        _emit(matrix.words, matrix.form, order, mask, heads, *out, 0, matrix.rows, 0)
    else:
        ranked = [
            (*part, rank) for part, rank in zip(parts, itertools.accumulate([0, *totals]), strict=False)
        ]
        threads.run(_emit, ranked, matrix.words, matrix.form, order, mask, heads, *out)
    return out


@kernel
def _mark(words: Array, form: Array, heads: Array, start: int, stop: int) -> int:
    after = max(start, 1)
    if start == 0:
        heads[0] = 1
    if form[COLUMNS] == 1:
        codec, split = codec_of(words, form), form[SPLIT_NAN] != 0
        pairs, out = words[after - 1 :], heads[after:stop]
        for i in range(len(out)):
            differs = key_of(pairs[i], codec) != key_of(pairs[i + 1], codec)
            out[i] = differs | (split & is_nan(pairs[i], codec))
    else:
        for row in range(after, stop):
            heads[row] = not rows_tie(words, form, row - 1, row) or stands_alone(words, form, row)
    return count_heads(heads[start:stop])


@inline
def count_heads(heads: Array) -> int:
    total = 0
    for base in range(0, len(heads), 16 * BLOCK):
        block, subtotal = heads[base : base + 16 * BLOCK], np.uint16(0)
        for i in range(len(block)):
            subtotal = np.uint16(subtotal + block[i])
        total += subtotal
    return total


@inline
def next_head(heads: Array, place: int) -> int:
    """The first head at or after `place`, or the end."""
    while place < len(heads) and not heads[uint64(place)]:
        place += 1
        while place % 64 == 0 and place + 64 <= len(heads) and not count_heads(heads[place : place + 64]):
            place += 64
    return place


@kernel
def _emit(
    words: Array,
    form: Array,
    order: Array,
    mask: int,
    heads: Array,
    values: Array,
    inverse: Array,
    counts: Array,
    first: Array,
    start: int,
    stop: int,
    rank: int,
) -> None:
    places = stack(_PLACES, np.int64)
    last = -1  # the place of the latest head, whose count is still open
    for base in range(start, stop, BLOCK):
        block = heads[base : min(base + BLOCK, stop)]
        found = _list_heads(block, base, places)
        if len(inverse):
            _spread_ranks(
                block, found, rank - 1, order[base:], mask, inverse if len(order) else inverse[base:]
            )
        if not found:
            continue
        if len(counts):
            if last >= 0:
                counts[rank - 1] = places[0] - last
            out, last = counts[rank:], places[found - 1]
            for i in range(found - 1):
                out[i] = places[i + 1] - places[i]
        if len(order):
            for i in range(found):
                places[i] = np.int64(order[uint64(places[i])]) & mask
        if len(first):
            out = first[rank:]
            for i in range(found):
                out[i] = places[i]
        if found == len(block) and form[COLUMNS] == 1 and not len(order):
            source, target = words[base:], values[rank:]
            for i in range(found):
                target[i] = source[i]
        else:
            copy_rows(words, form, places[:found], values[rank * form[COLUMNS] :])
        rank += found
    if last >= 0:
        counts[rank - 1] = next_head(heads[: form[ROWS]], stop) - last


@inline
def _list_heads(block: Array, base: int, places: Array) -> int:
    found = count_heads(block)
    if found == len(block):
        for i in range(found):
            places[i] = base + i
    elif found:
        listed = uint64(0)
        for i in range(len(block)):  # no branch: heads are hard to predict
            places[listed] = base + i
            listed += block[i]
    return found


@inline
def _spread_ranks(block: Array, found: int, rank: int, order: Array, mask: int, inverse: Array) -> None:
    if len(order):
        for i in range(len(block)):
            rank += block[i]
            inverse[order[i] & uint64(mask)] = rank
    elif found:
        for i in range(len(block)):
            rank += block[i]
            inverse[i] = rank
    else:
        for i in range(len(block)):
            inverse[i] = rank
