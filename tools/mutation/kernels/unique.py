"""`unique`, with the options of torch and NumPy."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import Options, Result

from .common import (
    Groups,
    as_rows,
    bits_of,
    entries_at,
    first_positions,
    group_keys,
    groups_of_runs,
    is_float,
    lone_nans,
    mix,
    output,
    parts,
    run_heads,
    sort_keys,
)

SMALL = 64
PARALLEL = 32_768
THREADS = 4
DENSE_RANGE = 2**16
PACKED_BITS = 64
SAMPLE = 1024
FEW_IN_SAMPLE = 512
TABLE_SLOTS = 2**13
MAX_PROBES = 12
EMPTY = np.uint64(2**64 - 1)


def unique(x: np.ndarray, options: Options) -> Result:
    groups = choose_path(as_rows(x, options.dim), options.equal_nan)
    return Result(
        entries_at(x, options.dim, groups.first),
        output(options.return_inverse, groups.inverse, x.shape if options.dim is None else -1),
        output(options.return_counts, groups.counts),
        output(options.return_index, groups.first),
    )


def choose_path(rows: np.ndarray, equal_nan: bool) -> Groups:
    if len(rows) <= SMALL:
        return sort_serially(rows, equal_nan)
    if rows.shape[1] > 1:
        return pack_rows(rows, equal_nan) or hash_rows(rows, equal_nan) or sort_serially(rows, equal_nan)
    column = rows[:, 0]
    if len(rows) < PARALLEL:
        return count_densely(column) or sort_serially(rows, equal_nan)
    return (
        find_runs(column, equal_nan)
        or count_densely(column)
        or fill_table(column, equal_nan)
        or sort_in_parts(column, equal_nan)
    )


def sort_serially(rows: np.ndarray, equal_nan: bool) -> Groups:
    return group_keys(sort_keys(rows), lone_nans(rows, equal_nan))


def find_runs(column: np.ndarray, equal_nan: bool) -> Groups | None:
    """For input that is sorted already. Each thread checks its part, and the border after it."""
    keys = sort_keys(column)
    for start, stop in parts(len(keys), THREADS):
        part = keys[start : stop + 1]
        if (part[1:] < part[:-1]).any():
            return None
    return groups_of_runs(np.arange(len(keys)), run_heads(keys) | lone_nans(column, equal_nan))


def count_densely(column: np.ndarray) -> Groups | None:
    """For integers in a small range: a histogram for each thread."""
    if is_float(column):
        return None
    wide = column.astype(np.int64)
    span = int(column.max()) - int(column.min())
    if span >= DENSE_RANGE:
        return None
    slots = (wide - wide[column.argmin()]).astype(np.uint16)
    counts = np.zeros(DENSE_RANGE, np.intp)
    for start, stop in parts(len(slots), THREADS):
        counts += np.bincount(slots[start:stop], minlength=DENSE_RANGE).astype(np.intp)
    used = counts > 0
    inverse = (np.cumsum(used) - 1)[slots]
    return Groups(inverse, first_positions(inverse, used.sum()), counts[used])


def fill_table(column: np.ndarray, equal_nan: bool) -> Groups | None:
    """For few distinct keys, as judged from a sample: a hash table with linear probing."""
    sample = bits_of(column)[:: len(column) // SAMPLE]
    if len(np.unique(sample)) > FEW_IN_SAMPLE:
        return None
    if lone_nans(column, equal_nan).any():
        return None
    keys = sort_keys(column).astype(np.uint64)
    if (keys == EMPTY).any():
        return None
    table = np.full(TABLE_SLOTS, EMPTY)
    slots = (mix(keys) >> 51).astype(int)
    pending = np.arange(len(keys))
    for _ in range(MAX_PROBES):
        claiming = pending[table[slots[pending]] == EMPTY]
        table[slots[claiming]] = keys[claiming]
        pending = pending[table[slots[pending]] != keys[pending]]
        slots[pending] = (slots[pending] + 1) % TABLE_SLOTS
    if len(pending):
        return None
    inverse = np.searchsorted(np.sort(table), table)[slots]
    counts = np.bincount(inverse, minlength=(table != EMPTY).sum()).astype(np.intp)
    return Groups(inverse, first_positions(inverse, len(counts)), counts)


def sort_in_parts(column: np.ndarray, equal_nan: bool) -> Groups:
    """Each thread groups its part. Then the parts' uniques are merged."""
    keys = sort_keys(column)
    inverses, firsts, part_counts = [], [], []
    for start, stop in parts(len(keys), THREADS):
        local = group_keys(keys[start:stop], lone_nans(column[start:stop], equal_nan))
        inverses.append(local.inverse.astype(np.intp).astype(int) + sum(map(len, firsts)))
        firsts.append(local.first + start)
        part_counts.append(local.counts)
    candidates = np.concatenate(firsts)
    merged = group_keys(keys[candidates], lone_nans(column[candidates], equal_nan))
    counts = np.bincount(merged.inverse, np.concatenate(part_counts)).astype(int).astype(np.intp)
    return Groups(merged.inverse[np.concatenate(inverses)], candidates[merged.first], counts)


def pack_rows(rows: np.ndarray, equal_nan: bool) -> Groups | None:
    """For rows whose columns' ranges fit in one word together."""
    keys = sort_keys(rows)
    keys -= keys.min(axis=0)
    widths = [int(span).bit_length() for span in keys.max(axis=0)]
    if sum(widths) > PACKED_BITS:
        return None
    packed = np.zeros(len(rows), np.uint64)
    for column, width in zip(keys.T, widths, strict=True):
        packed = packed << width | column.astype(packed.dtype)
    return group_keys(packed, lone_nans(rows, equal_nan))


def hash_rows(rows: np.ndarray, equal_nan: bool) -> Groups | None:
    """For wide rows: groups them by a 32-bit hash, and sorts one row of each group."""
    keys = sort_keys(rows)
    salts = mix(np.arange(keys.shape[1]))
    hashes = (mix(mix(keys) ^ salts).sum(axis=1) >> 32).astype(np.uint32)
    by_hash = group_keys(hashes, np.zeros(len(rows), bool))
    if (keys != keys[by_hash.first[by_hash.inverse]]).any():
        return None
    ranks = group_keys(keys[by_hash.first], np.zeros(len(by_hash.first), bool)).inverse.astype(np.intp)
    return group_keys(ranks[by_hash.inverse], lone_nans(rows, equal_nan))
