"""The obvious way: the floor that the others are measured from.

On the CPU: a hash set, an optional sort, and a map for the inverse. On the GPU: a sort, and then a
loop on the host that fills the inverse one element at a time, as `torch.unique(dim=...)` did before
pytorch/pytorch#18648; or, for segments and reductions, a copy to the host and back.
"""

from __future__ import annotations

import itertools
import math
from functools import partial
from typing import Any

from ..arguments import check_reduction
from ..arrays import convert, dtype_of, to_numpy
from ..capabilities import Backend, Implementation, Support
from ..contract import (
    CONSECUTIVE,
    COUNT,
    FLOATS,
    REAL_DTYPES,
    REDUCE,
    SEGMENTS,
    TORCH_OPTIONS,
    AnyOptions,
    AnyResult,
    Array,
    CountResult,
    Function,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
    reduced_dtype,
)
from ..slices import KeyTable, on_cupy, on_numpy, run_lengths, segment_offsets

_MAX_IN_PYTHON = 2**18
_MAX_ROUND_TRIPS = 2**15


def _items(table: KeyTable) -> list[tuple[int, ...]]:
    """Each row as a hashable key. One that holds a NaN ends in its position, so it equals no other."""
    items = list(map(tuple, table.keys.tolist()))
    if table.has_nan is not None:
        for position in table.has_nan.nonzero()[0].tolist():
            items[position] += (position,)
    return items


def _hash_unique(np: Any, x: Array, o: Options) -> Result:
    table = KeyTable(np, x, o.dim)
    groups = _groups(_items(table), o.sorted)
    order = np.array(list(itertools.chain(*groups)), "int64") if o.return_order else None
    return _from_groups(table, groups, o)._replace(order=order)


def _groups(items: list[tuple[int, ...]], ascending: bool = True, start: int = 0) -> list[list[int]]:
    """For each distinct item, the positions that hold it."""
    members: dict[tuple[int, ...], list[int]] = {}
    for position, item in enumerate(items, start):
        members.setdefault(item, []).append(position)
    return [members[item] for item in (sorted(members) if ascending else members)]


def _from_groups(table: KeyTable, groups: list[list[int]], o: AnyOptions) -> Result:
    inverse = [0] * len(table)
    for rank, group in enumerate(groups if o.return_inverse else ()):
        for position in group:
            inverse[position] = rank
    counts = list(map(len, groups)) if o.return_counts else None
    return _from_lists(table, [group[0] for group in groups], inverse if o.return_inverse else None, counts)


def _loop_segments(np: Any, x: Array, o: Options, offsets: Array | None = None) -> SegmentsResult:
    bounds, table = segment_offsets(np, x, offsets).tolist(), KeyTable(np, x, None, o.equal_nan)
    items, groups, value_offsets = _items(table), [], [0]
    for start, stop in itertools.pairwise(bounds):
        groups += _groups(items[start:stop], start=start)
        value_offsets.append(len(groups))
    values, inverse, counts = _from_groups(table, groups, o)[:3]
    first = np.array([group[0] for group in groups], "int64") if o.return_index else None
    return SegmentsResult(values, np.array(value_offsets, "int64"), inverse, counts, first)


def _loop_reduce(np: Any, keys: Array, o: ReduceOptions, values: Array) -> ReduceResult:
    table = KeyTable(np, keys, check_reduction(keys, values, o).dim)
    groups, floats = _groups(_items(table)), dtype_of(values) in FLOATS
    dtype = values.dtype.newbyteorder("=") if floats else reduced_dtype(dtype_of(values), o.reduce)
    reduced = np.empty((len(groups), *values.shape[1:]), dtype)
    with np.errstate(all="ignore"):
        terms = values.astype("float64" if floats else dtype)
        for row, group in enumerate(groups):
            reduced[row] = getattr(terms[group], o.reduce)(axis=0)
    unique_keys, inverse, counts = _from_groups(table, groups, o)[:3]
    return ReduceResult(unique_keys, reduced, inverse, counts)


def _set_count(np: Any, x: Array, o: Options) -> CountResult:
    return CountResult(np.array(len(set(_items(KeyTable(np, x, o.dim, o.equal_nan)))), "int64"))


def _through_host(function: Function) -> Function:
    def call(_: Any, x: Array, options: AnyOptions, *others: Array) -> AnyResult:
        result = function(to_numpy(x), options, *map(to_numpy, others))
        return result._make(None if output is None else convert(output, "cupy", "cuda") for output in result)

    return on_cupy(call)


