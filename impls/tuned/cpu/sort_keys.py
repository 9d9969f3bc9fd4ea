"""Turns strings, bytes, void and records into rows of integers that sort as NumPy sorts the originals."""

from __future__ import annotations

import itertools
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .extension import native

Array: TypeAlias = NDArray[Any]

NAT = np.iinfo(np.int64).min
_NARROWED_FROM = 40_000  # characters; fewer do not repay the passes that narrow them
_FOLDED_ROWS = 64
_SAMPLED_PAIRS = 32
_MAX_FOR_ARGMIN = 4096  # elements; it copies an array that is strided or read-only


class DeclinedError(Exception):
    """We cannot give NumPy's answer bit for bit. The message says why, in a few words."""


def sort_keys(elements: Array, first_is_kept: bool) -> Array:
    """A row of integers for each of the contiguous 1-d `elements`.

    `first_is_kept` says that NumPy would sort stably, so that equal elements may differ in their bits.
    """
    if _is_record(elements.dtype):
        return np.stack(_record_columns(elements, first_is_kept)).T
    if elements.dtype.kind == "O":
        return _string_ranks(elements)[:, None]
    return _characters(elements)


def as_bits(array: Array) -> Array:
    """A view as signed integers of the same width and byte order."""
    return array.view(f"{array.dtype.byteorder}i{array.itemsize}")


def _min(array: Array) -> Any:
    """As `array.min()`, which takes two microseconds longer to start. NaN if there is one."""
    if array.size > _MAX_FOR_ARGMIN:
        return array.min()
    return array.item(array.argmin())


def has_negative_zero(floats: Array) -> bool:
    """Its bits are those of the least signed integer."""
    return int(_min(as_bits(floats))) == -(1 << (8 * floats.itemsize - 1))


def has_nan(floats: Array) -> bool:
    return math.isnan(_min(floats))


def _is_record(dtype: np.dtype[Any]) -> bool:
    """A number or string may have fields too, but NumPy sorts it as a whole."""
    return dtype.kind == "V" and dtype.names is not None


def _characters(elements: Array) -> Array:
    """The code points of strings, or the bytes of bytes and void. Padding is 0, and so sorts first."""
    dtype = elements.dtype
    if not dtype.itemsize or not issubclass(dtype.type, (np.str_, np.bytes_, np.void)):
        raise DeclinedError(f"dtype {dtype}")
    characters = elements.view(f"{dtype.byteorder}u4" if dtype.kind == "U" else "u1").reshape(
        len(elements), -1
    )
    if characters.size < _NARROWED_FROM:
        return characters
    bits = _bits_by_column(characters)
    width = np.flatnonzero(bits).max(initial=0) + 1
    return characters.astype(np.min_scalar_type(bits.max()), copy=False)[:, :width]


def _bits_by_column(matrix: Array) -> Array:
    """The bitwise OR of each column. Rows are first laid side by side, since NumPy is slow on short ones."""
    folded = len(matrix) - len(matrix) % _FOLDED_ROWS
    partial = np.bitwise_or.reduce(matrix[:folded].reshape(-1, _FOLDED_ROWS * matrix.shape[1]))
    return np.bitwise_or.reduce(np.concatenate([partial.reshape(_FOLDED_ROWS, -1), matrix[folded:]]))


def _string_ranks(objects: Array) -> Array:
    if _seem_distinct_and_sorted(objects):  # NumPy's sort then takes less time than a dictionary
        raise DeclinedError("strings that are sorted already")
    if (numbered := native.number_strings(objects)) is None:
        raise DeclinedError("objects other than str")
    strings, codes = numbered
    ranks = np.empty(len(strings), np.int64)
    ranks[sorted(range(len(strings)), key=strings.__getitem__)] = np.arange(len(strings))
    return ranks.take(codes)


def _seem_distinct_and_sorted(objects: Array) -> bool:
    """Judged by evenly spaced pairs of neighbours."""
    step = len(objects) // _SAMPLED_PAIRS
    if step < 2:
        return False
    sample = itertools.chain.from_iterable(zip(objects[::step], objects[1::step], strict=False))
    return all(type(a) is type(b) is str and a < b for a, b in itertools.pairwise(sample))


def _record_columns(field: Array, first_is_kept: bool) -> list[Array]:
    """Columns of uint64, field after field. The padding between fields is left out."""
    dtype = field.dtype
    if field.ndim > 1:
        raise DeclinedError("a field that is an array")
    if _is_record(dtype) and dtype.names:
        return [column for name in dtype.names for column in _record_columns(field[name], first_is_kept)]
    if dtype.type in (np.datetime64, np.timedelta64):
        check_no_nat(field)
        return [_unsigned(as_bits(field))]
    if issubclass(dtype.type, np.signedinteger):
        return [_unsigned(field)]
    if issubclass(dtype.type, np.unsignedinteger):
        return [field.astype(np.uint64)]
    if dtype.type is np.bool:
        check_bools(field)
        return [field.astype(np.uint64)]
    if dtype.type in (np.float16, np.float32, np.float64):
        return [_unsigned(_float_ranks(field, first_is_kept))]
    return _packed(_characters(np.ascontiguousarray(field)))


def check_bools(bools: Array) -> None:
    if bools.view(np.uint8).max() > 1:
        raise DeclinedError("bools stored as bytes above 1")


def check_one_zero(floats: Array) -> None:
    if has_negative_zero(floats) and np.count_nonzero(as_bits(floats)) < floats.size:
        raise DeclinedError("both -0.0 and 0.0")


def check_no_nat(times: Array) -> None:
    if _min(as_bits(times)) == NAT:
        raise DeclinedError("NaT that NumPy keeps apart")


def _unsigned(signed: Array) -> Array:
    """As uint64 in the same order."""
    return np.bitwise_xor(signed, NAT, dtype=np.int64).view(np.uint64)


def _float_ranks(floats: Array, first_is_kept: bool) -> Array:
    """Signed integers in the order of the floats. Both zeros become 0."""
    if has_nan(floats):
        raise DeclinedError("NaN in a record")
    if not first_is_kept:
        check_one_zero(floats)
    bits = as_bits(floats)
    return np.sign(bits) * (bits & np.iinfo(bits.dtype).max)


def _packed(characters: Array) -> list[Array]:
    """Columns of uint64 that hold several characters each, the first in the highest bits."""
    rows, width = characters.shape
    padded = np.zeros((rows, width + -width % (8 // characters.itemsize)), f">u{characters.itemsize}")
    padded[:, :width] = characters
    return list(padded.view(">u8").astype(np.uint64).T)
