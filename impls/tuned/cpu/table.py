"""A hash table that numbers rows by first appearance.

`slots` is probed linearly, and holds numbers or -1. A number indexes `first` and the `records`: pairs of a
tag (the packed key if exact, else the row's hash) and a count. A spare record in front makes -1 safe to
follow. Each block of rows is first looked up in its home slots alone, in short loops without branches,
which keep many loads in flight. Only the rows that miss go on to probe.
"""

from __future__ import annotations

import numpy as np
from numba import int32, int64, uint64

from ...contract import Array
from .jit import BLOCK, inline, kernel
from .machine import Pointer, at, bit_length, mix, stack, touch
from .packing import pack
from .rows import copy_rows, hash_row, identical, stands_alone
from .words import View, view_of

_CACHED_SLOTS = 1 << 16  # a table up to this size stays in the L2 cache, and is kept sparse
_SLOT = np.dtype(np.int32)


def empty_slots(room: int) -> Array:
    slots = np.empty(1 << max(2 * room, min(6 * room, _CACHED_SLOTS - 1)).bit_length(), _SLOT)
    slots.fill(-1)
    return slots


@inline
def _home(m: View, tag: int, slots: int) -> int:
    return int64(mix(tag ^ m.seed) >> uint64(65 - bit_length(slots)))


@inline
def _guess(m: View, slots: Array, tags: Pointer, length: int, numbers: Pointer) -> None:
    table = at(slots, 0)
    if len(slots) <= _CACHED_SLOTS:
        for i in range(length):
            numbers[i] = int64(table[_home(m, tags[i], len(slots))])
        return
    for i in range(length):
        numbers[i] = _home(m, tags[i], len(slots))
    for i in range(length):
        numbers[i] = int64(table[numbers[i]])


@kernel
def insert_keys(
    raw: Array,
    form: Array,
    layout: Array,
    slots: Array,
    records: Array,
    first: Array,
    used: int,
    count: bool,
    inverse: Array,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """Number the rows until `first` is nearly full. Returns the next row, and how many numbers are used."""
    m, table, known = view_of(raw, form), at(slots, 0), at(records, 2)
    tags, misses, unwanted = stack(BLOCK, int64), stack(BLOCK, int64), stack(BLOCK, int64)
    while start < stop and used + min(BLOCK, stop - start) <= len(first):
        length, missed = min(BLOCK, stop - start), 0
        numbers = at(inverse, start) if len(inverse) else unwanted
        pack(m, layout, start, length, tags)
        _guess(m, slots, tags, length, numbers)
        for i in range(length):
            misses[i] = (known[2 * numbers[i]] ^ tags[i]) | numbers[i] >> 63
        for i in range(length):
            hit, misses[missed] = not misses[i], i
            missed += not hit
        for miss in range(missed):
            i = misses[miss]
            slot = _home(m, tags[i], len(slots))
            while table[slot] >= 0 and known[2 * table[slot]] != tags[i]:
                slot = slot + 1 & len(slots) - 1
            if table[slot] < 0:
                table[slot], known[2 * used], known[2 * used + 1] = int32(used), tags[i], 0
                first[used] = start + i
                used += 1
            numbers[i] = int64(table[slot])
        for i in range(length if count else 0):
            known[2 * numbers[i] + 1] += 1
        start += length
    return start, used


@kernel
def insert_rows(
    raw: Array,
    form: Array,
    copies: Array,
    copies_form: Array,
    slots: Array,
    records: Array,
    first: Array,
    used: int,
    count: bool,
    inverse: Array,
    start: int,
    stop: int,
) -> tuple[int, int]:
    """The same for rows that have no exact key. They are compared with compact `copies` of the uniques."""
    m, uniques, table, known = view_of(raw, form), view_of(copies, copies_form), at(slots, 0), at(records, 2)
    tags, unwanted, row_bytes = stack(BLOCK, int64), stack(BLOCK, int64), m.columns * m.width
    while start < stop and used + min(BLOCK, stop - start) <= len(first):
        length, numbers = min(BLOCK, stop - start), at(inverse, start) if len(inverse) else unwanted
        for i in range(length):
            tags[i] = int64(hash_row(m, start + i))
        _guess(m, slots, tags, length, numbers)
        for i in range(length):
            touch(copies, max(numbers[i], 0) * row_bytes)
        for i in range(length):
            numbers[i] |= identical(m, start + i, uniques, max(numbers[i], 0)) - 1
        for i in range(length):
            if numbers[i] >= 0:
                continue
            row, slot = start + i, _home(m, tags[i], len(slots))
            while table[slot] >= 0:
                if known[2 * table[slot]] == tags[i] and identical(m, row, uniques, int64(table[slot])):
                    break
                slot = slot + 1 & len(slots) - 1
            numbers[i] = int64(table[slot])
            if numbers[i] < 0:
                numbers[i], known[2 * used], known[2 * used + 1], first[used] = used, tags[i], 0, row
                copy_rows(m, at(first, used), int64(1), at(copies, used * row_bytes))
                table[slot] = int32(-1 if stands_alone(m, row) else used)
                used += 1
        for i in range(length if count else 0):
            known[2 * numbers[i] + 1] += 1
        start += length
    return start, used


@kernel
def refill(raw: Array, form: Array, slots: Array, records: Array, first: Array, used: int) -> None:
    m, table, known = view_of(raw, form), at(slots, 0), at(records, 2)
    for number in range(used):
        if not stands_alone(m, first[number]):
            slot = _home(m, known[2 * number], len(slots))
            while table[slot] >= 0:
                slot = slot + 1 & len(slots) - 1
            table[slot] = int32(number)


@kernel
def add_counts(totals: Array, ranks: Array, records: Array, used: int) -> None:
    for number in range(used):
        at(totals, ranks[number])[0] += at(records, 2)[2 * number + 1]
