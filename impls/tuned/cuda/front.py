"""Describes torch and CuPy arrays to the native host code, and copies those that it cannot read in place."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...arrays import convert, dtype_of, library_of
from ...contract import OPERATORS, AnyOptions, AnyResult, Array, Options, present
from ..native_calls import FORCED, raise_bad_offsets, result_of
from ..padding import fill_words
from .gpu import device_at, host
from .libraries import Dims, Library, library_for

_STRATEGIES = [name or "small" for name in FORCED]


def direct_function(op: str, tensor_type: type) -> Callable[..., Any]:
    return functools.partial(getattr(host(), op), _inputs(library_for(tensor_type), tensor_type))


def run(
    op: str, x: Array, options: AnyOptions, other: Array | None = None, force: str | None = None
) -> AnyResult:
    """`options` have passed `check_arguments`."""
    return run_with_strategy(op, x, options, other, force)[0]


def strategy(x: Array, options: Options) -> str | None:
    """It is chosen on the device, so this makes the call."""
    return run_with_strategy("unique", x, options._replace(size=None))[1]


def run_with_strategy(
    op: str, x: Array, options: AnyOptions, other: Array | None = None, force: str | None = None
) -> tuple[AnyResult, str | None]:
    """The result, and for `unique` and `unique_consecutive` the name of the strategy that ran."""
    library = library_for(type(x))
    x, steps, index, stream, is_current = library.describe(x)
    if not is_current:
        with library.on_device(index):
            return run_with_strategy(op, x, options, other, force)
    if other is not None and library_of(other) != library_of(x):
        other = convert(other, library_of(x), "cuda")
    function = functools.partial(getattr(host(), op), _inputs(library))
    native_options = _with_fill_words(options, x)
    described = (x, x.shape, steps, index, stream)
    fields = function(described, _describe(library, other), native_options, FORCED[force], ())
    if fields is None and op == "unique_segments" and other is not None:
        raise_bad_offsets(other, x.shape[0])
    if fields is None:  # two strides cannot describe an input, so it is copied, with its slices along dim 0
        if options.dim:
            x, native_options = library.moveaxis(x, options.dim, 0), native_options._replace(dim=0)
        copies = [_describe(library, y if y is None else library.contiguous(y)) for y in (x, other)]
        fields = function(*copies, native_options, FORCED[force], ())
    if type(fields) is not tuple:
        return result_of(op, fields, options), None
    count = len(OPERATORS[op].result_type._fields)
    first, *rest = present(fields[:count])
    if options.dim:  # the native code gives the unique slices along dim 0
        first = library.moveaxis(first, 0, options.dim)
    return result_of(op, (first, *rest), options), _STRATEGIES[fields[count]] if fields[count:] else None


def _describe(library: Library, array: Array | None) -> tuple[Array, Dims, Dims, int, int] | None:
    """The array with plain contents, its shape, its strides in elements, its device and the stream."""
    if array is None:
        return None
    array, steps, index, stream, _ = library.describe(array)
    return array, array.shape, steps, index, stream


def _with_fill_words(options: AnyOptions, x: Array) -> AnyOptions:
    """The native code takes `fill_value` as two words, which differ only for a complex dtype."""
    if getattr(options, "size", None) is None:
        return options
    is_zero = type(options.fill_value) is int and not options.fill_value
    words = [0] if is_zero else fill_words(options.fill_value, dtype_of(x)).tolist()
    return options._replace(fill_value=(words[0], words[-1]))


@functools.cache
def _kind(library: Library, dtype: Any, index: int) -> object:
    return device_at(index).kind(library, dtype)


@functools.cache
def _inputs(library: Library, tensor_type: type | None = None) -> object:
    """The capsule of an Inputs, as in host/inputs.hpp."""
    return host().open_inputs(tensor_type, library, functools.partial(_kind, library))
