"""The public functions: check the arguments, then hand over to an implementation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .impls import arrays, registry, tuned
from .impls.arguments import check_arguments, check_offsets
from .impls.capabilities import skip_reason
from .impls.contract import OPERATORS, AnyOptions, Array

# `uniqbench.torch` sets these two, once torch is loaded.
tracing: Any = None
"""The module that serves the calls which torch traces or differentiates."""
guards: tuple[Any, ...] = ()
"""Lets the compiled code decline those calls. See `torch_private.GUARDS`."""


def unique(
    input: Array,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    return_index: bool = False,
    return_order: bool = False,
    equal_nan: bool = False,
    maintain_order: bool = False,
    size: int | None = None,
    fill_value: Any = 0,
    impl: str | None = None,
) -> Any:
    """The distinct elements of `input`, or its distinct slices along `dim`, as `torch.unique` gives them.

    Takes a torch, NumPy, CuPy or Dask array, and answers in the same library, on the same device.
    Dask arrays stay lazy.

    Args:
        sorted: ascending order, NaN last. False allows any order.
        return_inverse: also each element's (or slice's) position among the uniques.
        return_counts: also how often each unique occurs.
        dim: compare whole slices along this dim, lexicographically; None flattens.
        return_index: also the position of each unique's first occurrence.
        return_order: also the stable permutation that groups equal entries, in the order of the values.
        equal_nan: let NaN equal NaN.
        maintain_order: order by first appearance instead of by value.
        size: pad or cut values, counts and index to this length, and also return the true number of uniques.
        fill_value: what pads the values; counts and index are padded with 0.
        impl: a name from `uniqbench list`; None means `tuned`.

    Returns:
        The values alone, or a tuple of the values and those asked for among inverse, counts, index,
        order and the true number of uniques, in that order.
    """
    options = (
        sorted,
        return_inverse,
        return_counts,
        dim,
        return_index,
        equal_nan,
        maintain_order,
        size,
        fill_value,
        return_order,
    )
    return _dispatch("unique", input, options, impl)


def unique_consecutive(
    input: Array,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    impl: str | None = None,
) -> Any:
    """The first element (or slice along `dim`) of every run of equal ones, as `torch.unique_consecutive`."""
    options = (True, return_inverse, return_counts, dim, False, False, False, None, 0, False)
    return _dispatch("unique_consecutive", input, options, impl)


def unique_segments(
    input: Array,
    offsets: Array | Sequence[int] | None = None,
    *,
    return_inverse: bool = False,
    return_counts: bool = False,
    return_index: bool = False,
    equal_nan: bool = False,
    impl: str | None = None,
) -> Any:
    """The sorted distinct elements of each segment of `input`, one segment after another.

    Args:
        offsets: for a 1-d input of n elements and S segments, S + 1 non-decreasing positions from 0 to n.
            Without it, each row along the last dim is a segment.
        return_inverse: also each element's position in the values, so that `values[inverse]` is the input.
        return_counts: also how often each unique occurs in its segment.
        return_index: also the position of each unique's first occurrence in the flattened input.
        equal_nan: let NaN equal NaN.
        impl: a name from `uniqbench list`; None means `tuned`.

    Returns:
        The values, the S + 1 offsets of the segments in them, then those asked for.
    """
    if isinstance(offsets, (list, tuple, range)) and not (tracing is not None and tracing.is_traced(input)):
        offsets = _offsets_array(offsets, like=input)
    options = (True, return_inverse, return_counts, None, return_index, equal_nan)
    return _dispatch("unique_segments", input, options, impl, offsets)


def reduce_by_key(
    keys: Array,
    values: Array,
    reduce: str = "sum",
    dim: int | None = None,
    *,
    return_inverse: bool = False,
    return_counts: bool = False,
    impl: str | None = None,
) -> Any:
    """Combines the rows of `values` whose keys are equal. It is differentiable in `values`.

    Args:
        keys: 1-d, or compared in slices along `dim`; in any order.
        values: of shape (n, ...), a row for each key.
        reduce: "sum", "mean", "min" or "max". Integers are summed in 64 bits, and their mean is a float64.
        return_inverse: also each key's position among the unique keys.
        return_counts: also how often each unique key occurs.
        impl: a name from `uniqbench list`; None means `tuned`.

    Returns:
        The sorted unique keys, a reduced row for each, then those asked for.
    """
    return _dispatch("reduce_by_key", keys, (reduce, dim, return_inverse, return_counts), impl, values)


def count_unique(
    input: Array, dim: int | None = None, *, equal_nan: bool = False, impl: str | None = None
) -> Any:
    """The number of distinct elements of `input`, or of slices along `dim`, as a 0-d int64 array."""
    return _dispatch("count_unique", input, (True, False, False, dim, False, equal_nan), impl)


def frac(input: Array, *, impl: str | None = None) -> Any:
    """`input - trunc(input)`, bit for bit as `torch.frac`."""
    return _dispatch("frac", input, (), impl)


def _dispatch(
    op: str, x: Array, fields: tuple[Any, ...], impl: str | None, other: Array | None = None
) -> Any:
    """Gives a call to the first that takes it: `tuned`'s compiled code, torch's tracing, or `compute`.

    `fields` are the operator's options as a plain tuple: a named one is slow to build, next to a small call.
    """
    if (impl is None or impl == "tuned") and (tracing is None or not tracing.is_dynamo_compiling()):
        # On an FX proxy, `is_cuda` is another proxy.
        function = tuned.direct_function(op, type(x), getattr(x, "is_cuda", False) is True)
        if (answer := function(x, other, fields, 0, guards)) is not None:
            return answer
    options = OPERATORS[op].options_type(*fields)
    if tracing is not None and (tracing.applies(x) or tracing.applies(other)):
        return tracing.call(op, x, options, impl, other)
    return compute(op, x, options, impl, other)


def compute(op: str, x: Array, options: AnyOptions, impl: str | None, other: Array | None = None) -> Any:
    """A public function's answer, for inputs that hold their data but may need converting."""
    if impl is None or impl == "tuned":
        return tuned.convert_and_run(op, x, options, other).public()
    library, device, dtype = arrays.library_of(x), arrays.device_of(x), arrays.dtype_of(x)
    options = check_arguments(op, x, options, other)
    if op == "unique_segments" and other is not None:
        check_offsets(arrays.to_numpy(other), len(x))
    implementation = registry.get(impl)
    if skip := skip_reason(implementation, op, device, dtype, None, options):
        error = RuntimeError if skip.kind == "unavailable" else NotImplementedError
        raise error(f"{op} with impl={implementation.name!r}: {skip.reason}")
    its_library = implementation.backends[device].library
    first, *rest = (arrays.convert(given, its_library, device) for given in (x, other) if given is not None)
    result = implementation.call(op, device, first, options, rest)
    outputs = (None if output is None else _owned_by(library, device, output) for output in result)
    return arrays.with_byte_order_of(x, result._make(outputs)).public()


def _owned_by(library: str, device: str, output: Array) -> Array:
    """`output` as an array of `library`. One from another library is copied: a view cannot be resized."""
    converted = arrays.convert(output, library, device)
    if converted is output or library == "jax":
        return converted
    return converted.clone() if library == "torch" else converted.copy(order="K")


def _offsets_array(offsets: Sequence[int], like: Array) -> Array:
    import numpy as np

    on_host = np.array(offsets, None if offsets else np.int64)
    return arrays.convert(on_host, arrays.library_of(like), arrays.device_of(like))
