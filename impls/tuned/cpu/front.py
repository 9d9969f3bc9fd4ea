"""Converts what the extension cannot read to plain NumPy arrays, and pads results to a fixed size."""

from __future__ import annotations

import itertools
import sys
from typing import Any

import numpy as np

from ...arrays import convert, dtype_of, with_byte_order_of
from ...contract import AnyOptions, AnyResult, Array, Options, Result
from ..native_calls import FORCED, raise_bad_offsets, result_of
from ..padding import fill_words
from .extension import native
from .like_numpy import try_unique


def direct_function(op: str, array_type: type) -> Any:
    return getattr(native, op)


def run(op: str, x: Array, options: AnyOptions, other: Array | None, force: str | None) -> AnyResult:
    """`options` have passed `check_arguments`."""
    host, other_host = _to_plain_numpy(x), None if other is None else _to_plain_numpy(other)
    size = getattr(options, "size", None)
    unpadded = options if size is None else options._replace(size=None)
    answer = getattr(native, op)(host, other_host, unpadded, FORCED[force], ())
    if answer is None:
        raise_bad_offsets(other_host, len(host))
    result = result_of(op, answer, unpadded)
    if size is not None:
        result = _padded(result, size, options.dim or 0, fill_words(options.fill_value, dtype_of(x)))
    if not isinstance(x, np.ndarray):
        return result._make([None if output is None else _to_tensor(output) for output in result])
    return with_byte_order_of(x, result)


def unique_non_numeric(x: Array, options: Options) -> Result:
    """For timing `uniqbench.numpy` on strings and dates, with NumPy's options."""
    flags = (options.return_index, options.return_inverse, options.return_counts)
    answer = try_unique(x, *flags, options.dim, equal_nan=options.equal_nan)
    if isinstance(answer, str):
        raise NotImplementedError(f"left to NumPy: {answer}")
    if not isinstance(answer, tuple):
        return Result(answer)
    fields = ["values", *itertools.compress(["first", "inverse", "counts"], flags)]
    return Result(**dict(zip(fields, answer, strict=True)))


def strategy(x: Array, options: Options) -> str:
    name: str = native.strategy(_to_plain_numpy(x), options._replace(size=None))
    return name


def _to_plain_numpy(x: Array) -> Array:
    """A plain NumPy view of `x`; a copy only if its words are byte-swapped or misaligned."""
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


def _to_tensor(output: Array) -> Array:
    return native.make_resizable(convert(output, "torch", "cpu"))


def _padded(result: Result, size: int, axis: int, fill: Array) -> Result:
    """`result` with `size` uniques, and their true number. `fill` is the words of one value."""
    values, counts, first = result.values, result.counts, result.first
    return result._replace(
        values=_resize(values, size, axis, fill.view(values.dtype)),
        counts=None if counts is None else _resize(counts, size),
        first=None if first is None else _resize(first, size),
        total=np.array(values.shape[axis], np.int64),
    )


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
