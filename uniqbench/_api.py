"""The public functions: check the arguments, then hand over to an implementation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .impls import arrays, registry, tuned
from .impls.arguments import check_offsets, check_reduction, check_segments
from .impls.capabilities import skip_reason
from .impls.contract import AnyOptions, Array, Options, ReduceOptions, check_dim, check_size

tracing: Any = None
"""The module that serves calls which torch traces. `uniqbench.torch` sets it, once torch is loaded."""

is_compiling: Callable[[], bool] = bool
guards: tuple[Any, ...] = ()
"""These two tell cheaply that `tracing` is not needed, and are set with it. See `torch._private.GUARDS`."""

_NO_OPTIONS = Options()
_extensions = tuned.EXTENSIONS.get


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
    given = (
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
    if impl is None and not is_compiling():
        for extension in _extensions(type(input), ()):
            if (answer := extension.group(input, given, False, 0, guards)) is not None:
                return answer
    if tracing is not None and tracing.applies(input):
        return tracing.call("unique", input, Options(*given), impl)
    options: AnyOptions = tuple.__new__(Options, given)  # half the cost of Options(...)
    if impl is None:
        return tuned.unique(input, options).public()
    return compute("unique", input, options, impl)


def unique_consecutive(
    input: Array,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    impl: str | None = None,
) -> Any:
    """The first element (or slice along `dim`) of every run of equal ones, as `torch.unique_consecutive`."""
    given = (True, return_inverse, return_counts, dim, False, False, False, None, 0, False)
    if impl is None and not is_compiling():
        for extension in _extensions(type(input), ()):
            if (answer := extension.group(input, given, True, 0, guards)) is not None:
                return answer
    options = Options(True, return_inverse, return_counts, dim)
    if tracing is not None and tracing.applies(input):
        return tracing.call("unique_consecutive", input, options, impl)
    if impl is None:
        return tuned.unique_consecutive(input, options).public()
    return compute("unique_consecutive", input, options, impl)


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
    given = (True, return_inverse, return_counts, None, return_index, equal_nan)
    if impl is None and not is_compiling():
        for extension in _extensions(type(input), ()):
            if (answer := extension.segments(input, offsets, given, guards)) is not None:
                return answer
    options = Options(*given)
    others = () if offsets is None else (offsets,)
    if tracing is not None and (tracing.applies(input) or tracing.applies(offsets)):
        return tracing.call("unique_segments", input, options, impl, *others)
    return compute("unique_segments", input, options, impl, *others)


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
    given = (reduce, dim, return_inverse, return_counts)
    if impl is None and not is_compiling():
        for extension in _extensions(type(keys), ()):
            if (answer := extension.reduce(keys, values, given, 0, guards)) is not None:
                return answer
    options = ReduceOptions(*given)
    if tracing is not None and (tracing.applies(keys) or tracing.applies(values)):
        return tracing.call("reduce_by_key", keys, options, impl, values)
    return compute("reduce_by_key", keys, options, impl, values)


def count_unique(
    input: Array, dim: int | None = None, *, equal_nan: bool = False, impl: str | None = None
) -> Any:
    """The number of distinct elements of `input`, or of slices along `dim`, as a 0-d int64 array."""
    given = (True, False, False, dim, False, equal_nan)
    if impl is None and not is_compiling():
        for extension in _extensions(type(input), ()):
            if (answer := extension.count(input, given, 0, guards)) is not None:
                return answer
    options = Options(*given)
    if tracing is not None and tracing.applies(input):
        return tracing.call("count_unique", input, options, impl)
    return compute("count_unique", input, options, impl)


def frac(input: Array, *, impl: str | None = None) -> Any:
    """`input - trunc(input)`, bit for bit as `torch.frac`."""
    if impl is None and not is_compiling():
        for extension in _extensions(type(input), ()):
            if (answer := extension.frac(input, guards)) is not None:
                return answer
    if tracing is not None and tracing.applies(input):
        return tracing.call("frac", input, _NO_OPTIONS, impl)
    if impl is None:
        return tuned.frac(input).values
    return compute("frac", input, _NO_OPTIONS, impl)


def compute(op: str, x: Array, options: AnyOptions, impl: str | None, *others: Any) -> Any:
    """A public function's answer, from inputs that hold their data."""
    if op == "unique_segments" and others and isinstance(others[0], list | tuple | range):
        others = (_offsets_beside(x, others[0]),)
    if impl is None or impl == "tuned":
        return getattr(tuned, op)(x, options, *others).public()
    library, device, dtype = arrays.library_of(x), arrays.device_of(x), arrays.dtype_of(x)
    if options.dim is not None:
        options = options._replace(dim=check_dim(x.shape, options.dim))
    if getattr(options, "size", None) is not None:
        options = options._replace(size=check_size(options.size))
    if op == "reduce_by_key":
        check_reduction(x, others[0], options)
    if op == "unique_segments":
        check_segments(x, others[0] if others else None)
        for offsets in others:
            check_offsets(arrays.to_numpy(offsets), len(x))
    implementation = registry.get(impl)
    if skip := skip_reason(implementation, op, device, dtype, None, options):
        error = RuntimeError if skip.kind == "unavailable" else NotImplementedError
        raise error(f"{op} with impl={implementation.name!r}: {skip.reason}")
    native, *rest = (arrays.convert(y, implementation.backends[device].library, device) for y in (x, *others))
    result = implementation.call(op, device, native, options, rest)
    outputs: list[Any] = [out if out is None else arrays.convert(out, library, device) for out in result]
    if library == "numpy" and not x.dtype.isnative and op != "count_unique":
        outputs[0] = outputs[0].astype(x.dtype)  # the values keep the input's byte order
    return result._make(outputs).public()


def _offsets_beside(x: Array, offsets: Sequence[int]) -> Array:
    import numpy as np

    return arrays.convert(
        np.array(offsets, None if offsets else np.int64), arrays.library_of(x), arrays.device_of(x)
    )
