"""NumPy's SIMD sort on packed keys, with each row's position in the low bits where it is needed."""

from __future__ import annotations

import itertools

import numpy as np
from numba import uint64

from ...contract import Array
from ..keys import Codec
from ..plan import Facts
from . import refine, runs, threads
from .jit import BLOCK, kernel, stack
from .matrix import NONE, Groups, Matrix, Wants, matrix_of
from .packing import can_unpack, pack, unpack

_SORT_WEIGHT = 4
_KEY_CODECS = {4: Codec(4), 8: Codec(8)}
_NO_SCRATCH = refine.scratch(0)


def group(matrix: Matrix, layout: Array, facts: Facts, wants: Wants) -> Groups:
    bits = (facts.bins - 1).bit_length()
    if not facts.positions and can_unpack(matrix) and (facts.exact or matrix.columns == 1):
        return _sort_keys(matrix, layout, bits, facts.exact, wants)
    return _sort_positions(matrix, layout, bits, facts.exact, wants)


def group_few(matrix: Matrix, wants: Wants) -> Groups:
    """For inputs so short that a survey would cost more than it saves."""
    rows = matrix.rows
    order, heads = np.arange(rows, dtype=np.uint64), np.zeros(rows, np.uint8)
    heads[0] = 1
    scratch = refine.scratch(rows) if rows > refine.FEW else _NO_SCRATCH
    total = refine.refine(matrix.words, matrix.form, order, -1, heads, *scratch, 0, rows)
    return runs.emit(matrix, wants, order, -1, heads, [(0, rows)], [total])


def _sort_keys(matrix: Matrix, layout: Array, bits: int, exact: bool, wants: Wants) -> Groups:
    keys = np.empty(matrix.rows, np.uint32 if bits <= 32 else np.uint64)
    threads.run(
        _pack, threads.split(matrix.rows, matrix.columns), matrix.words, matrix.form, layout, 0, 0, keys
    )
    _sort(keys)
    keys, _, counts, _ = runs.group(
        matrix_of(keys, 1, _KEY_CODECS[keys.itemsize], False), Wants(False, wants.counts or not exact, False)
    )
    if not exact:  # one column packs whole, so the last key is NaN, and each of those stands alone
        more = counts[-1] - 1
        keys = np.concatenate([keys, np.repeat(keys[-1], more)])
        counts = np.concatenate([counts[:-1], np.ones(more + 1, np.int64)]) if wants.counts else NONE
    return Groups(unpack(matrix, layout, keys), NONE, counts, NONE)


def _sort_positions(matrix: Matrix, layout: Array, bits: int, exact: bool, wants: Wants) -> Groups:
    words, form, rows = matrix[:3]
    position_bits = max(1, (rows - 1).bit_length())
    cut, mask = max(0, bits + position_bits - 64), (1 << position_bits) - 1
    parts = threads.split(rows, _SORT_WEIGHT)
    order, heads = np.empty(rows, np.uint64), np.empty(rows, np.uint8)
    threads.run(_pack, parts, words, form, layout, cut, position_bits, order)
    _sort(order)
    totals = threads.run(_mark, parts, order, mask, heads)
    if (cut or not exact) and sum(totals) < rows:
        parts = list(itertools.pairwise([*(_next_head(heads, start) for start, _ in parts), rows]))
        jobs = [(*refine.scratch(stop - start), start, stop) for start, stop in parts]
        totals = threads.run(refine.refine, jobs, words, form, order, mask, heads)
        del jobs
    return runs.emit(matrix, wants, order, mask, heads, parts, totals)


def _sort(keys: Array) -> None:
    """In place: split at ranks until every thread has a piece, then sort the pieces."""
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


@kernel
def _pack(
    words: Array, form: Array, layout: Array, cut: int, position_bits: int, out: Array, start: int, stop: int
) -> None:
    """Write each key without its `cut` lowest bits, followed by `position_bits` bits of its row's number."""
    buffer, mask = stack(BLOCK, np.uint64), uint64((1 << position_bits) - 1)
    for base in range(start, stop, BLOCK):
        keys, target = buffer[: min(BLOCK, stop - base)], out[base:]
        pack(words, form, layout, base, keys)
        for i in range(len(keys)):
            target[i] = keys[i] >> uint64(cut) << uint64(position_bits) | uint64(base + i) & mask


@kernel
def _mark(order: Array, mask: int, heads: Array, start: int, stop: int) -> int:
    after = max(start, 1)
    if start == 0:
        heads[0] = 1
    pairs, out = order[after - 1 :], heads[after:stop]
    for i in range(len(out)):
        out[i] = pairs[i] ^ pairs[i + 1] > uint64(mask)
    return int(runs.count_heads(heads[start:stop]))


@kernel
def _next_head(heads: Array, place: int) -> int:
    return int(runs.next_head(heads, place))
