"""Thrust's pipeline: sort with indices, mark, scan, scatter, compact. The same code on CuPy and NumPy."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..arguments import check_reduction
from ..capabilities import Backend, Implementation, Support
from ..contract import (
    CONSECUTIVE,
    COUNT,
    REAL_DTYPES,
    REDUCE,
    SEGMENTS,
    TORCH_OPTIONS,
    AnyOptions,
    Array,
    CountResult,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
)
from ..slices import KeyTable, on_cupy, on_numpy, run_lengths, segment_offsets
from .reductions import reduce_runs


def _pipeline(xp: Any, x: Array, o: Options, *, sort: bool) -> Result:
    table = KeyTable(xp, x, o.dim)
    order = table.sort_order() if sort else None
    result = _compact(table, order, table.run_heads(order), o)
    return result._replace(first=None, order=order if o.return_order else None)


def _segments(xp: Any, x: Array, o: Options, offsets: Array | None = None) -> SegmentsResult:
    """A second, stable sort brings each segment's elements back together."""
    bounds, table = segment_offsets(xp, x, offsets), KeyTable(xp, x, None, o.equal_nan)
    order = table.sort_order()
    segments = xp.searchsorted(bounds, order, side="right")
    order = order[xp.argsort(segments, kind="stable")]
    heads = xp.concatenate([table.run_heads(order), xp.ones(1, dtype=bool)])
    heads[bounds] = True
    value_offsets = xp.cumsum(heads, dtype=xp.int64)[bounds] - 1
    values, inverse, counts, first = _compact(table, order, heads[:-1], o)[:4]
    return SegmentsResult(values, value_offsets, inverse, counts, first if o.return_index else None)


def _reduce(xp: Any, keys: Array, o: ReduceOptions, values: Array) -> ReduceResult:
    table = KeyTable(xp, keys, check_reduction(keys, values, o).dim)
    order = table.sort_order()
    heads = table.run_heads(order)
    unique_keys, inverse, counts = _compact(table, order, heads, o)[:3]
    return ReduceResult(unique_keys, reduce_runs(xp, values, order, heads, o.reduce), inverse, counts)


def _count(xp: Any, x: Array, o: Options) -> CountResult:
    table = KeyTable(xp, x, o.dim, o.equal_nan)
    return CountResult(xp.asarray(table.run_heads(table.sort_order()).sum(dtype=xp.int64)))


def _compact(table: KeyTable, order: Array | None, heads: Array, o: AnyOptions) -> Result:
    xp = table.xp
    inverse = _inverse(xp, heads, order).reshape(table.layout.inverse_shape) if o.return_inverse else None
    starts = xp.flatnonzero(heads)
    counts = run_lengths(xp, starts, len(table)) if o.return_counts else None
    first = starts if order is None else order[starts]
    return Result(table.values_at(first), inverse, counts, first)


def _inverse(xp: Any, heads: Array, order: Array | None) -> Array:
    """An inclusive scan numbers the runs, and a scatter sends each number back to where its row was."""
    ranks = xp.cumsum(heads, dtype=xp.int64) - 1
    if order is None:
        return ranks
    inverse = xp.empty_like(ranks)
    inverse[order] = ranks
    return inverse


def _backend(library: str, bind: Any) -> Backend:
    return Backend(
        library,
        {
            "unique": Support(
                bind(partial(_pipeline, sort=True)), REAL_DTYPES, TORCH_OPTIONS | {"return_order"}
            ),
            "unique_consecutive": Support(
                bind(partial(_pipeline, sort=False)), REAL_DTYPES, CONSECUTIVE.options
            ),
            "unique_segments": Support(bind(_segments), REAL_DTYPES, SEGMENTS.options),
            "reduce_by_key": Support(bind(_reduce), REAL_DTYPES, REDUCE.options),
            "count_unique": Support(bind(_count), REAL_DTYPES, COUNT.options),
        },
    )


IMPLEMENTATION = Implementation(
    "thrust",
    "sort with indices, mark, scan, scatter and compact",
    "ours",
    {"cpu": _backend("numpy", on_numpy), "cuda": _backend("cupy", on_cupy)},
)
