"""`count_unique`: a bitmap, a count of runs, hash buckets, or a sort."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import CountResult, Options

from .common import as_rows, is_float, lone_nans, mix, run_heads, sort_keys, sort_order, tiles

SMALL = 256
PARALLEL = 50_000
TILE = 8192
BITMAP_BITS = 2**20
BUCKETS = 16
PREFIX = 8


def count_unique(x: np.ndarray, options: Options) -> CountResult:
    return CountResult(np.array(choose_path(as_rows(x, options.dim), options.equal_nan), int))


def choose_path(rows: np.ndarray, equal_nan: bool) -> int:
    if len(rows) <= SMALL:
        return sort_serially(rows, equal_nan)
    if rows.shape[1] > 1:
        return sort_by_prefix(rows, equal_nan) or sort_serially(rows, equal_nan)
    column = rows[:, 0]
    if len(rows) < PARALLEL:
        return fill_bitmap(column) or sort_serially(rows, equal_nan)
    return count_runs(column, equal_nan) or fill_bitmap(column) or count_in_buckets(column, equal_nan)


def sort_serially(rows: np.ndarray, equal_nan: bool) -> int:
    keys = sort_keys(rows)
    order = sort_order(keys)
    return int((run_heads(keys[order]) | lone_nans(rows, equal_nan)[order]).sum())


def sort_by_prefix(rows: np.ndarray, equal_nan: bool) -> int | None:
    """For rows that their first few columns tell apart."""
    keys = sort_keys(rows)
    order = sort_order(keys[:, :PREFIX])
    heads = run_heads(keys[order, :PREFIX])
    if (heads != run_heads(keys[order])).any():
        return None
    return int((heads | lone_nans(rows, equal_nan)[order]).sum(dtype=np.intp))


def fill_bitmap(column: np.ndarray) -> int | None:
    """For integers in a small range."""
    if is_float(column):
        return None
    keys = sort_keys(column).astype(np.uint64)
    places = keys - keys.min()
    if places.max() >= BITMAP_BITS:
        return None
    bitmap = np.zeros(BITMAP_BITS, bool)
    bitmap[places] = True
    return int(bitmap.sum(dtype=np.intp))


def count_runs(column: np.ndarray, equal_nan: bool) -> int | None:
    """For input that is sorted already. Each tile also reads the first key of the next."""
    keys = sort_keys(column)
    alone = lone_nans(column, equal_nan)
    total = 1
    for start, stop in tiles(len(keys), TILE):
        checked = keys[start : stop + 1]
        if (checked[1:] < checked[:-1]).any():
            return None
        counted = keys[start : stop + 1]
        total += int(((counted[1:] != counted[:-1]) | alone[start:][: len(counted[1:])]).sum(dtype=np.uint16))
    return total


def count_in_buckets(column: np.ndarray, equal_nan: bool) -> int:
    """Equal keys hash to the same bucket, and each bucket is counted alone."""
    alone = lone_nans(column, equal_nan)
    others = column[~alone]
    buckets = (mix(sort_keys(others)) >> 60).astype(np.uint8)
    keys = sort_keys(others).astype(np.uint64)
    total = int(alone.sum(dtype=np.intp))
    for bucket in range(BUCKETS):
        total += int(run_heads(np.sort(keys[buckets == bucket])).sum(dtype=np.intp))
    return total
