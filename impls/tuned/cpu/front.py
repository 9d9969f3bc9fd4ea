"""Calls the extension. What it declines is checked here, and converted to a plain NumPy array."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from ...arguments import check_offsets
from ...arrays import convert, dtype_name
from ...contract import (
    Array,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
    check_dim,
    check_dtype,
    check_size,
)
from ..keys import codec_for
from ..padding import fill_words

try:
    native: Any = importlib.import_module("._native", __package__)
except ModuleNotFoundError:
    raise RuntimeError(
        "tuned's C++ extension is not built for this Python: install uniqbench with pip, "
        "or run `make install` in its checkout"
    ) from None

_FORCED = {name or None: number for number, name in enumerate(native.STRATEGIES)}


def group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    outputs = native.group(x, options, consecutive, _FORCED.get(force, 0), ())
    if outputs is None:
        return _convert_and_group(x, options, consecutive, force)
    if type(outputs) is not tuple:
        return Result(outputs)
    asked = options.return_inverse, options.return_counts
    if consecutive:
        return Result(*_spread(outputs, True, *asked))
    order = outputs[-1] if options.return_order else None
    return Result(*_spread(outputs, True, *asked, options.return_index))._replace(order=order)


def count(x: Array, options: Options, force: str | None) -> Array:
    forced = _FORCED.get(force, 0)
    total = native.count(x, options, forced, ())
    if total is None:
        host = _host(x)
        total = _like(x, native.count(host, _plain(options, host), forced, ()))
    return total


def segments(x: Array, offsets: Array | None, options: Options) -> SegmentsResult:
    outputs = native.segments(x, offsets, options, ())
    if outputs is None:
        host, starts = _host(x), None
        if offsets is not None:
            starts = _host(offsets).copy()  # so that no other thread changes them once they are checked
            check_offsets(starts, len(host))
        values, *others = native.segments(host, starts, options, ())
        outputs = _like(x, values, x.dtype), *(_like(x, out) for out in others)
    asked = options.return_inverse, options.return_counts, options.return_index
    return SegmentsResult(*_spread(outputs, True, True, *asked))


def reduce(keys: Array, values: Array, options: ReduceOptions, force: str | None) -> ReduceResult:
    forced = _FORCED.get(force, 0)
    outputs = native.reduce(keys, values, options, forced, ())
    if outputs is None:
        plain = options._replace(reduce=str(options.reduce))
        uniques, *others = native.reduce(_host(keys), _host(values), plain, forced, ())
        outputs = _like(keys, uniques, keys.dtype), *(_like(keys, out) for out in others)
    return ReduceResult(*_spread(outputs, True, True, options.return_inverse, options.return_counts))


def strategy(x: Array, options: Options) -> str:
    host = _host(x)
    name: str = native.strategy(host, _plain(options, host))
    return name


def frac(x: Array) -> Array:
    out = native.frac(x, ())
    if out is None:
        check_dtype("frac", dtype_name(x.dtype))
        out = _like(x, native.frac(_host(x), ()), x.dtype)
    return out


def _convert_and_group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    host = _host(x)
    plain = _plain(options, host)
    found = group(host, plain, consecutive, force)
    values, inverse, counts, first, total = found[:5]
    if options.size is not None:
        size, fill = check_size(options.size), fill_words(options.fill_value, dtype_name(x.dtype))
        axis = plain.dim or 0
        total = np.array(values.shape[axis], np.int64)
        values = _resize(values, size, axis, fill.view(values.dtype))
        counts = None if counts is None else _resize(counts, size)
        first = None if first is None else _resize(first, size)
    *others, order = (
        None if a is None else _like(x, a) for a in (inverse, counts, first, total, found.order)
    )
    return Result(_like(x, values, x.dtype), *others, order)


def _spread(outputs: tuple[Array, ...], *present: bool) -> list[Array]:
    """The outputs in turn, with None in the place of each that is not present."""
    rest = iter(outputs)
    return [next(rest) if wanted else None for wanted in present]


def _plain(options: Options, host: Array) -> Options:
    return options._replace(
        dim=None if options.dim is None else check_dim(host.shape, options.dim), size=None
    )


def _host(x: Array) -> Array:
    """A plain NumPy view of `x`; a copy only if its words are byte-swapped or misaligned."""
    codec_for(dtype_name(x.dtype))
    if not isinstance(x, np.ndarray):
        torch = sys.modules["torch"]
        if not x.is_cpu or x.layout != torch.strided:
            raise TypeError(f"expected a dense CPU or CUDA tensor, not {x.layout} on {x.device}")
        if x.numel() and x.data_ptr() == x.storage_offset() * x.itemsize:
            raise TypeError("expected a tensor that has memory of its own, not a wrapper of another")
        # Through an alias, since torch never again resizes a storage that NumPy has viewed.
        alias = torch.from_dlpack(torch.to_dlpack(x.detach().resolve_conj().resolve_neg()))
        x = convert(alias, "numpy", "cpu")
    elif isinstance(x, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError("a masked array would lose its mask: use uniqbench.numpy.unique")
    if x.size and x.dtype.isnative and x.flags.aligned:
        return np.asarray(x)
    return np.array(x, x.dtype if x.dtype.isnative else x.dtype.newbyteorder("="))


def _like(x: Array, out: Array, dtype: Any = None) -> Array:
    """`out` in the library of `x`. A NumPy array also gets the byte order of `dtype`."""
    if not isinstance(x, np.ndarray):
        return native.make_resizable(convert(out, "torch", "cpu"))
    return out if dtype is None else out.astype(dtype, copy=False)


def _resize(array: Array, length: int, axis: int = 0, fill: Any = 0) -> Array:
    rows = np.moveaxis(array, axis, 0) if axis else array
    out = out_rows = np.empty((length, *rows.shape[1:]), array.dtype)
    if axis:  # the same layout, in an array that owns its memory
        view = np.moveaxis(out_rows, 0, axis)
        out = np.ndarray(view.shape, view.dtype, strides=view.strides)
        out_rows = np.moveaxis(out, axis, 0)
    out_rows[: len(rows)] = rows[:length]
    out_rows[len(rows) :] = fill
    return out
