"""`numpy.unique`'s own answer, bit for bit, from our kernels; or else the reason why the call is NumPy's.

NumPy sorts stably only for `return_index`. Otherwise its sort decides which of several equal entries is kept,
and that varies with the CPU. It matters if their bits differ, as those of -0.0 and 0.0 do. Such a call runs
NumPy's own sort if our steps after it still save time, and is declined otherwise.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import _arraysetops_impl

from ...contract import Options
from .extension import native
from .sort_keys import (
    NAT,
    Array,
    DeclinedError,
    as_bits,
    check_bools,
    check_no_nat,
    check_one_zero,
    has_nan,
    has_negative_zero,
    sort_keys,
)

_PLAIN_TYPES = (np.ndarray, np.memmap)
_AXIS_OF_1D_IS_FLAT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"  # before, `equal_nan` did not apply
_NUMPY_SETS: Any = _arraysetops_impl
"""NumPy's hash table has no public name but `unique`, which may be routed here."""
_MAX_SORTED_BY_NUMPY = 16384  # floats; on fewer, our kernels do not repay the checks for zeros and NaN
_SAMPLED_FLOATS = 512
_MAX_INITIAL_BUCKETS = 1024  # NumPy's hash table starts with a bucket for each element, up to this many
_MIN_HASHED_SIZE = 4096
_MIN_SAMPLED_REPEATS = 8


class UniqueArguments(NamedTuple):
    """The arguments of `numpy.unique`, normalised."""

    index: bool  # type: ignore[assignment]  # hides tuple.index
    inverse: bool
    counts: bool
    axis: int | None
    equal_nan: bool
    """False along an axis, where NumPy ignores it."""


def try_unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    *,
    equal_nan: Any = True,
    sorted: Any = True,
) -> Array | tuple[Array, ...] | str:
    """What `numpy.unique` would return, or a short reason to leave the call, and any error, to NumPy."""
    if type(ar) not in _PLAIN_TYPES and (axis is None or not _has_plain_slices(ar)):
        return "not a plain NumPy array"
    if (method := _METHODS.get(type(ar.dtype))) is None:
        return f"dtype {ar.dtype}"
    values_alone = not (return_index or return_inverse or return_counts)
    if ar.size < (method.min_size_for_values if values_alone and axis is None else method.min_size):
        return "too small to gain"
    if axis is not None:
        if not (type(axis) is int or isinstance(axis, np.integer)) or not -ar.ndim <= axis < ar.ndim:
            return "not a valid axis"
        axis = None if ar.ndim == 1 and _AXIS_OF_1D_IS_FLAT else int(axis) % ar.ndim
    equal_nan = axis is None and bool(equal_nan)
    call = UniqueArguments(bool(return_index), bool(return_inverse), bool(return_counts), axis, equal_nan)
    try:
        if not sorted and values_alone and axis is None and _numpy_hashes(ar.dtype):
            return _unique_in_hash_order(np.asarray(ar).ravel(), call, method)
        outputs = method.function(np.asarray(ar), call)
    except DeclinedError as reason:
        return str(reason)
    return outputs[0] if values_alone else tuple(outputs)


def _has_plain_slices(x: Any) -> bool:
    """Along an axis, NumPy drops an array's subclass after it has called only these methods."""
    methods = ("__array_function__", "transpose", "reshape")
    inherited = (getattr(type(x), name) is getattr(np.ndarray, name) for name in methods)
    return isinstance(x, np.ndarray) and x.ndim > 1 and all(inherited)


def _run(x: Array, call: UniqueArguments, kernel: Callable[..., Any] = native.unique) -> list[Array]:
    """The kernels' outputs for an array of numbers, in NumPy's order."""
    options = (True, call.inverse, call.counts, call.axis, call.index, call.equal_nan, False, None, 0, False)
    answer = kernel(x, None, options, 0, ())
    if answer is None:  # byte-swapped or misaligned
        values, *others = _run(x.astype(x.dtype.newbyteorder("=")), call, kernel)
        return [values.astype(x.dtype, copy=False), *others]
    if type(answer) is not tuple:
        return [answer]
    return [answer[0], answer[-1], *answer[1:-1]] if call.index else list(answer)


def _count(x: Array, axis: int, equal_nan: bool = False) -> int:
    aligned = np.require(x, x.dtype.newbyteorder("="), "A")
    return int(native.count_unique(aligned, None, Options(dim=axis, equal_nan=equal_nan), 0, ()))


def _numpy_hashes(dtype: np.dtype[Any]) -> bool:
    """Whether NumPy has a hash table for this dtype. If not, it sorts even for `sorted=False`."""
    unique_hash = getattr(_NUMPY_SETS, "_unique_hash", None)
    return unique_hash is not None and unique_hash(np.empty(0, dtype)) is not NotImplemented


