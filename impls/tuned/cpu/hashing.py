"""Each thread hashes its part down to its uniques; only those are then sorted."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from ...contract import Array
from ..plan import LIMITS, Facts, hash_budget
from . import sorting, threads
from .jit import BLOCK, inline, kernel, prefetch, stack
from .matrix import (
    NONE,
    ROW_STEP,
    SEED,
    Groups,
    Matrix,
    Wants,
    hash_row,
    matrix_of,
    mix,
    output,
    rows_tie,
    stands_alone,
    take,
)
from .packing import pack
from .ranks import relabel
from .survey import survey

# A slot is two words: a tag (the packed key if exact, else the row's hash), then count << 32 | number + 1.
_ONE_MORE = np.uint64(1 << 32)
_NUMBER = np.uint64((1 << 32) - 1)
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
    counts = np.zeros(len(merged.values) // matrix.columns, np.int64) if wants.counts else NONE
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
    if uniques.rows <= 4 * LIMITS["cpu"].small_rows:
        return sorting.group_few(uniques, wants)
    return sorting.group(uniques, *survey(uniques, wants.inverse or wants.first), wants)


def _hash_part(
    matrix: Matrix, layout: Array, facts: Facts, share: float, inverse: Array, start: int, stop: int
) -> _Found | None:
    most = min(int(share * (stop - start)), 1 << 30) + BLOCK
    room = min(most, 3 * facts.distinct // 2 + BLOCK)
    table, first, used = NONE.view(np.uint64), NONE, 0
    while True:
        old, table = table, np.zeros(2 * max(2 * room, min(4 * room, _CACHED_SLOTS)), np.uint64)
        earlier, first = first, np.empty(room, np.int64)
        if used:
            _rehash(old, table, matrix.form)
            first[:used] = earlier[:used]
        del old, earlier
        start, used = _insert(
            matrix.words, matrix.form, layout, facts.exact, table, first, used, inverse, start, stop
        )
        if start == stop:
            counts = np.ones(used, np.int64)
            _read_counts(table, counts)
            return _Found(first[:used], counts)
        if room == most:
            return None
        room = 4 * room if 8 * room <= most else most


@inline
def _home(tag: Any, seed: Any, table: Array) -> Any:
    return ((mix(tag, seed) >> uint64(32)) * uint64(len(table) // 2) >> uint64(32)) * uint64(2)


@inline
def _after(slot: Any, table: Array) -> Any:
    return slot + uint64(2) if slot + uint64(2) < uint64(len(table)) else uint64(0)


@kernel
def _insert(
    words: Array,
    form: Array,
    layout: Array,
    exact: bool,
    table: Array,
    first: Array,
    used: int,
    inverse: Array,
    start: int,
    stop: int,
) -> Any:
    """Number the rows by first appearance until `first` is nearly full. Returns the next row and `used`."""
    buffer, slots, unwanted = stack(BLOCK, np.uint64), stack(BLOCK, np.uint64), stack(BLOCK, np.uint64)
    seed, far = uint64(form[SEED]), len(table) > 2 * _CACHED_SLOTS
    while start < stop and used + BLOCK <= len(first):
        tags = buffer[: min(BLOCK, stop - start)]
        numbers = inverse[start:].view(np.uint64) if len(inverse) else unwanted
        if exact:
            pack(words, form, layout, start, tags)
        else:
            for i in range(len(tags)):
                tags[i] = hash_row(words, form, start + i)
        for i in range(len(tags)):
            slots[i] = _home(tags[i], seed, table)
            if far:
                prefetch(table, slots[i])
        if exact:
            used = _insert_keys(tags, slots, table, first, used, numbers, start)
        else:
            used = _insert_rows(words, form, tags, slots, table, first, used, numbers, start)
        start += len(tags)
    return start, used


@inline
def _insert_keys(
    tags: Array, slots: Array, table: Array, first: Array, used: int, numbers: Array, start: int
) -> int:
    for i in range(len(tags)):
        slot = slots[i]
        while table[slot] != tags[i] and table[slot + uint64(1)]:
            slot = _after(slot, table)
        entry = table[slot + uint64(1)]
        if not entry:
            table[slot], first[used] = tags[i], start + i
            used += 1
            entry = uint64(used)
        table[slot + uint64(1)] = entry + _ONE_MORE
        numbers[i] = (entry & _NUMBER) - uint64(1)
    return used


@inline
def _insert_rows(
    words: Array,
    form: Array,
    tags: Array,
    slots: Array,
    table: Array,
    first: Array,
    used: int,
    numbers: Array,
    start: int,
) -> int:
    for i in range(len(tags)):  # fetch the rows that these will most likely be compared with
        entry = table[slots[i] + uint64(1)]
        if entry:
            prefetch(words, uint64(first[(entry & _NUMBER) - uint64(1)] * form[ROW_STEP]))
    for i in range(len(tags)):
        row, slot, number = start + i, slots[i], uint64(used)
        if not stands_alone(words, form, row):
            while table[slot + uint64(1)]:
                other = (table[slot + uint64(1)] & _NUMBER) - uint64(1)
                if table[slot] == tags[i] and rows_tie(words, form, row, first[other]):
                    number = other
                    break
                slot = _after(slot, table)
            table[slot] = tags[i]
            table[slot + uint64(1)] = (table[slot + uint64(1)] | number + uint64(1)) + _ONE_MORE
        if number == uint64(used):
            first[used] = row
            used += 1
        numbers[i] = number
    return used


@kernel
def _rehash(old: Array, table: Array, form: Array) -> None:
    for source in range(0, len(old), 2):
        if old[source + 1]:
            slot = _home(old[source], uint64(form[SEED]), table)
            while table[slot + uint64(1)]:
                slot = _after(slot, table)
            table[slot], table[slot + uint64(1)] = old[source], old[source + 1]


@kernel
def _read_counts(table: Array, counts: Array) -> None:
    for slot in range(1, len(table), 2):
        if table[slot]:
            counts[(table[slot] & _NUMBER) - uint64(1)] = table[slot] >> uint64(32)


@kernel
def _add(totals: Array, ranks: Array, counts: Array) -> None:
    for i in range(len(ranks)):
        totals[uint64(ranks[i])] += counts[i]
