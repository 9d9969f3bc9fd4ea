"""Runs of equal neighbours: the whole job for consecutive or ordered input, and the last step of a sort."""

from __future__ import annotations

import itertools

import numpy as np
from numba import int64

from ...contract import Array
from . import threads
from .jit import BLOCK, inline, kernel, kernel_by_width
from .machine import (
    Pointer,
    at,
    call,
    copy_bytes,
    eight_bytes,
    popcount,
    prefetch,
    stack,
    touch,
    trailing_zeros,
)
from .matrix import BYTE, INDEX, NONE, Groups, Matrix, Wants
from .packing import unpacker
from .rows import compare, copy_rows, identical, stands_alone
from .words import is_nan, key_of, view_of

_PLACES = BLOCK + 1
_AHEAD = 24
_NO_LAYOUT = np.empty(0, np.uint64)
AS_GIVEN = NONE
"""The order of rows that were not moved."""


def group(matrix: Matrix, wants: Wants) -> Groups:
    raw, form, rows, columns, codec, _, word, _, _ = matrix
    heads, parts = np.empty(rows, BYTE), threads.split(rows, columns)
    if columns == 1:
        totals = threads.run(_mark_words(codec.width), parts, raw.view(word), form, heads)
    else:
        totals = threads.run(_mark_rows, parts, raw, form, heads)
    return emit(matrix, wants, AS_GIVEN, -1, heads, parts, totals)


def emit(
    matrix: Matrix,
    wants: Wants,
    order: Array,
    mask: int,
    heads: Array,
    parts: list[tuple[int, int]],
    totals: list[int],
    layout: Array = _NO_LAYOUT,
) -> Groups:
    """All outputs in one pass.

    Place i holds row `order[i] & mask`, and `heads[i]` is 1 where a run starts. `totals` has the number of
    heads in each part. With a `layout`, the values come from the packed keys above the mask.
    """
    total, address = sum(totals), 0 if layout is _NO_LAYOUT else unpacker(matrix.codec.width).address
    most = min(total, wants.most)
    room = min(total, most + BLOCK)  # the kernel stops at the end of a block
    out = values, inverse, counts, first = (
        np.empty(room * matrix.row_bytes, BYTE),
        np.empty(matrix.rows, INDEX) if wants.inverse else NONE,
        np.empty(room, INDEX) if wants.counts else NONE,
        np.empty(room, INDEX) if wants.first else NONE,
    )
    if len(parts) == 1:
        _emit(matrix.raw, matrix.form, layout, address, order, mask, heads, *out, most, 0, matrix.rows, 0)
    else:
        ranks = itertools.accumulate([0, *totals[:-1]])
        ranked = [(*part, rank) for part, rank in zip(parts, ranks, strict=True)]
        threads.run(_emit, ranked, matrix.raw, matrix.form, layout, address, order, mask, heads, *out, most)
    if most == total:
        return Groups(*out)
    return Groups(values[: most * matrix.row_bytes], inverse, counts[:most], first[:most], total - most)


@kernel_by_width
def _mark_words(words: Array, form: Array, heads: Array, start: int, stop: int) -> int:
    m, after = view_of(words, form), max(start, 1)
    pairs, out, split = at(words, after - 1), at(heads, after), m.split_nan != 0
    heads[0] = 1
    for i in range(stop - after):
        out[i] = np.uint8((key_of(pairs[i], m) != key_of(pairs[i + 1], m)) | (split & is_nan(pairs[i], m)))
    return count_heads(at(heads, start), stop - start)


@kernel
def _mark_rows(raw: Array, form: Array, heads: Array, start: int, stop: int) -> int:
    m = view_of(raw, form)
    heads[0] = 1
    for row in range(max(start, 1), stop):
        differs = not identical(m, row - 1, m, row)
        if m.floating:
            differs = differs and compare(m, row - 1, row, int64(0), m.columns)[0] < m.columns
            differs = differs or stands_alone(m, row)
        at(heads, row)[0] = np.uint8(differs)
    return count_heads(at(heads, start), stop - start)


@inline
def count_heads(heads: Pointer, length: int) -> int:
    total = place = 0
    while place + 8 <= length:
        total += popcount(eight_bytes(heads, place))
        place += 8
    while place < length:
        total += heads[place]
        place += 1
    return total


@inline
def next_head(heads: Pointer, place: int, stop: int) -> int:
    """The first head at or after `place`, or `stop`."""
    while place + 8 <= stop:
        eight = eight_bytes(heads, place)
        if eight:
            return place + (trailing_zeros(eight) >> 3)
        place += 8
    while place < stop and not heads[place]:
        place += 1
    return place


@kernel
def _emit(
    raw: Array,
    form: Array,
    layout: Array,
    address: int,
    order: Array,
    mask: int,
    heads: Array,
    values: Array,
    inverse: Array,
    counts: Array,
    first: Array,
    most: int,
    start: int,
    stop: int,
    rank: int,
) -> None:
    m, places, moved = view_of(raw, form), stack(_PLACES, int64), at(order, 0)
    row_bytes, last = m.columns * m.width, -1  # `last` is the place of the head whose count is still open
    for base in range(start, stop, BLOCK):
        block, length = at(heads, base), min(BLOCK, stop - base)
        found = _list_heads(block, length, base, places)
        if len(inverse) and len(order):
            _scatter_ranks(block, length, rank - 1, at(order, base), stop - base, mask, at(inverse, 0))
        elif len(inverse):
            _write_ranks(block, length, found, rank - 1, at(inverse, base))
        if rank > most:
            rank += found
            continue
        if found and len(counts):
            out = at(counts, rank)
            if last >= 0:
                out[-1] = places[0] - last
            last = places[found - 1]
            for i in range(found - 1):
                out[i] = places[i + 1] - places[i]
        for i in range(found if len(order) else 0):
            places[i] = moved[places[i]]
        out, target = at(first, rank), at(values, rank * row_bytes)
        for i in range(found if len(first) else 0):
            out[i] = places[i] & mask
        if address:
            call(address, (target, m.form, at(layout, 0), popcount(mask), found, places))
        elif found == length and m.row_step == m.columns and not len(order):
            copy_bytes(target, at(raw, base * row_bytes), found * row_bytes)
        else:
            for i in range(found if len(order) else 0):
                places[i] &= mask
                touch(raw, places[i] * m.row_step * m.width)
            copy_rows(m, places, found, target)
        rank += found
    if last >= 0 and rank <= most:
        counts[rank - 1] = next_head(at(heads, 0), stop, m.rows) - last


@inline
def _list_heads(heads: Pointer, length: int, base: int, places: Pointer) -> int:
    found, listed = count_heads(heads, length), 0
    if found == length:
        for i in range(found):
            places[i] = base + i
    elif found * 16 < length:
        place = -1
        for i in range(found):
            place = next_head(heads, place + 1, length)
            places[i] = base + place
    else:
        for i in range(length):  # no branch: heads are hard to predict
            places[listed] = base + i
            listed += heads[i]
    return found


@inline
def _scatter_ranks(
    heads: Pointer, length: int, rank: int, order: Pointer, left: int, mask: int, out: Pointer
) -> None:
    for i in range(length):
        prefetch(out, order[min(i + _AHEAD, left - 1)] & mask)
        rank += heads[i]
        out[order[i] & mask] = rank


@inline
def _write_ranks(heads: Pointer, length: int, found: int, rank: int, out: Pointer) -> None:
    if found:
        for i in range(length):
            rank += heads[i]
            out[i] = rank
    else:
        for i in range(length):
            out[i] = rank