def _unique_in_hash_order(flat: Array, call: UniqueArguments, method: _Method) -> Array:
    """NumPy's hash table is given each value once, in order of first appearance.

    The table's order depends only on that, and on its initial size. So the first elements are all kept.
    """
    if flat.dtype.kind not in "iuSUmM" or flat.size < _MIN_HASHED_SIZE:
        raise DeclinedError("sorted=False gives NumPy's own order")
    step = math.isqrt(flat.size) // 4  # if each value occurs twice, the sample has about 32 repeats
    sample = np.concatenate([flat[::step], flat[1::step]])
    if len(sample) - len(method.function(sample, call)[0]) < _MIN_SAMPLED_REPEATS:
        raise DeclinedError("sorted=False, and few values repeat")
    _, index = method.function(flat, call._replace(index=True))
    kept = np.concatenate([np.arange(_MAX_INITIAL_BUCKETS), np.sort(index[index >= _MAX_INITIAL_BUCKETS])])
    values: Array = _NUMPY_SETS._unique1d(flat.take(kept), equal_nan=call.equal_nan, sorted=False)[0]
    return values


def _unique_bools(x: Array, call: UniqueArguments) -> list[Array]:
    values, *others = _run(x.view(np.uint8), call)
    check_bools(values)
    return [values.astype(x.dtype), *others]


def _unique_floats(x: Array, call: UniqueArguments) -> list[Array]:
    if call.axis is not None:
        return _unique_float_slices(x, call, call.axis)
    if call.index:
        return _run(x, call)
    if not call.inverse and x.size <= _MAX_SORTED_BY_NUMPY:
        return _unique_after_numpys_sort(x, call)
    try:
        return _unique_without_ties(x, call)
    except DeclinedError:
        if not call.inverse:  # the sort is nearly all of the time, so nothing is left to gain
            raise
    return _unique_after_numpys_sort(x, call)


