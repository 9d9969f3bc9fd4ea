"""From a Dask array to lazy results. Whatever can be checked without the data is checked here."""

from __future__ import annotations

from typing import Any

import dask.array as da

from ...arrays import dtype_of
from ...contract import Array, Options, Result, check_dim, check_dtype, check_size
from ..cpu import front as cpu
from ..keys import codec_for
from . import blocks
from .consecutive import unique_consecutive
from .slicing import check_block_type, checked
from .unique import unique


def group(x: da.Array, options: Options, consecutive: bool, force: str | None) -> Result:
    _check(x)
    if options.size is not None:
        options = options._replace(size=check_size(options.size))
    if options.dim is None:
        arranged, chunks = blocks.in_flat_order(x) if consecutive else x, x.chunks
    else:
        options = options._replace(dim=(dim := check_dim(x.shape, options.dim)))
        arranged, chunks = blocks.with_whole_slices(x, dim), (x.chunks[dim],)
    result = unique_consecutive(arranged, options) if consecutive else unique(arranged, options, force)
    if result.inverse is None or arranged is x:
        return result
    return result._replace(inverse=blocks.rechunk(result.inverse, chunks))


def frac(x: da.Array) -> da.Array:
    _check(x)
    check_dtype("frac", dtype_of(x))
    return x.map_blocks(_frac, x.dtype, meta=x._meta)


def _frac(block: Array, dtype: Any) -> Array:
    return cpu.frac(checked(block, dtype).astype(dtype, copy=False))


def strategy(x: da.Array, options: Options) -> str:
    raise TypeError("tuned picks a strategy for each block of a Dask array: ask about one computed block")


def _check(x: da.Array) -> None:
    check_block_type(x._meta)
    codec_for(dtype_of(x))
