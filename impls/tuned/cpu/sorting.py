"""Sorts packed keys, with each row's position in the low bits where it is needed."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numba import uint64

from ...contract import Array
from ..keys import Codec
from . import radix, refine, runs, threads
from .jit import BLOCK, kernel, kernel_by_width
from .machine import at, stack
from .matrix import BYTE, INDEX, NONE, Groups, Matrix, Wants, matrix_of
from .packing import can_unpack, pack, restore, unpack
from .words import view_of

_SORT_WEIGHT = 4
_KEY_TYPES: dict[int, Any] = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}
_ROW_NUMBERS = np.arange(refine.FEW, dtype=INDEX)
_ONE_STRETCH = (_ROW_NUMBERS == 0).astype(BYTE)


def group(matrix: Matrix, layout: Array, bins: int, exact: bool, wants: Wants) -> Groups:
    if not (wants.inverse or wants.first) and can_unpack(matrix) and (exact or matrix.columns == 1):
        return _sort_keys(matrix, layout, (bins - 1).bit_length(), exact, wants)
    return _sort_positions(matrix, layout, (bins - 1).bit_length(), exact, wants)


def group_few(matrix: Matrix, wants: Wants) -> Groups:
    """For up to `refine.FEW` rows, where a survey would cost more than it saves."""
    order, heads = _ROW_NUMBERS.copy(), _ONE_STRETCH.copy()
    total, _ = refine.sort_short(matrix.raw, matrix.form, order, -1, heads, 0, matrix.rows)
    return runs.emit(matrix, wants, order, -1, heads, [(0, matrix.rows)], [total])


def _sort_keys(matrix: Matrix, layout: Array, bits: int, exact: bool, wants: Wants) -> Groups:
    raw, form, rows, columns = matrix[:4]
    width = 4 if bits <= 32 else 8
    keys, counts, parts = np.empty(rows, _KEY_TYPES[width]), NONE, threads.split(rows, columns)
    threads.run(_pack(width), parts, raw, form, layout, 0, 0, keys)
    _sort(keys, 0, bits)
    if exact and not wants.counts and len(parts) == 1:
        total = squeeze(width)(keys)
        keys = keys[:total] if 2 * total > rows else keys[:total].copy()
    else:
        sorted_keys = matrix_of(keys.view(BYTE), 1, Codec(width), False)
        values, _, counts, _, _ = runs.group(sorted_keys, Wants(False, wants.counts or not exact, False))
        keys = values.view(keys.dtype)
        del sorted_keys, values
    if not exact:  # one column packs whole, so the last key is NaN, and each of those stands alone
        more = counts[-1] - 1
        keys = np.concatenate([keys, np.repeat(keys[-1], more)])
        counts = np.concatenate([counts[:-1], np.ones(more + 1, INDEX)]) if wants.counts else NONE
    return Groups(unpack(matrix, layout, keys), NONE, counts, NONE)


def _sort_positions(matrix: Matrix, layout: Array, bits: int, exact: bool, wants: Wants) -> Groups:
    raw, form, rows = matrix[:3]
    position_bits = max(1, (rows - 1).bit_length())
    cut, mask = max(0, bits + position_bits - 64), (1 << position_bits) - 1
    parts = threads.split(rows, _SORT_WEIGHT)
    keys, heads = np.empty(rows, _KEY_TYPES[8]), np.empty(rows, BYTE)
    threads.run(_pack(8), parts, raw, form, layout, cut, position_bits, keys)
    _sort(keys, position_bits, bits - cut + position_bits)
    order = keys.view(INDEX)
    totals = threads.run(_mark, parts, order, mask, heads)
    if exact and not cut and can_unpack(matrix):
        groups = runs.emit(matrix, wants, order, mask, heads, parts, totals, layout)
        restore(matrix, groups.values)
        return groups
    if (cut or not exact) and sum(totals) < rows:
        starts = [_next_head(heads, start) for start, _ in parts[1:]]
        parts = list(itertools.pairwise([0, *starts, rows]))
        totals = refine.refine(matrix, order, mask, heads, parts)
    return runs.emit(matrix, wants, order, mask, heads, parts, totals)


def _sort(keys: Array, low_bit: int, high_bit: int) -> None:
    """In place, mostly by NumPy's SIMD sort. Long arrays are split at ranks, a piece for each thread."""
    if keys.itemsize == 8 and len(keys) in radix.ROWS and radix.try_sort(keys, low_bit, high_bit):
        return
    if keys.itemsize == 8 and high_bit < 64:
        keys = keys.view(INDEX)  # the same order, and AVX2 compares only signed 64-bit words
    workers = len(threads.split(len(keys), _SORT_WEIGHT))
    if workers == 1:
        keys.sort()
        return
    pieces = [(keys, workers)]
    while len(pieces) < workers:
        pieces = [piece for halves in threads.run(_halve, pieces) for piece in halves]
    threads.run(np.ndarray.sort, [(piece,) for piece, _ in pieces])


def _halve(keys: Array, workers: int) -> list[tuple[Array, int]]:
    if workers == 1:
        return [(keys, 1)]
    left = workers // 2
    middle = len(keys) * left // workers
    keys.partition(middle)
    return [(keys[:middle], left), (keys[middle:], workers - left)]


@kernel_by_width
def _pack(
    raw: Array, form: Array, layout: Array, cut: int, position_bits: int, out: Array, start: int, stop: int
) -> None:
    """Write each key without its `cut` lowest bits, followed by `position_bits` bits of its row's number."""
    m, keys, mask = view_of(raw, form), stack(BLOCK, uint64), uint64((1 << position_bits) - 1)
    for base in range(start, stop, BLOCK):
        length, target = min(BLOCK, stop - base), at(out, base)
        pack(m, layout, base, length, keys)
        for i in range(length):
            key = keys[i] >> uint64(cut) << uint64(position_bits) | uint64(base + i) & mask
            target[i] = out.dtype.type(key)


@kernel_by_width
def squeeze(keys: Array) -> int:
    """Drop the repeats from sorted keys, in place. Returns how many are left."""
    data, kept = at(keys, 0), 1
    for base in range(1, len(keys), BLOCK):
        pairs, length, repeats = at(keys, base - 1), min(BLOCK, len(keys) - base), kept < base
        for i in range(0 if repeats else length):
            repeats |= pairs[i] == pairs[i + 1]
        if not repeats:
            kept += length
            continue
        previous = data[kept - 1]
        for i in range(length):
            key = data[kept] = pairs[i + 1]
            kept += key != previous
            previous = key
    return kept


@kernel
def _mark(order: Array, mask: int, heads: Array, start: int, stop: int) -> int:
    after = max(start, 1)
    pairs, out = at(order, after - 1), at(heads, after)
    heads[0] = 1
    for i in range(stop - after):
        out[i] = np.uint8((pairs[i] ^ pairs[i + 1]) & ~mask != 0)
    return int(runs.count_heads(at(heads, start), stop - start))


@kernel
def _next_head(heads: Array, place: int) -> int:
    return int(runs.next_head(at(heads, 0), place, len(heads)))
