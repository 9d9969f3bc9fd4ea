"""From torch and CuPy arrays to the native host code, and from its outputs to a Result."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...arguments import check_offsets
from ...arrays import convert, dtype_name, library_of, to_numpy
from ...contract import (
    REDUCTIONS,
    SIGNED,
    Array,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
    check_dim,
    check_dtype,
    check_size,
    reduced_dtype,
)
from ..padding import fill_words
from .gpu import Kind, device_at, host
from .libraries import Dims, Library, library_for

P = ParamSpec("P")
T = TypeVar("T")

# As Order and Strategy in kernels/params.h. `merge` is another name for `sort`.
_ASCENDING, _ANY, _APPEARANCE, _CONSECUTIVE = range(4)
_STRATEGIES = ("small", "runs", "dense", "bitmap", "hash", "sort")
_FORCED = {None: 0, "merge": _STRATEGIES.index("sort")} | {name: i for i, name in enumerate(_STRATEGIES)}


@functools.cache
def _kind(library: Library, dtype: Any, index: int) -> Kind:
    return device_at(index).kind(library, dtype)


@functools.cache
def _frac_kind(library: Library, dtype: Any, index: int) -> Kind:
    check_dtype("frac", dtype_name(dtype))
    return _kind(library, dtype, index)


class Shortcut:
    """The CPU extension's functions, for plain calls on one type of tensor. They return None for others."""

    def __init__(self, tensor_type: type) -> None:
        library = library_for(tensor_type)

        def kind_of(x: Array, dtype: Any) -> object:
            return _kind(library, dtype, x.get_device()).native if x.is_cuda else None

        tensors = host().open_tensors(tensor_type, library, kind_of)
        self.group = functools.partial(host().group_tensor, tensors)
        self.segments = functools.partial(host().segments_tensor, tensors)
        self.frac = functools.partial(host().frac_tensor, tensors)

    def count(self, x: Array, options: tuple[Any, ...], force: int, guards: tuple[Any, ...]) -> Array | None:
        """As `count` below: unsorted, with size 0."""
        outputs = self.group(x, (False, *options[1:], False, 0, 0, False), False, force, guards)
        return outputs and outputs[1]

    def reduce(self, *_: object) -> None:
        """Declines every call: `reduce` below makes the two that it takes."""


_Input = tuple[Library, Array, Dims, int, int]
"""An array's library; the array with plain contents; its strides in elements, its device and the stream."""


