"""From torch and CuPy arrays to the native host code, and from its outputs to a Result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from ...arguments import check_offsets
from ...arrays import convert, dtype_name, library_of, to_numpy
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
from ..padding import fill_words
from .gpu import device_at, host
from .libraries import Dims, Library, library_for

P = ParamSpec("P")
T = TypeVar("T")
AnyOptionsT = TypeVar("AnyOptionsT", Options, ReduceOptions)

# As Strategy in kernels/params.h.
_STRATEGIES = ("small", "runs", "dense", "bitmap", "hash", "sort")
_FORCED = {None: 0} | {name: i for i, name in enumerate(_STRATEGIES)}


@functools.cache
def _kind(library: Library, dtype: Any, index: int) -> object:
    return device_at(index).kind(library, dtype)


@functools.cache
def _inputs(library: Library, tensor_type: type | None = None) -> object:
    """The capsule of an Inputs, as in host/inputs.hpp."""
    return host().open_inputs(tensor_type, library, functools.partial(_kind, library))


class Shortcut:
    """The CPU extension's functions, for plain calls on one type of tensor. They return None for others."""

    def __init__(self, tensor_type: type) -> None:
        inputs = _inputs(library_for(tensor_type), tensor_type)
        self.group = functools.partial(host().group, inputs)
        self.count = functools.partial(host().count, inputs)
        self.segments = functools.partial(host().segments, inputs)
        self.reduce = functools.partial(host().reduce, inputs)
        self.frac = functools.partial(host().frac, inputs)


_Description = tuple[Array, Dims, Dims, int, int]
"""An array with plain contents, its shape, its strides in elements, its device and the stream."""


def _on_its_device(
    function: Callable[Concatenate[Library, _Description, P], T],
) -> Callable[Concatenate[Array, P], T]:
    """Makes `function` take an array first, and run with that array's GPU as the current one."""

    def call(x: Array, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        library = library_for(type(x))
        x, steps, index, stream, current = library.describe(x)
        if current:
            return function(library, (x, x.shape, steps, index, stream), *arguments, **keywords)
        with library.on_device(index):
            return call(x, *arguments, **keywords)

    return call


def _describe_second(library: Library, array: Array, first: Array) -> _Description:
    """A call's second array, in the library of its first."""
    if library_of(array) != library_of(first):
        array = convert(array, library_of(first), "cuda")
    array, steps, index, stream, _ = library.describe(array)
    return array, array.shape, steps, index, stream


def _with_checked_dim(x: Array, options: AnyOptionsT) -> AnyOptionsT:
    return options if options.dim is None else options._replace(dim=check_dim(x.shape, options.dim))


def _contiguous(library: Library, x: Array, options: AnyOptionsT) -> tuple[Array, AnyOptionsT]:
    """A copy that two strides can describe, with its slices along dim 0, and the options for it."""
    if options.dim:
        return library.contiguous(library.moveaxis(x, options.dim, 0)), options._replace(dim=0)
    return library.contiguous(x), options


@_on_its_device
def _run(
    library: Library, given: _Description, options: Options, consecutive: bool, force: str | None
) -> tuple[Result, str]:
    """The result, and the strategy that ran."""
    x = given[0]
    options = padded = _with_checked_dim(x, options)
    if options.size is not None:
        size, words = check_size(options.size), [0]
        if type(options.fill_value) is not int or options.fill_value:
            words = fill_words(options.fill_value, dtype_name(x.dtype)).tolist()
        padded = options._replace(size=size, fill_value=(words[0], words[-1]))
    fields = host().group(_inputs(library), given, padded, consecutive, _FORCED[force], ())
    if fields is None:
        result, chosen = _run(*_contiguous(library, x, options), consecutive, force)
    else:
        values, inverse, counts, first, order, total, number = fields
        result = Result(values, inverse, counts, first, total, order)
        chosen = _STRATEGIES[number]
    if options.dim:  # the native code gives the unique slices along dim 0
        result = result._replace(values=library.moveaxis(result.values, 0, options.dim))
    return result, chosen


def group(x: Array, options: Options, consecutive: bool, force: str | None) -> Result:
    return _run(x, options, consecutive, force)[0]


def strategy(x: Array, options: Options) -> str:
    """It is chosen on the device, so this makes the call."""
    return _run(x, options._replace(size=None), False, None)[1]


@_on_its_device
def count(library: Library, given: _Description, options: Options, force: str | None) -> Array:
    x = given[0]
    options = _with_checked_dim(x, options)
    total = host().count(_inputs(library), given, options, _FORCED[force], ())
    return count(*_contiguous(library, x, options), force) if total is None else total


@_on_its_device
def segments(
    library: Library, given: _Description, offsets: Array | None, options: Options
) -> SegmentsResult:
    x = given[0]
    described = None if offsets is None else _describe_second(library, offsets, x)
    fields = host().segments(_inputs(library), given, described, options, ())
    if fields is not None:
        return SegmentsResult(*fields)
    if offsets is None:
        return segments(library.contiguous(x), None, options)
    check_offsets(
        to_numpy(offsets), x.shape[0]
    )  # one stride describes a 1-d input, so they must be the cause
    raise RuntimeError("the offsets changed during the call")


@_on_its_device
def reduce(
    library: Library, given: _Description, values: Array, options: ReduceOptions, force: str | None
) -> ReduceResult:
    keys, described = given[0], _describe_second(library, values, given[0])
    options = options._replace(reduce=str(options.reduce))
    fields = host().reduce(_inputs(library), given, described, options, _FORCED[force], ())
    if fields is None:
        copy, along_rows = _contiguous(library, keys, options)
        fields = reduce(copy, library.contiguous(described[0]), along_rows, force)
    unique_keys, *others = fields
    return ReduceResult(
        library.moveaxis(unique_keys, 0, options.dim) if options.dim else unique_keys, *others
    )


@_on_its_device
def frac(library: Library, given: _Description) -> Array:
    x = given[0]
    result = host().frac(_inputs(library), given, ())
    if result is None:
        check_dtype("frac", dtype_name(x.dtype))
        return frac(library.contiguous(x))
    return result
