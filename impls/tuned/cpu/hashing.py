"""Each thread hashes its part down to its uniques; only those are then sorted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from ...contract import Array
from ..plan import LIMITS, Facts, hash_budget
from . import refine, sorting, threads
from .jit import BLOCK, inline, kernel
from .machine import at, mix, prefetch, stack
from .matrix import INDEX, NONE, Groups, Matrix, Wants, matrix_of, output
from .packing import pack
from .ranks import relabel
from .rows import compare, hash_row, stands_alone, take
from .survey import survey
from .words import view_of

# A slot is two words: a tag (the packed key if exact, else the row's hash), then count << 32 | number + 1.
_ONE_MORE = 1 << 32
_NUMBER = (1 << 32) - 1
_WEIGHT = 3
_CACHED_SLOTS = 1 << 14  # a table up to this size stays in the L2 cache, and is kept sparse
_MOST_SHARE = 0.375  # of a part's rows; beyond it the tables would break the bound on working memory


class _Found(NamedTuple):
    """One part's uniques, in order of appearance."""

    first: Array
    counts: Array


def group(matrix: Matrix, layout: Array, facts: Facts, wants: Wants, forced: bool) -> Groups | None:
    """None if the uniques turn out to be so many that a sort is better."""
    # Every part meets most of the uniques, so more parts mean more to sort.
    parts = threads.split(matrix.rows, _WEIGHT * matrix.columns, max(2, matrix.rows // (4 * facts.distinct)))
    share = 1.0 if forced else min(_MOST_SHARE, 3 * hash_budget(facts, LIMITS["cpu"]) / matrix.rows)
    inverse = output(matrix.rows, wants.inverse)
    found: list[Any] = threads.run(_hash_part, parts, matrix, layout, facts, share, inverse)
    if None in found:
        return None
    first = np.concatenate([part.first for part in found]) if len(found) > 1 else found[0].first
    merged = _sort(matrix_of(take(matrix, first), matrix.columns, matrix.codec, matrix.split_nan), wants)
    counts = np.zeros(len(merged.values) // matrix.row_bytes, INDEX) if wants.counts else NONE
    jobs, offset = [], 0
    for part, bounds in zip(found, parts, strict=True):
        ranks = merged.inverse[offset : offset + len(part.first)]
        offset += len(part.first)
        jobs.append((ranks, *bounds))
        if wants.counts:
            _add(counts, ranks, part.counts)
    if wants.inverse:
        threads.run(relabel, jobs, inverse)
    return Groups(merged.values, inverse, counts, first[merged.first] if wants.first else NONE)


def _sort(uniques: Matrix, wants: Wants) -> Groups:
    wants = Wants(wants.inverse or wants.counts, False, wants.first)
    if uniques.rows <= refine.FEW:
        return sorting.group_few(uniques, wants)
    return sorting.group(uniques, *survey(uniques, wants.inverse or wants.first), wants)


def _hash_part(
    matrix: Matrix, layout: Array, facts: Facts, share: float, inverse: Array, start: int, stop: int
) -> _Found | None:
    most = min(int(share * (stop - start)), 1 << 30) + BLOCK
    room = min(most, 3 * facts.distinct // 2 + BLOCK)
    table, first, used = NONE, NONE, 0
    insert = _insert_keys if facts.exact else _insert_rows
    while True:
        old, table = table, np.zeros(2 * max(2 * room, min(4 * room, _CACHED_SLOTS)), INDEX)
        earlier, first = first, np.empty(room, INDEX)
        if used:
            _rehash(matrix.raw, matrix.form, old, table)
            first[:used] = earlier[:used]
        del old, earlier
        start, used = insert(matrix.raw, matrix.form, layout, table, first, used, inverse, start, stop)
        if start == stop:
            counts = np.ones(used + 1, INDEX)
            _read_counts(table, counts)
            return _Found(first[:used], counts[1:])
        if room == most:
            return None
        room = 4 * room if 8 * room <= most else most


@inline
def _home(tag: int, seed: int, size: int) -> int:
    """Where the search for a tag starts in a table of `size` words."""
    return int64((mix(mix(tag ^ seed)) >> uint64(32)) * uint64(size >> 1) >> uint64(32)) * 2


@kernel
def _insert_keys(
    raw: Array,
    form: Array,
    layout: Array,
    slots: Array,
    first: Array,
    used: int,
    inverse: Array,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Number the rows by first appearance until `first` is nearly full. Returns the next row and `used`."""
    m, table, size = view_of(raw, form), at(slots, 0), len(slots)
    tags, homes = stack(BLOCK, int64), stack(BLOCK, int64)
    while start < stop and used + BLOCK <= len(first):
        length, numbers = min(BLOCK, stop - start), at(inverse, start) if len(inverse) else homes
        pack(m, layout, start, length, tags)
        for i in range(length):
            homes[i] = _home(tags[i], m.seed, size)
            prefetch(table, homes[i])
        for i in range(length):
            slot, tag = homes[i], tags[i]
            while table[slot] != tag and table[slot + 1]:
                slot = slot + 2 if slot + 2 < size else 0
            entry = table[slot + 1]
            if not entry:
                table[slot], first[used] = tag, start + i
                entry = used = used + 1
            table[slot + 1] = entry + _ONE_MORE
            numbers[i] = (entry & _NUMBER) - 1
        start += length
    return start, used


@kernel
def _insert_rows(
    raw: Array,
    form: Array,
    layout: Array,
    slots: Array,
    first: Array,
    used: int,
    inverse: Array,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """The same for rows that have no exact key, and so are compared."""
    m, table, size, rows = view_of(raw, form), at(slots, 0), len(slots), at(first, 0)
    tags, homes, others = stack(BLOCK, int64), stack(BLOCK, int64), stack(BLOCK, int64)
    while start < stop and used + BLOCK <= len(first):
        length, numbers = min(BLOCK, stop - start), at(inverse, start) if len(inverse) else homes
        for i in range(length):
            tags[i] = int64(hash_row(m, start + i))
            homes[i] = _home(tags[i], m.seed, size)
            prefetch(table, homes[i])
        for i in range(length):  # fetch the rows that these will most likely be compared with
            entry = table[homes[i] + 1]
            others[i] = rows[max(entry & _NUMBER, 1) - 1]
        for i in range(length):
            prefetch(raw, others[i] * m.row_step * m.width)
        for i in range(length):
            row, slot, tag, number = start + i, homes[i], tags[i], used
            while table[slot + 1]:
                other = (table[slot + 1] & _NUMBER) - 1
                if table[slot] == tag and compare(m, row, rows[other], int64(0), m.columns)[0] == m.columns:
                    number = other
                    break
                slot = slot + 2 if slot + 2 < size else 0
            numbers[i] = number
            if number == used:
                rows[used] = row
                used += 1
                if stands_alone(m, row):  # kept out of the table, so nothing finds it
                    continue
            table[slot], table[slot + 1] = tag, (table[slot + 1] | number + 1) + _ONE_MORE
        start += length
    return start, used


@kernel
def _rehash(raw: Array, form: Array, old: Array, slots: Array) -> None:
    seed, table, size = view_of(raw, form).seed, at(slots, 0), len(slots)
    for place in range(0, len(old), 2):
        source = at(old, place)
        if source[1]:
            slot = _home(source[0], seed, size)
            while table[slot + 1]:
                slot = slot + 2 if slot + 2 < size else 0
            table[slot], table[slot + 1] = source[0], source[1]


@kernel
def _read_counts(table: Array, counts: Array) -> None:
    """Entry i + 1 of `counts` is for unique i. Empty slots write to entry 0, which saves a branch."""
    out = at(counts, 0)
    for slot in range(1, len(table), 2):
        entry = at(table, slot)[0]
        out[entry & _NUMBER] = entry >> 32 & _NUMBER


@kernel
def _add(totals: Array, ranks: Array, counts: Array) -> None:
    for i in range(len(ranks)):
        at(totals, ranks[i])[0] += counts[i]