def _on_its_device(function: Callable[Concatenate[_Input, P], T]) -> Callable[Concatenate[Array, P], T]:
    """Makes `function` take an array first, and run with that array's GPU as the current one."""

    def call(x: Array, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        library = library_for(type(x))
        x, steps, index, stream, current = library.describe(x)
        if current:
            return function((library, x, steps, index, stream), *arguments, **keywords)
        with library.on_device(index):
            return call(x, *arguments, **keywords)

    return call


@_on_its_device
def _run(given: _Input, options: Options, consecutive: bool, force: str | None) -> tuple[Any, ...]:
    """The fields of a Result, and then the number of the strategy that ran."""
    library, x, steps, index, stream = given
    ascending, inverse, counts, dim, first, equal_nan, by_appearance, size, fill_value = options[:9]
    shape, kind, fill = x.shape, _kind(library, x.dtype, index), (0, 0)
    dim = -1 if dim is None else check_dim(shape, dim)
    if size is None:
        size = -1
    else:
        size = check_size(size)
        if type(fill_value) is not int or fill_value:
            words = fill_words(fill_value, dtype_name(x.dtype)).tolist()
            fill = words[0], words[-1]
    order = (
        _CONSECUTIVE if consecutive else _APPEARANCE if by_appearance else _ASCENDING if ascending else _ANY
    )
    flags = bool(inverse), bool(counts), bool(first), bool(equal_nan)
    found = kind.group(x, shape, steps, stream, dim, *flags, order, _FORCED[force], size, fill)
    if found is None:  # two strides cannot describe it
        if dim > 0:
            x, options = library.moveaxis(x, dim, 0), options._replace(dim=0)
        found = _run(library.contiguous(x), options, consecutive, force)
    return (library.moveaxis(found[0], 0, dim), *found[1:]) if dim > 0 else found


def group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    if options.return_order:
        found = Result(*_run(x, options._replace(return_inverse=True), consecutive, force)[:5])
        asked = found if options.return_inverse else found._replace(inverse=None)
        ordered: Result = asked.with_order(_order(found.inverse, found, options.dim))
        return ordered
    return tuple.__new__(Result, _run(x, options, consecutive, force)[:5])


@_on_its_device
def _order(given: _Input, found: Result, dim: int | None) -> Array:
    library, inverse, _, index, stream = given
    rows = math.prod(inverse.shape)
    uniques = found.values.shape[dim or 0] if found.total is None else rows
    return host().order(
        _kind(library, library.int64, index).native, inverse, rows, stream, uniques, found.total
    )


def count(x: Array, options: Options, force: str | None) -> Array:
    """A result of fixed size holds the true number, and one of size 0 holds nothing else."""
    return _run(x, Options(False, dim=options.dim, equal_nan=options.equal_nan, size=0), False, force)[4]


@_on_its_device
def segments(given: _Input, offsets: Array | None, options: Options) -> SegmentsResult:
    library, x, steps, index, stream = given
    if offsets is None:
        where, number = (0, 0, 0, False), math.prod(x.shape[:-1])
    else:
        offsets, (step,), *_ = library.describe(_beside(offsets, x))
        signed = dtype_name(offsets.dtype) in SIGNED
        where, number = (library.address(offsets), step, offsets.itemsize, signed), offsets.shape[0] - 1
    flags = map(
        bool, (options.return_inverse, options.return_counts, options.return_index, options.equal_nan)
    )
    kind, pairs = _kind(library, x.dtype, index).native, _kind(library, library.uint64, index).native
    found = host().segments(kind, x, x.shape, steps, stream, where, number, *flags, pairs)
    if found is None:
        return segments(library.contiguous(x), offsets, options)
    if found is False:
        check_offsets(to_numpy(offsets), x.shape[0])
        raise RuntimeError("the offsets changed during the call")
    return SegmentsResult(*found)


def reduce(keys: Array, values: Array, options: ReduceOptions, force: str | None) -> ReduceResult:
    reduction, dim, with_inverse, with_counts = options
    wanted = Options(True, True, with_counts or reduction == "mean", dim)
    unique_keys, inverse, counts, *_ = _run(keys, wanted, False, force)
    reduced = _reduce(_beside(values, keys), reduction, inverse, counts, unique_keys.shape[dim or 0])
    return ReduceResult(
        unique_keys, reduced, inverse if with_inverse else None, counts if with_counts else None
    )


@_on_its_device
def _reduce(given: _Input, reduction: str, inverse: Array, counts: Array | None, uniques: int) -> Array:
    library, values, steps, index, stream = given
    name = dtype_name(values.dtype)
    dtype = values.dtype if (wider := reduced_dtype(name, reduction)) == name else getattr(library, wider)
    arguments = REDUCTIONS.index(reduction), (inverse, counts), uniques, dtype, library.wants_repeatable()
    reduced = host().reduce(
        _kind(library, values.dtype, index).native, values, values.shape, steps, stream, *arguments
    )
    return (
        _reduce(library.contiguous(values), reduction, inverse, counts, uniques)
        if reduced is None
        else reduced
    )


def _beside(array: Array, first: Array) -> Array:
    """A call's second array, in the library of its first."""
    return array if library_of(array) == library_of(first) else convert(array, library_of(first), "cuda")


def strategy(x: Array, options: Options) -> str:
    """It is chosen on the device, so this makes the call."""
    return _STRATEGIES[_run(x, options._replace(size=None), False, None)[5]]


@_on_its_device
def frac(given: _Input) -> Array:
    library, x, steps, index, stream = given
    result = _frac_kind(library, x.dtype, index).frac(x, x.shape, steps, stream)
    return frac(library.contiguous(x)) if result is None else result
