"""From torch and NumPy arrays to a matrix of words, and from its groups back to arrays."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...arrays import convert, dtype_name, numpy_dtype
from ...contract import Array, Options, Result, check_dim, check_dtype, check_size
from ..keys import Codec, codec_for
from ..padding import fill_words
from . import engine, runs
from . import frac as frac_kernels
from .matrix import BYTE, NONE, Groups, Matrix, Wants, matrix_of
from .ranks import by_appearance
from .rows import take


class _Kind(NamedTuple):
    name: str
    codec: Codec
    element: Any


# Any byte but 0 is True. Reading them all as NaNs that are equal merges them at no cost to other dtypes.
_BOOL = Codec(1, sign=0x80, floating=True, limit=0, odd_nan=0x80)
_WANTS = {
    unwanted: Wants(*(not no for no in unwanted)) for unwanted in itertools.product((False, True), repeat=3)
}


@functools.cache
def _kind(dtype: Any) -> _Kind:
    name = dtype_name(dtype)
    codec = _BOOL if name == "bool" else codec_for(name)
    return _Kind(name, codec, numpy_dtype(name))


def group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    _, return_inverse, return_counts, dim, return_index, equal_nan, maintain_order, size, fill_value = options
    kind, host = _kind(x.dtype), _host(x)
    if dim is not None:
        dim = check_dim(host.shape, dim)
    if size is not None:
        size, fill = check_size(size), fill_words(fill_value, kind.name)
    matrix = _matrix(host, kind, dim, not equal_nan)
    wants = _WANTS[not return_inverse, not return_counts, not (return_index or maintain_order)]
    if size is not None and not maintain_order:
        wants = wants._replace(most=size)
    if not matrix.rows:
        groups = Groups(np.empty(0, BYTE), NONE.copy(), NONE.copy(), NONE.copy())
    elif consecutive:
        groups = runs.group(matrix, wants)
    else:
        find = engine.group if kind.codec.parts == 1 else _group_complex
        groups = (
            by_appearance(matrix, find(matrix, wants, force), wants)
            if maintain_order
            else find(matrix, wants, force)
        )
    values, inverse, counts, first, left_out = groups
    total = None
    if size is not None:
        del groups  # so that each output is freed as soon as it has been copied
        total = np.array(len(values) // matrix.row_bytes + left_out, np.int64)
        values = _resize(values, size * matrix.row_bytes, fill.view(BYTE))
        counts = _resize(counts, size if return_counts else 0)
        first = _resize(first, size if return_index else 0)
    values = values.view(kind.element)
    if dim is not None:
        values = _slices(values, host.shape, dim)
    elif return_inverse and host.ndim != 1:
        inverse = inverse.reshape(host.shape)
    if isinstance(x, np.ndarray):
        values, wrap = values.astype(x.dtype, copy=False), np.asarray
    else:
        values, wrap = _tensor(values), sys.modules["torch"].from_numpy
    return Result(
        values,
        wrap(inverse) if return_inverse else None,
        wrap(counts) if return_counts else None,
        wrap(first) if return_index else None,
        None if total is None else wrap(total),
    )


def strategy(x: Array, options: Options) -> str:
    dim = None if options.dim is None else check_dim(x.shape, options.dim)
    matrix = _matrix(_host(x), _kind(x.dtype), dim, not options.equal_nan)
    first = options.return_index or options.maintain_order
    return engine.strategy(matrix, Wants(options.return_inverse, options.return_counts, first))


def frac(x: Array) -> Array:
    check_dtype("frac", dtype_name(x.dtype))
    host = _host(x)
    out = frac_kernels.frac(host.ravel())
    if host.ndim != 1:
        out = out.reshape(host.shape)
    return out.astype(x.dtype, copy=False) if isinstance(x, np.ndarray) else _tensor(out)


def _host(x: Array) -> Array:
    """A plain NumPy view of `x`; a copy only if its words are byte-swapped or misaligned."""
    if isinstance(x, np.ndarray):
        if type(x) is not np.ndarray and isinstance(x, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask: use uniqbench.numpy.unique")
        flags = x.flags
        if not (x.dtype.isnative and flags.aligned):
            return np.array(x, x.dtype.newbyteorder("="))
        return np.asarray(x) if flags.writeable else _as_if_writable(x)
    try:
        return x.numpy()
    except (TypeError, RuntimeError):  # it needs a gradient, is a lazy view, or NumPy lacks its dtype
        if not x.is_cpu or x.layout != sys.modules["torch"].strided:
            raise TypeError(f"expected a dense CPU or CUDA tensor, not {x.layout} on {x.device}") from None
        return convert(x, "numpy", "cpu")


def _as_if_writable(x: Array) -> Array:
    """Nothing writes to it, but Numba would compile every kernel once more for a read-only array."""
    interface = x.view(f"V{x.itemsize}").__array_interface__
    interface["data"] = (interface["data"][0], False)
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=x)).view(x.dtype)


def _tensor(x: Array) -> Array:
    return sys.modules["torch"].from_numpy(x) if x.dtype.isbuiltin == 1 else convert(x, "torch", "cpu")


def _matrix(host: Array, kind: _Kind, dim: int | None, split_nan: bool) -> Matrix:
    codec = kind.codec
    split_nan &= codec is not _BOOL
    if dim is None:
        return matrix_of(host.ravel().view(BYTE), codec.parts, codec, split_nan)
    columns = math.prod(host.shape[:dim] + host.shape[dim + 1 :])
    if dim:
        host = host.transpose(dim, *range(dim), *range(dim + 1, host.ndim))
    table = host.reshape(len(host), columns)
    transposed = codec.parts == 1 and table.flags.f_contiguous and not table.flags.c_contiguous
    raw = table.ravel("F" if transposed else "C").view(BYTE)
    return matrix_of(raw, columns * codec.parts, codec, split_nan, transposed)


def _slices(values: Array, shape: tuple[int, ...], dim: int) -> Array:
    """Rows back to slices. As in torch and NumPy, the result is contiguous only for dim 0."""
    values = values.reshape(-1, *shape[:dim], *shape[dim + 1 :])
    return values.transpose(*range(1, dim + 1), 0, *range(dim + 1, len(shape))) if dim else values


def _group_complex(matrix: Matrix, wants: Wants, force: str | None) -> Groups:
    """A complex number with one NaN part is a NaN, so the kernels get a copy where both parts are."""
    numbers = matrix.raw.view(f"c{2 * matrix.codec.width}")
    nans = np.isnan(numbers)
    if not nans.any():
        return engine.group(matrix, wants, force)
    raw = np.where(nans, complex(math.nan, math.nan), numbers).view(BYTE)
    groups = engine.group(matrix._replace(raw=raw), wants._replace(first=True), force)
    return groups._replace(values=take(matrix, groups.first))


def _resize(array: Array, length: int, fill: Array = (0,)) -> Array:
    out = np.empty(length, array.dtype)
    kept = min(length, len(array))
    out[:kept] = array[:kept]
    out[kept:].reshape(-1, len(fill))[:] = fill
    return out
