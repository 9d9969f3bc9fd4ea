"""From a Dask array to lazy results. Whatever can be checked without the data is checked here."""

from __future__ import annotations

from typing import Any

import dask.array as da

from ... import tuned
from ...arrays import convert
from ...contract import (
    AnyOptions,
    AnyResult,
    Array,
    CountResult,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
)
from . import blocks
from .consecutive import unique_consecutive
from .slicing import check_block_type, checked
from .unique import count_unique, reduce_by_key, unique


def run(op: str, x: Array, options: AnyOptions, other: Array | None, force: str | None) -> AnyResult:
    """`options` have passed `check_arguments`. Of two inputs, one may be an array in memory."""
    x = da.asarray(convert(x, "numpy", "cpu"))
    check_block_type(x._meta)
    if op in ("unique", "unique_consecutive"):
        return _group(x, options, op == "unique_consecutive", force)
    if op == "count_unique":
        arranged = x if options.dim is None else blocks.with_whole_slices(x, options.dim)
        return CountResult(count_unique(arranged, options, force))
    if op == "reduce_by_key":
        return _reduce(x, da.asarray(convert(other, "numpy", "cpu")), options, force)
    if op == "frac":
        return Result(x.map_blocks(_frac_of_block, x.dtype, meta=x._meta))
    raise NotImplementedError(f"{op} does not take a Dask array: call it on each block")


def strategy(x: da.Array, options: Options) -> str:
    raise TypeError("tuned picks a strategy for each block of a Dask array: ask about one computed block")


def _group(x: da.Array, options: Options, consecutive: bool, force: str | None) -> Result:
    if options.return_order:
        raise NotImplementedError("return_order does not take a Dask array: it would move every position")
    if options.dim is None:
        arranged, chunks = blocks.in_flat_order(x) if consecutive else x, x.chunks
    else:
        arranged, chunks = blocks.with_whole_slices(x, options.dim), (x.chunks[options.dim],)
    result = unique_consecutive(arranged, options) if consecutive else unique(arranged, options, force)
    if result.inverse is None or arranged is x:
        return result
    return result._replace(inverse=blocks.rechunk(result.inverse, chunks))


def _reduce(keys: da.Array, values: da.Array, options: ReduceOptions, force: str | None) -> ReduceResult:
    check_block_type(values._meta)
    arranged, values = blocks.aligned(keys, options.dim or 0, values)
    result = reduce_by_key(arranged, values, options, force)
    if result.inverse is None or arranged is keys:
        return result
    return result._replace(inverse=blocks.rechunk(result.inverse, (keys.chunks[options.dim or 0],)))


def _frac_of_block(block: Array, dtype: Any) -> Array:
    return tuned.run("frac", checked(block, dtype).astype(dtype, copy=False), Options()).values
