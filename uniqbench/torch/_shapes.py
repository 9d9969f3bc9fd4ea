"""The outputs of the custom operators on tensors that hold no data, and the checks that need none.

Each is made by a function called as `(op, x, options, other)`.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import torch

from ..impls.arguments import check_reduction, check_segments
from ..impls.arrays import dtype_of
from ..impls.contract import Array, Options, ReduceOptions, check_dim, check_dtype, check_size, reduced_dtype
from ..impls.torch_private import assume
from ._gradients import warn_if_tracked


def is_certain(condition: Any) -> bool:
    """Whether a condition on sizes holds whatever the symbols among them stand for."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    return bool(statically_known_true(condition))


def traced_dim(x: Array, dim: int) -> int:
    """`check_dim` for symbolic shapes. A size that only may be zero is left to the real call."""
    if isinstance(dim, int) and not isinstance(dim, bool):
        dim = operator.index(dim)  # Dynamo may have made it a symbol
    empty = any([is_certain(length == 0) for length in x.shape])  # noqa: C419  # for Dynamo
    return check_dim(x.shape if empty else (1,) * x.ndim, dim)


def traced_size(size: Any) -> Any:
    """`check_size`, but a symbolic size stays symbolic."""
    if isinstance(size, (int, torch.SymInt)) and not isinstance(size, bool) and not is_certain(size < 0):
        return size
    return check_size(size)


def group(op: str, x: Array, options: Options) -> list[Array]:
    _check_input(op, x)
    warn_if_tracked(op, x, stacklevel=1)  # here, since a warning from traced code would break the graph
    dim = None if options.dim is None else traced_dim(x, options.dim)
    entries = x.numel() if dim is None else x.shape[dim]
    if options.size is None:
        length = _unknown_length(op, x, entries)
    else:
        length = traced_size(options.size)
        _check_fill(options.fill_value, x)
    indices = _indices(
        x,
        (options.return_inverse, x.shape if dim is None else (entries,)),
        (options.return_counts, (length,)),
        (options.return_index, (length,)),
        (options.return_order, (entries,)),
        (options.size is not None, ()),
    )
    return [new_values(x, dim, length), *indices]


def segments(op: str, x: Array, options: Options, offsets: Array | None = None) -> list[Array]:
    _check_input(op, x)
    check_segments(x, offsets)
    warn_if_tracked(op, x, stacklevel=1)
    bounds = math.prod(x.shape[:-1]) + 1 if offsets is None else offsets.shape[0]
    length = (_unknown_length(op, x, x.numel()),)
    return [x.new_empty(length), *_indices(x, (True, (bounds,)), *_per_row(x, options, length))]


def padded_rows(op: str, x: Array, options: Options) -> list[Array]:
    _check_input(op, x)
    _check_fill(options.fill_value, x)
    shape = (*x.shape[:-1], traced_size(options.size))
    return [x.new_empty(shape), *_indices(x, *_per_row(x, options, shape), (True, x.shape[:-1]))]


def reduce(op: str, keys: Array, options: ReduceOptions, values: Array) -> list[Array]:
    _check_input(op, keys)
    dim = None if options.dim is None else traced_dim(keys, options.dim)
    if keys.ndim and values.ndim and not is_certain(keys.shape[dim or 0] != values.shape[0]):
        assume(keys.shape[dim or 0] == values.shape[0])
    check_reduction(keys, values, options)
    warn_if_tracked(op, keys, stacklevel=1)
    length = _unknown_length(op, keys, keys.shape[dim or 0])
    dtype = getattr(torch, reduced_dtype(dtype_of(values), options.reduce))
    indices = _indices(keys, (options.return_inverse, values.shape[:1]), (options.return_counts, (length,)))
    return [
        new_values(keys, dim, length),
        values.new_empty((length, *values.shape[1:]), dtype=dtype),
        *indices,
    ]


def count(op: str, x: Array, options: Options) -> Array:
    _check_input(op, x)
    if options.dim is not None:
        traced_dim(x, options.dim)
    return x.new_empty((), dtype=torch.int64)


def frac(op: str, x: Array, options: Options) -> Array:
    _check_input(op, x)
    return x.new_empty(x.shape)


def _per_row(x: Array, options: Options, shape: Any) -> list[tuple[bool, Any]]:
    return [(options.return_inverse, x.shape), (options.return_counts, shape), (options.return_index, shape)]


def _indices(x: Array, *outputs: tuple[bool, Any]) -> list[Array]:
    """A tensor for each pair of a flag and a shape, if the flag is set."""
    return [x.new_empty(shape, dtype=torch.int64) for wanted, shape in outputs if wanted]


def new_values(x: Array, dim: int | None, length: Any) -> Array:
    """Laid out as `tuned` does it: one slice after another, so no stride depends on `length`."""
    if dim is None:
        return x.new_empty((length,))
    dim %= x.ndim
    before, after = x.shape[:dim], x.shape[dim + 1 :]
    others = (*before, *after)
    steps = [math.prod(others[axis + 1 :]) for axis in range(len(others))]
    return x.new_empty_strided((*before, length, *after), (*steps[:dim], math.prod(others), *steps[dim:]))


def _unknown_length(op: str, x: Array, rows: Any) -> Any:
    known = isinstance(rows, int)
    if known and rows <= 1:
        return rows
    if type(x) is torch.Tensor:
        advice = ": pass size=" if op == "unique" else ""
        raise TypeError(f"the length of {op}'s result depends on the data, and there is none on meta{advice}")
    return torch.library.get_ctx().new_dynamic_size(min=int(known), max=rows if known else None)


def _check_input(op: str, x: Array) -> None:
    if x.layout != torch.strided or x.device.type not in ("cpu", "cuda", "meta"):
        raise TypeError(f"expected a dense CPU or CUDA tensor, not {x.layout} on {x.device}")
    check_dtype(op, dtype_of(x))


def _check_fill(value: Any, x: Array) -> None:
    from ..impls.tuned.padding import fill_words

    if isinstance(value, (int, float, complex)):  # a symbol is left to the real call
        fill_words(value, dtype_of(x))
