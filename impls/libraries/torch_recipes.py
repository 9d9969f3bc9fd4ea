"""The operators that PyTorch lacks, each as the fastest recipe that a user would write with its functions."""

from __future__ import annotations

import math

from ..arguments import check_offsets, check_reduction, check_segments
from ..arrays import dtype_of, to_numpy
from ..capabilities import Support
from ..contract import (
    COUNT,
    FLOATS,
    REAL_DTYPES,
    REDUCE,
    AnyResult,
    Array,
    CountResult,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
    reduced_dtype,
)

_DTYPES = tuple(dtype for dtype in REAL_DTYPES if dtype not in ("uint16", "uint32", "uint64"))
"""torch has few operators for the others."""
_SORTED_ROWS = {"cpu": range(33), "cuda": range(33, 4097)}
"""The widths at which sorting each row beats one `unique` of integers with their row's number added."""


def unique_with_order(x: Array, o: Options) -> AnyResult:
    import torch

    if o.dim is not None or dtype_of(x) not in _DTYPES:
        values, inverse, counts = torch.unique(x, o.sorted, True, True, o.dim)
        order = inverse.flatten().argsort(stable=True)
    else:
        in_order, order = x.detach().flatten().sort(stable=True)
        values, inverse, counts = _runs(in_order, order, _differs(in_order), o)
        inverse = inverse.view(x.shape) if o.return_inverse else None
    return Result(
        values, inverse if o.return_inverse else None, counts if o.return_counts else None, order=order
    )


def _differs(x: Array) -> Array:
    """Which elements differ from the one before them in their row."""
    heads = x.new_ones(x.shape, dtype=bool)
    heads[..., 1:] = x[..., 1:] != x[..., :-1]
    return heads


def _runs(in_order: Array, order: Array, heads: Array, o: Options) -> tuple[Array, Array, Array]:
    """Values, inverse and counts, from rows that are sorted."""
    starts = heads.flatten().nonzero()[:, 0]
    inverse = counts = None
    if o.return_inverse:
        ranks = heads.flatten().cumsum(0).sub_(1).view(heads.shape)
        inverse = ranks.new_empty(ranks.shape).scatter_(-1, order, ranks)
    if o.return_counts:
        counts = starts.diff(append=starts.new_full((1,), heads.numel()))
    return in_order.flatten()[starts], inverse, counts


def _segments(x: Array, o: Options, offsets: Array | None = None) -> SegmentsResult:
    import torch

    check_segments(x := x.detach(), offsets)
    if offsets is None:
        rows = x.reshape(count := math.prod(x.shape[:-1]), x.shape[-1])
        numbers = torch.arange(count, device=x.device)[:, None]
        result = None if x.shape[-1] in _SORTED_ROWS[x.device.type] else _shifted(rows, numbers, count, o)
        result = result or _sort_and_mask(rows, o)
        return result if result.inverse is None else result._replace(inverse=result.inverse.view(x.shape))
    check_offsets(to_numpy(offsets), len(x))
    count, bounds = len(offsets) - 1, offsets.long()
    numbers = torch.repeat_interleave(bounds.diff(), output_size=len(x))
    if result := _shifted(x, numbers, count, o):
        return result
    by_value = x.argsort()
    order = by_value[numbers[by_value].argsort(stable=True)]
    heads = _differs(in_order := x[order]) | _differs(numbers)
    values, inverse, counts = _runs(in_order, order, heads, o)
    return SegmentsResult(values, torch.cat([bounds[:1], heads.cumsum(0)])[bounds], inverse, counts)


def _sort_and_mask(rows: Array, o: Options) -> SegmentsResult:
    import torch

    in_order, order = rows.sort()
    values, inverse, counts = _runs(in_order, order, heads := _differs(in_order), o)
    return SegmentsResult(values, torch.nn.functional.pad(heads.sum(1).cumsum(0), (1, 0)), inverse, counts)


def _shifted(x: Array, numbers: Array, count: int, o: Options) -> SegmentsResult | None:
    """Gives each segment a range of integers of its own, and calls `unique` once. None if they do not fit."""
    import torch

    if x.is_floating_point() or x.dtype == torch.bool or not x.numel():
        return None
    low, high = torch.stack(x.aminmax()).tolist()
    span = high - low + 1
    if (end := span * count) >= 2**63:
        return None
    dtype = torch.int32 if end < 2**31 and x.itemsize <= 4 else torch.int64
    keys = (x.to(dtype) - low).add_(numbers.to(dtype), alpha=span)
    found = torch.unique(keys, True, o.return_inverse, o.return_counts)
    keys, *rest = found if isinstance(found, tuple) else (found,)
    value_offsets = torch.searchsorted(keys, torch.arange(count + 1, dtype=dtype, device=x.device) * span)
    inverse, counts = rest[0] if o.return_inverse else None, rest[-1] if o.return_counts else None
    return SegmentsResult((keys % span + low).to(x.dtype), value_offsets, inverse, counts)


def _reduce(keys: Array, o: ReduceOptions, values: Array) -> ReduceResult:
    import torch

    o = check_reduction(keys, values, o)
    _refuse_nan_slices(keys, o.dim)
    if (name := dtype_of(values)) not in _DTYPES:
        raise NotImplementedError(f"torch cannot reduce {name}")
    unique_keys, inverse, *counts = torch.unique(
        keys, True, True, o.return_counts or o.reduce == "mean", o.dim
    )
    shape = (unique_keys.shape[o.dim or 0], *values.shape[1:])
    column, dtype = (-1, *[1] * len(shape[1:])), getattr(torch, reduced_dtype(name, o.reduce))
    if o.reduce in ("min", "max"):
        terms = values.byte() if name == "bool" else values
        index = inverse.view(column).expand_as(terms)
        reduced = terms.new_empty(shape).scatter_reduce_(0, index, terms, f"a{o.reduce}", include_self=False)
    else:
        terms = values.to(torch.float32 if name in FLOATS[:2] else dtype)
        reduced = terms.new_zeros(shape).index_add_(0, inverse, terms)
        if o.reduce == "mean":
            reduced /= counts[0].view(column)
    return ReduceResult(
        unique_keys,
        reduced.to(dtype),
        inverse if o.return_inverse else None,
        counts[0] if o.return_counts else None,
    )


def _count(x: Array, o: Options) -> CountResult:
    import torch

    _refuse_nan_slices(x, o.dim)
    return CountResult(torch.tensor(torch.unique(x, dim=o.dim).shape[o.dim or 0], device=x.device))


def _refuse_nan_slices(x: Array, dim: int | None) -> None:
    if dim is not None and x.is_floating_point() and x.isnan().any():
        raise NotImplementedError("torch.unique is wrong on slices with a NaN: see torch-nan-slices")


OPERATORS = {
    "unique_segments": Support(_segments, _DTYPES, frozenset({"return_inverse", "return_counts"})),
    "reduce_by_key": Support(_reduce, _DTYPES, REDUCE.options),
    "count_unique": Support(_count, _DTYPES, COUNT.options - {"equal_nan"}),
}