def _unique_without_ties(x: Array, call: UniqueArguments) -> list[Array]:
    """For flat floats. Declines if the answer depends on how NumPy's sort orders equal values."""
    # Rounded data has both zeros among its first elements, which saves the passes over all of them.
    head = x[: _SAMPLED_FLOATS * len(x) // x.size + 1]
    if 8 * head.size < x.size:
        check_one_zero(head)
    if not x.flags.forc:  # one copy costs less than several strided passes
        x = x.copy()
    check_one_zero(x)
    if not has_nan(x):
        return _run(x, call)
    if call.inverse and not call.equal_nan:
        raise DeclinedError("NaNs in NumPy's own order")
    # On some CPUs, NumPy's sort turns every NaN into the default one, or for float16 into another.
    default_nan = as_bits(np.array(np.nan, x.dtype))
    nans = np.count_nonzero(as_bits(x) == default_nan)
    if x.itemsize == 2 or not nans or nans < np.count_nonzero(np.isnan(x)):
        raise DeclinedError("NaN whose bits NumPy's sort decides")
    values, *others = _run(x, call)
    as_bits(values)[-1 if call.equal_nan else -nans :] = default_nan
    return [values, *others]


def _unique_after_numpys_sort(x: Array, call: UniqueArguments) -> list[Array]:
    """For flat floats, without `return_index`. It sorts exactly as `numpy.unique` does."""
    if call.inverse:
        flat = x.ravel()
        order = flat.argsort(kind="quicksort")
        ascending = flat.take(order)
    else:
        ascending = x.flatten()
        ascending.sort()
    numbers = len(ascending)
    if call.equal_nan and math.isnan(ascending[-1]):
        numbers = int(ascending.searchsorted(ascending[-1]))
    # The kernel keeps each NaN that it is given, so it gets only the first if they count as equal.
    outputs = _run(ascending[: numbers + 1], call, native.unique_consecutive)
    if call.counts and numbers < len(ascending):
        outputs[-1][-1] = len(ascending) - numbers
    if call.inverse:
        ranks = outputs[1]
        inverse = np.empty(len(order), np.intp)
        inverse[order[: len(ranks)]] = ranks
        inverse[order[len(ranks) :]] = ranks[-1]
        outputs[1] = inverse.reshape(x.shape)
    return outputs


def _unique_float_slices(x: Array, call: UniqueArguments, axis: int) -> list[Array]:
    """Slices with NaN in the same places count as distinct, but NumPy's sort treats them as equal."""
    holds_nan = has_nan(x)
    if holds_nan and x.itemsize == 2:
        raise DeclinedError("NaN in slices of float16")
    if call.index or not (holds_nan or has_negative_zero(x)):
        return _run(x, call)
    values, _, *others = _run(x, call._replace(index=True))  # the index makes the values keep their bits
    groups = _count(x, axis, equal_nan=True) if holds_nan else values.shape[axis]  # of slices that tie
    tied_bits_differ = groups < x.shape[axis] and groups < _count(as_bits(x), axis)
    if tied_bits_differ or (call.inverse and groups < values.shape[axis]):
        return _break_ties_like_numpy(x, call, axis)
    return [values, *others]


def _break_ties_like_numpy(x: Array, call: UniqueArguments, axis: int) -> list[Array]:
    """For slices of floats, where the order that NumPy's sort gives to equal ones shows.

    NumPy sorts them as void. Their ranks, as void, take that sort through the same steps, and compare faster.
    """
    slices = np.moveaxis(x, axis, 0)
    _, inverse, counts = _run(x, UniqueArguments(False, True, True, axis, equal_nan=True))
    order = inverse.astype(">u8").view("V8").argsort()
    starts = counts.cumsum() - counts
    if has_nan(x):
        is_start = np.isnan(slices).reshape(len(slices), -1).max(axis=1)[order]
        is_start[starts] = True
        starts = np.flatnonzero(is_start)
        counts = np.diff(starts, append=len(slices))
        inverse[order] = is_start.cumsum() - 1
    values = np.moveaxis(slices.take(order[starts], axis=0), 0, axis)
    return [values, *itertools.compress([inverse, counts], [call.inverse, call.counts])]


def _unique_complex(x: Array, call: UniqueArguments) -> list[Array]:
    if not x.dtype.isnative:  # the hash table of NumPy 2.4 looks for NaN without swapping the bytes
        raise DeclinedError("byte-swapped complex numbers")
    for part in (x.real, x.imag):
        if has_nan(part):
            raise DeclinedError("complex NaN")
        if not call.index:
            check_one_zero(part)
    return _run(x, call)


def _unique_times(x: Array, call: UniqueArguments) -> list[Array]:
    if not call.equal_nan:
        check_no_nat(x)
    values, *others = _run(as_bits(x), call)
    if not (call.equal_nan and values[0] == NAT):
        return [values.view(x.dtype).copy("K"), *others]  # a view could not be resized, as NumPy's can
    # NaT is the least integer, but NumPy sorts it last.
    old_ranks = np.arange(1, len(values) + 1)
    old_ranks[-1] = 0
    outputs = [values.view(x.dtype).take(old_ranks)]
    if call.index:
        outputs.append(others.pop(0).take(old_ranks))
    if call.inverse:
        new_ranks = np.arange(-1, len(values) - 1)
        new_ranks[0] = len(values) - 1
        outputs.append(new_ranks.take(others.pop(0)))
    if call.counts:
        outputs.append(others.pop(0).take(old_ranks))
    return outputs


def _unique_by_keys(x: Array, call: UniqueArguments) -> list[Array]:
    """Groups the entries by their `sort_keys`, and takes the values from the input."""
    if x.dtype.kind == "O" and call.axis is not None:
        raise DeclinedError("objects along an axis")
    entries = x.ravel() if call.axis is None else np.moveaxis(x, call.axis, 0)
    keys = sort_keys(entries.ravel(), first_is_kept=call.index).reshape(len(entries), -1)
    _, index, *others = _run(keys, UniqueArguments(True, call.inverse, call.counts, axis=0, equal_nan=False))
    values = entries.take(index, axis=0)
    if call.axis is not None:
        values = np.moveaxis(values, 0, call.axis)
    elif call.inverse:
        others[0] = others[0].reshape(x.shape)
    return [values, index, *others] if call.index else [values, *others]


class _Method(NamedTuple):
    function: Callable[[Array, UniqueArguments], list[Array]]
    min_size_for_values: int
    """From this many elements it beats NumPy, if only the flat values are asked for."""
    min_size: int
    """The same for any other call."""


_METHODS = {
    type(np.dtype(character)): method
    for characters, method in [
        (np.typecodes["AllInteger"], _Method(_run, 8, 2)),
        ("?", _Method(_unique_bools, 512, 16)),
        ("efd", _Method(_unique_floats, 8, 16)),
        ("FD", _Method(_unique_complex, 1024, 1024)),
        ("mM", _Method(_unique_times, 512, 16)),
        ("SUV", _Method(_unique_by_keys, 1024, 256)),
        ("O", _Method(_unique_by_keys, 256, 256)),
    ]
    for character in characters
}
"""By the class of the dtype, since other packages' dtypes reuse NumPy's characters and kinds."""
