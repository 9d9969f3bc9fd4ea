"""Drop-ins for `numpy.unique` and the Array API's set functions, computed by `tuned`.

What `tuned` does not take, such as array subclasses and objects other than strings, goes to NumPy.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, Literal, NamedTuple, overload

import numpy as np
from numpy.lib import NumpyVersion
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike, NDArray

from . import _api
from .impls.arrays import is_dask
from .impls.contract import ALL_DTYPES
from .impls.tuned.cpu.like_numpy import try_unique

__all__ = ["unique", "unique_all", "unique_counts", "unique_inverse", "unique_values"]

_NUMPY_TAKES_SORTED = NumpyVersion(np.__version__) >= "2.3.0"
_numpy_unique = np.unique  # bound now, since a program may put ours in its place
_Arrays = tuple[NDArray[Any], ...]


class UniqueAllResult(NamedTuple):
    values: NDArray[Any]
    indices: NDArray[np.intp]
    inverse_indices: NDArray[np.intp]
    counts: NDArray[np.intp]


class UniqueCountsResult(NamedTuple):
    values: NDArray[Any]
    counts: NDArray[np.intp]


class UniqueInverseResult(NamedTuple):
    values: NDArray[Any]
    inverse_indices: NDArray[np.intp]


# fmt: off
@overload
def unique(ar: ArrayLike, return_index: Literal[False] = ..., return_inverse: Literal[False] = ...,
           return_counts: Literal[False] = ..., axis: int | None = ..., *, equal_nan: bool = ...,
           sorted: bool = ...) -> NDArray[Any]: ...
@overload
def unique(ar: ArrayLike, return_index: Literal[True], return_inverse: bool = ..., return_counts: bool = ...,
           axis: int | None = ..., *, equal_nan: bool = ..., sorted: bool = ...) -> _Arrays: ...
@overload
def unique(ar: ArrayLike, return_index: bool = ..., *, return_inverse: Literal[True],
           return_counts: bool = ..., axis: int | None = ..., equal_nan: bool = ...,
           sorted: bool = ...) -> _Arrays: ...
@overload
def unique(ar: ArrayLike, return_index: bool = ..., return_inverse: bool = ..., *,
           return_counts: Literal[True], axis: int | None = ..., equal_nan: bool = ...,
           sorted: bool = ...) -> _Arrays: ...
@overload
def unique(ar: ArrayLike, return_index: bool = ..., return_inverse: bool = ...,
           return_counts: bool = ..., axis: int | None = ..., *, equal_nan: bool = ...,
           sorted: bool = ...) -> Any: ...
# fmt: on
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements of `ar`, or its distinct slices along `axis`, as `numpy.unique` gives them.

    Along an axis, `equal_nan` also merges slices that hold NaN, and NaN sorts last in float16 too.

    Returns:
        The values alone, or a tuple of the values and those asked for among index, inverse and counts,
        in that order.
    """
    if _api.tracing is not None and _api.tracing.is_dynamo_compiling():  # it would trace into the kernels
        given = (ar, return_index, return_inverse, return_counts, axis)
        return _api.tracing.untraced(unique, *given, equal_nan=equal_nan, sorted=sorted)
    array: Any = ar if hasattr(ar, "__array_function__") else np.asanyarray(ar)
    index, inverse, counts, equal_nan = map(bool, (return_index, return_inverse, return_counts, equal_nan))
    if not _suits_tuned(array, axis, equal_nan):
        answer = try_unique(array, index, inverse, counts, axis, equal_nan=equal_nan)
        if not isinstance(answer, str):
            return answer
        # Only what differs from the default, since an array that overrides `unique` may lack the others.
        keywords: Any = ({} if axis is None else {"axis": axis}) | ({} if equal_nan else {"equal_nan": False})
        keywords |= {"sorted": False} if not sorted and _NUMPY_TAKES_SORTED else {}
        function: Any = _in_one_task if is_dask(array) else _numpy_unique
        return function(array, index, inverse, counts, **keywords)
    dim = None if axis is None else normalize_axis_index(axis, array.ndim)
    outputs = _api.unique(array, sorted, inverse, counts, dim, return_index=index, equal_nan=equal_nan)
    return (outputs[0], outputs[-1], *outputs[1:-1]) if index else outputs  # NumPy's index comes second


def unique_values(x: ArrayLike, /) -> NDArray[Any]:
    """The distinct elements, in any order. Each NaN is distinct."""
    return unique(x, equal_nan=False, sorted=False)


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """The distinct elements and how often each occurs. Each NaN is distinct."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """The distinct elements and each element's position among them. Each NaN is distinct."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """The distinct elements, their first positions, the inverse and the counts. Each NaN is distinct."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def _in_one_task(array: Any, index: bool, inverse: bool, counts: bool, **keywords: Any) -> Any:
    """NumPy's answer for a Dask array, as lazy arrays. Dask's own `unique` lacks `axis` and `equal_nan`."""
    import dask.array

    axis = None if "axis" not in keywords else normalize_axis_index(keywords["axis"], array.ndim)
    task = dask.delayed(unique)(array, index, inverse, counts, **keywords)
    lengths = (
        [np.nan] if axis is None else [np.nan if n == axis else size for n, size in enumerate(array.shape)]
    )
    if not (index or inverse or counts):
        return dask.array.from_delayed(task, tuple(lengths), array.dtype)
    positions = array.shape if axis is None else (array.shape[axis],)
    shapes = [
        tuple(lengths),
        *itertools.compress([(np.nan,), positions, (np.nan,)], [index, inverse, counts]),
    ]
    return tuple(
        dask.array.from_delayed(task[n], shape, np.intp if n else array.dtype)
        for n, shape in enumerate(shapes)
    )


def _suits_tuned(array: Any, axis: int | None, equal_nan: bool) -> bool:
    if is_dask(array):
        return _is_numeric(array.dtype)
    if type(array) not in (np.ndarray, np.memmap) or not array.size or not _is_numeric(array.dtype):
        return False
    if array.dtype.kind != "c" or (equal_nan and axis is not None and array.ndim > 1):
        return True
    # NumPy orders complex NaNs by which part is NaN, and keeps the least instead of the first.
    return not np.isnan(array).any()


@functools.lru_cache(64)
def _is_numeric(dtype: Any) -> bool:
    return dtype.name in ALL_DTYPES
