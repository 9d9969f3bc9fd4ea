"""Each thread hashes its part down to its uniques; only those are then sorted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...contract import Array
from ..plan import LIMITS, Facts, hash_budget
from . import refine, sorting, table, threads
from .jit import BLOCK
from .matrix import BYTE, INDEX, NONE, Groups, Matrix, Wants, matrix_of, output
from .ranks import relabel
from .rows import take

_WEIGHT = 3
_ALWAYS_ROOM = 1 << 14
_MOST_SHARE = 0.375  # of a part's rows; beyond it the tables would break the bound on working memory


class _Found(NamedTuple):
    """One part's uniques, in order of appearance."""

    raw: Array
    first: Array
    records: Array


def group(matrix: Matrix, layout: Array, facts: Facts, wants: Wants, forced: bool) -> Groups | None:
    """None if the uniques turn out to be so many that a sort is better."""
    # Every part meets most of the uniques, so more parts mean more to sort.
    parts = threads.split(matrix.rows, _WEIGHT * matrix.columns, max(2, matrix.rows // (4 * facts.distinct)))
    share = 1.0 if forced else min(_MOST_SHARE, 3 * hash_budget(facts, LIMITS["cpu"]) / matrix.rows)
    inverse = output(matrix.rows, wants.inverse)
    found: list[Any] = threads.run(_hash_part, parts, matrix, layout, facts, wants.counts, share, inverse)
    if None in found:
        return None
    merged = _sort(matrix, layout, facts, wants, _join([part.raw for part in found]))
    counts = np.zeros(len(merged.values) // matrix.row_bytes, INDEX) if wants.counts else NONE
    if wants.inverse or wants.counts:
        jobs, offset = [], 0
        for part, bounds in zip(found, parts, strict=True):
            jobs.append((merged.inverse[offset:], *bounds))
            if wants.counts:
                table.add_counts(counts, jobs[-1][0], part.records, len(part.first))
            offset += len(part.first)
        if wants.inverse:
            threads.run(relabel, jobs, inverse)
    first = _join([part.first for part in found])[merged.first] if wants.first else NONE
    return Groups(merged.values, inverse, counts, first)


def _join(arrays: list[Array]) -> Array:
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _sort(matrix: Matrix, layout: Array, facts: Facts, wants: Wants, raw: Array) -> Groups:
    """Also merges what several parts found, and rows that tie but differ in their bits."""
    uniques = matrix_of(raw, matrix.columns, matrix.codec, matrix.split_nan)
    wants = Wants(wants.inverse or wants.counts, False, wants.first)
    if uniques.rows <= refine.FEW:
        return sorting.group_few(uniques, wants)
    return sorting.group(uniques, layout, facts.bins, facts.exact, wants)


def _hash_part(
    matrix: Matrix,
    layout: Array,
    facts: Facts,
    count: bool,
    share: float,
    inverse: Array,
    start: int,
    stop: int,
) -> _Found | None:
    most = min(max(int(share * (stop - start)) + BLOCK, _ALWAYS_ROOM), stop - start, 1 << 30)
    room, used = min(most, 3 * facts.distinct // 2 + BLOCK), 0
    first, records, copies = NONE, NONE, NONE.view(BYTE)
    while True:
        first, records = _grown(first, room), _grown(records, 2 * room + 2)
        slots = table.empty_slots(room)
        state = (slots, records, first, used, count, inverse, start, stop)
        if used:
            table.refill(matrix.raw, matrix.form, slots, records, first, used)
        if facts.exact:
            start, used = table.insert_keys(matrix.raw, matrix.form, layout, *state)
        else:
            copies = _grown(copies, room * matrix.row_bytes)
            form = matrix_of(copies, matrix.columns, matrix.codec, False).form
            start, used = table.insert_rows(matrix.raw, matrix.form, copies, form, *state)
        del slots, state
        if start == stop:
            first = first[:used]
            raw = take(matrix, first) if facts.exact else copies[: used * matrix.row_bytes]
            return _Found(raw, first, records)
        if room == most:
            return None
        room = 4 * room if 8 * room <= most else most


def _grown(array: Array, length: int) -> Array:
    longer = np.empty(length, array.dtype)
    if len(array):
        longer[: len(array)] = array
    return longer