def _loop_consecutive(np: Any, x: Array, o: Options) -> Result:
    table = KeyTable(np, x, o.dim)
    items = _items(table)
    starts, inverse, counts = [], [], []
    for position, item in enumerate(items):
        if position == 0 or item != items[position - 1]:
            starts.append(position)
            counts.append(0)
        counts[-1] += 1
        inverse.append(len(starts) - 1)
    return _from_lists(
        table, starts, inverse if o.return_inverse else None, counts if o.return_counts else None
    )


def _from_lists(
    table: KeyTable, rows: list[int], inverse: list[int] | None, counts: list[int] | None
) -> Result:
    indices = partial(table.xp.array, dtype="int64")
    return Result(
        table.values_at(indices(rows)),
        None if inverse is None else indices(inverse).reshape(table.layout.inverse_shape),
        None if counts is None else indices(counts),
    )


def _loop_frac(np: Any, x: Array, _: Options) -> Result:
    with np.errstate(invalid="ignore"):
        parts = [value - math.modf(value)[1] for value in x.astype("float64").ravel().tolist()]
        return Result(np.array(parts, dtype="float64").astype(x.dtype).reshape(x.shape))


def sort_then_loop(xp: Any, x: Array, o: Options, *, sort: bool) -> Result:
    """The GPU design, in any namespace. Every turn of the loop waits for the device."""
    table = KeyTable(xp, x, o.dim)
    order = table.sort_order() if sort else xp.arange(len(table), dtype="int64")
    heads = table.run_heads(order)
    starts = xp.flatnonzero(heads)
    inverse = None
    if o.return_inverse:
        inverse, rank = xp.empty(len(table), dtype="int64"), -1
        for position, row in enumerate(order.tolist()):
            rank += int(heads[position])
            inverse[row] = rank
        inverse = inverse.reshape(table.layout.inverse_shape)
    counts = run_lengths(xp, starts, len(table)) if o.return_counts else None
    return Result(table.values_at(order[starts]), inverse, counts, order=order if o.return_order else None)


def unfused_frac(xp: Any, x: Array, _: Options) -> Result:
    """`x - trunc(x)`, a kernel for each step, in any namespace."""
    words = x.view(f"i{x.itemsize}").ravel()
    bfloat16 = dtype_of(x) == "bfloat16"  # the upper half of a float32
    value = (words.astype("int32") << 16).view("float32") if bfloat16 else words.view(x.dtype)
    part = value - xp.trunc(value)
    bits = (part.view("int32") >> 16).astype("int16") if bfloat16 else part.view(words.dtype)
    # CuPy's arithmetic flushes subnormals, so what is a fraction already keeps its bits.
    is_fraction = (xp.abs(value) < 1) & (words << 1 != 0)
    return Result(xp.where(is_fraction, words, bits).reshape(x.shape).view(x.dtype))


_CPU = partial(Support, max_elements=_MAX_IN_PYTHON)
_CUDA = partial(Support, max_elements=_MAX_ROUND_TRIPS, max_slices=_MAX_ROUND_TRIPS // 2, costly_inverse=48)
_OPTIONS = TORCH_OPTIONS | {"return_order"}
_LOOPS = {SEGMENTS: on_numpy(_loop_segments), REDUCE: on_numpy(_loop_reduce), COUNT: on_numpy(_set_count)}

IMPLEMENTATION = Implementation(
    "naive",
    "a hash set in Python; on the GPU, a sort and an element-by-element loop for the inverse",
    "ours",
    {
        "cpu": Backend(
            "numpy",
            {
                "unique": _CPU(on_numpy(_hash_unique), REAL_DTYPES, _OPTIONS),
                "unique_consecutive": _CPU(on_numpy(_loop_consecutive), REAL_DTYPES, CONSECUTIVE.options),
                "frac": _CPU(on_numpy(_loop_frac), FLOATS),
                **{op.name: _CPU(loop, REAL_DTYPES, op.options) for op, loop in _LOOPS.items()},
            },
        ),
        "cuda": Backend(
            "cupy",
            {
                "unique": _CUDA(on_cupy(partial(sort_then_loop, sort=True)), REAL_DTYPES, _OPTIONS),
                "unique_consecutive": _CUDA(
                    on_cupy(partial(sort_then_loop, sort=False)), REAL_DTYPES, CONSECUTIVE.options
                ),
                "frac": Support(on_cupy(unfused_frac), FLOATS),
                **{
                    op.name: _CPU(_through_host(loop), REAL_DTYPES, op.options) for op, loop in _LOOPS.items()
                },
            },
        ),
    },
)
