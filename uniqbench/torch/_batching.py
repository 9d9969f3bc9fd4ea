"""The custom operators under `torch.vmap`.

A rule is called as `rule(op, call, dims, x, options, other)`. `call` runs the same custom operator on new
inputs with the same options, and `dims` has each input's batch dim. It returns the outputs and their
batch dims.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import torch

from ..impls import tuned
from ..impls.arrays import dtype_of
from ..impls.contract import Array, Options, ReduceOptions
from ._gradients import warn_if_tracked

_OPS = torch.ops.uniqbench
OperatorCall = Callable[..., Any]
Dims = Sequence[Any]


def refuse(op: str, *_: Any) -> NoReturn:
    advice = {"unique": ": pass size=", "reduce_by_key": ": batch only the values"}.get(op, "")
    raise RuntimeError(f"vmap cannot stack the results of {op}, whose length depends on the data{advice}")


def with_leading_batch(
    op: str, call: OperatorCall, dims: Dims, x: Array, options: Options
) -> tuple[Any, int]:
    """For an operator that keeps the leading dims of its input apart."""
    return call(x.movedim(dims[0], 0)), 0


def padded(op: str, call: OperatorCall, dims: Dims, x: Array, options: Options) -> tuple[list[Array], int]:
    """One call for all samples, if `unique_segments` has the options; otherwise a call for each."""
    x = x.movedim(dims[0], 0)
    warn_if_tracked(op, x, stacklevel=1)  # vmap's wrapper hid it from the public function
    if options.dim is not None or options.maintain_order or options.return_order:
        return _one_by_one(call, x), 0
    flags = (options.return_inverse, options.return_counts, options.return_index, options.equal_nan)
    outputs = _OPS.unique_rows_padded.default(_rows(x), options.size, options.fill_value, *flags)
    if options.return_inverse:
        outputs[1] = outputs[1].reshape(x.shape)
    return outputs, 0


def count(op: str, call: OperatorCall, dims: Dims, x: Array, options: Options) -> tuple[Array, int]:
    x = x.movedim(dims[0], 0)
    if options.dim is not None:
        return _one_by_one(lambda sample: [call(sample)], x)[0], 0
    return _OPS.unique_rows_padded.default(_rows(x), size=0, equal_nan=options.equal_nan)[-1], 0


def reduce(
    op: str, call: OperatorCall, dims: Dims, keys: Array, options: ReduceOptions, values: Array
) -> tuple[Any, list[Any]]:
    """The samples share their keys, so the batch is one more dim of each row."""
    if dims[0] is not None:
        refuse(op)
    outputs = call(keys, values.movedim(dims[1], -1))
    return outputs, [values.ndim - 1 if position == 1 else None for position in range(len(outputs))]


def _one_by_one(call: Callable[[Array], list[Array]], x: Array) -> list[Array]:
    """An empty batch takes its shapes from a sample of zeros."""
    samples = [call(sample) for sample in x] or [call(x.new_zeros(x.shape[1:]))]
    return [torch.stack(outputs)[: len(x)] for outputs in zip(*samples, strict=True)]


def _rows(x: Array) -> Array:
    return x.reshape(x.shape[0], math.prod(x.shape[1:]))


def pad_rows(x: Array, options: Options) -> list[Array]:
    """`unique(size=…)` of each row along the last dim, from one call of `unique_segments`."""
    from ..impls.tuned.padding import fill_words

    size, rows, width = options.size or 0, x.shape[:-1], x.shape[-1]
    found = tuned.run("unique_segments", x, options._replace(size=None, fill_value=0))
    starts, totals = found.value_offsets[:-1].view(*rows, 1), found.value_offsets.diff().view(rows)
    ranks = torch.arange(size, device=x.device)
    sources = torch.where(ranks < totals[..., None], starts + ranks + 1, 0)

    def spread(flat: Array, fill: Array) -> Array:
        return torch.cat([fill, flat])[sources]

    # torch cannot index every dtype, so the values move as integers of their width.
    carrier = x.dtype if x.is_complex() else getattr(torch, f"int{8 * x.itemsize}")
    fill = bytearray(fill_words(options.fill_value, dtype_of(x)).tobytes())
    values = spread(found.values.view(carrier), torch.frombuffer(fill, dtype=carrier).to(x.device))
    outputs, zero = [values.view(x.dtype)], ranks.new_zeros(1)
    if found.inverse is not None:
        outputs.append(found.inverse - starts)
    if found.counts is not None:
        outputs.append(spread(found.counts, zero))
    if found.first is not None:
        outputs.append(spread(found.first % max(width, 1), zero))
    return [*outputs, totals]
