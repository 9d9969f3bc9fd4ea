"""`reduce_by_key`: groups the keys, and then reduces the values on one of five paths."""

from __future__ import annotations

import math

import numpy as np

from uniqbench.impls.arguments import check_reduction
from uniqbench.impls.arrays import dtype_of, numpy_dtype
from uniqbench.impls.contract import ReduceOptions, ReduceResult, reduced_dtype

from .common import (
    Groups,
    as_rows,
    combiner,
    entries_at,
    group_keys,
    groups_of_runs,
    identity,
    lone_nans,
    native,
    output,
    parts,
    run_heads,
    sort_keys,
    widen,
)

PARALLEL = 32_768
THREADS = 2
TILE = 2048
COLUMN_BLOCK = 128
FEW_GROUPS = 1024
HOT_SHARE = 0.5


def reduce_by_key(keys: np.ndarray, options: ReduceOptions, values: np.ndarray) -> ReduceResult:
    dim = check_reduction(keys, values, options).dim
    rows = as_rows(keys, dim)
    groups = group_serially(rows) if len(rows) < PARALLEL else find_runs(rows) or group_large(rows)
    matrix = native(values).reshape(len(values), math.prod(values.shape[1:]))
    totals = choose_path(matrix, groups, options.reduce)
    if options.reduce == "mean":
        totals = totals / groups.counts.astype(np.intp).astype(totals.dtype)[:, None]
    reduced = totals.astype(numpy_dtype(reduced_dtype(dtype_of(values), options.reduce)))
    return ReduceResult(
        entries_at(keys, dim, groups.first),
        reduced.reshape(len(reduced), *values.shape[1:]),
        output(options.return_inverse, groups.inverse),
        output(options.return_counts, groups.counts),
    )


def group_serially(rows: np.ndarray) -> Groups:
    return group_keys(sort_keys(rows), lone_nans(rows))


def find_runs(rows: np.ndarray) -> Groups | None:
    """For flat keys that are sorted already. Each thread checks its part, and the border after it."""
    if rows.shape[1] > 1:
        return None
    keys = sort_keys(rows[:, 0])
    for start, stop in parts(len(keys), THREADS):
        part = keys[start : stop + 1]
        if (part[1:] < part[:-1]).any():
            return None
    return groups_of_runs(np.arange(len(keys)), run_heads(keys) | lone_nans(rows))


def group_large(rows: np.ndarray) -> Groups:
    groups = group_keys(sort_keys(rows).astype(np.uint64), lone_nans(rows))
    return groups._replace(inverse=groups.inverse.astype(np.intp))


def choose_path(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    if len(values) < PARALLEL:
        return reduce_serially(values, groups, reduce)
    if values.shape[1] > COLUMN_BLOCK:
        return reduce_wide_rows(values, groups, reduce)
    if groups.counts.max() > HOT_SHARE * len(values):
        return reduce_hot_key(values, groups, reduce)
    if len(groups.counts) <= FEW_GROUPS:
        return reduce_in_parts(values, groups, reduce)
    return reduce_in_tiles(values, groups, reduce)


def reduce_serially(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    terms = widen(
        values, reduce, half=np.float32, single=np.float32, double=np.float64, short=np.int64, long=np.int64
    )
    totals = np.full((len(groups.counts), terms.shape[1]), identity(terms, reduce), terms.dtype)
    combiner(reduce).at(totals, groups.inverse, terms)
    return totals


def reduce_wide_rows(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    """Takes whole blocks of columns, and then the columns that are left."""
    terms = widen(
        values, reduce, half=np.float32, single=np.float32, double=np.float64, short=np.int64, long=np.int64
    )
    terms = terms[np.argsort(groups.inverse)]
    starts = np.cumsum(groups.counts) - groups.counts
    whole = terms.shape[1] - terms.shape[1] % COLUMN_BLOCK
    combine = combiner(reduce)
    totals = np.zeros((len(starts), terms.shape[1]), terms.dtype)
    totals[:, :whole] = combine.reduceat(terms[:, :whole], starts, dtype=terms.dtype)
    totals[:, whole:] += combine.reduceat(terms[:, whole:], starts, dtype=terms.dtype)
    return totals


def reduce_hot_key(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    """A key that holds most of the rows is reduced in registers, apart from the others."""
    hot = groups.counts.argmax()
    is_hot = groups.inverse == hot
    totals = reduce_serially(values[~is_hot], groups._replace(inverse=groups.inverse[~is_hot]), reduce)
    terms = widen(
        values[is_hot],
        reduce,
        half=np.float32,
        single=np.float32,
        double=np.float64,
        short=np.int64,
        long=np.int64,
    )
    totals[hot] = combiner(reduce).reduce(terms, dtype=terms.dtype, initial=identity(terms, reduce))
    return totals


def reduce_in_parts(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    """For few groups. Each thread fills a table of its own, and the tables are then combined."""
    terms = widen(
        values, reduce, half=np.float32, single=np.float32, double=np.float64, short=np.int64, long=np.int64
    )
    slots = groups.inverse.astype(np.uint16)
    tables = np.full((THREADS, len(groups.counts), terms.shape[1]), identity(terms, reduce), terms.dtype)
    for table, (start, stop) in zip(tables, parts(len(terms), THREADS), strict=True):
        combiner(reduce).at(table, slots[start:stop], terms[start:stop])
    return combiner(reduce).reduce(tables, dtype=terms.dtype)


def reduce_in_tiles(values: np.ndarray, groups: Groups, reduce: str) -> np.ndarray:
    """As on a GPU: sorted rows are reduced within tiles. A group that crosses a border leaves a carry."""
    terms = widen(
        values, reduce, half=np.float32, single=np.float32, double=np.float64, short=np.int64, long=np.int64
    )
    order = np.argsort(groups.inverse)
    labels = groups.inverse[order]
    heads = run_heads(labels)
    pieces = np.flatnonzero(heads | (np.arange(len(heads)) % TILE == 0))
    partial = combiner(reduce).reduceat(terms[order], pieces, dtype=terms.dtype)
    is_carry = ~heads[pieces]
    totals = partial[~is_carry]
    combiner(reduce).at(totals, labels[pieces[is_carry]], partial[is_carry])
    return totals
