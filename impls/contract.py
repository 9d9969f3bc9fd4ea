"""What every implementation is asked, and what it answers. Loads no framework."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A torch, NumPy, CuPy, JAX or Dask array."""

DEVICES = ("cpu", "cuda")

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
COMPLEX = ("complex64", "complex128")
REAL_DTYPES = ("bool", *SIGNED, *UNSIGNED, *FLOATS)
ALL_DTYPES = (*REAL_DTYPES, *FLOAT8, *COMPLEX)


class Options(NamedTuple):
    """The arguments of one call, besides the input. An operator ignores those it does not take."""

    sorted: bool = True
    return_inverse: bool = False
    return_counts: bool = False
    dim: int | None = None
    return_index: bool = False
    equal_nan: bool = False
    maintain_order: bool = False
    size: int | None = None
    fill_value: Any = 0

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, by name."""
        defaults = self._field_defaults
        return {name: value for name, value in self._asdict().items() if value != defaults[name]}


class Result(NamedTuple):
    """An operator's outputs, in the order of the public functions. None where not asked for."""

    values: Array
    inverse: Array | None = None
    counts: Array | None = None
    first: Array | None = None
    """Position of each unique's first occurrence (`return_index`)."""
    total: Array | None = None
    """The true number of uniques, 0-d (`size`)."""

    def public(self) -> Any:
        """The values alone, or a tuple of the outputs present: what `torch.unique` returns."""
        values, inverse, counts, first, total = self
        if first is not None or total is not None:
            return tuple(output for output in self if output is not None)
        # The usual cases are spelled out, since a small GPU call counts its microseconds.
        if inverse is None:
            return values if counts is None else (values, counts)
        return (values, inverse) if counts is None else (values, inverse, counts)


Function: TypeAlias = Callable[[Array, Options], Result]


@dataclass(frozen=True)
class Operator:
    name: str
    options: frozenset[str]
    dtypes: tuple[str, ...]


UNIQUE = Operator("unique", frozenset(Options._fields), ALL_DTYPES)
CONSECUTIVE = Operator(
    "unique_consecutive", frozenset({"return_inverse", "return_counts", "dim"}), ALL_DTYPES
)
FRAC = Operator("frac", frozenset(), FLOATS)
OPERATORS = {op.name: op for op in (UNIQUE, CONSECUTIVE, FRAC)}

TORCH_OPTIONS = frozenset({"sorted", "return_inverse", "return_counts", "dim"})
"""The options of `torch.unique`, which every full implementation takes."""


class EmptySliceError(ValueError, RuntimeError):
    """A dim other than the selected one has size zero. Also a RuntimeError, as in torch."""


def check_dtype(op: str, dtype: str) -> None:
    if dtype not in OPERATORS[op].dtypes:
        raise TypeError(f"{op} takes {', '.join(OPERATORS[op].dtypes)}, not {dtype}")


def check_dim(shape: Sequence[int], dim: int) -> int:
    """`dim` as a non-negative int, or the contract's error if `shape` cannot be sliced along it."""
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise TypeError(f"dim must be an int or None, not {type(dim).__name__}")
    dim, rank = operator.index(dim), len(shape)
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for an input of {rank} dimensions")
    dim %= rank
    if 0 in shape and any(length == 0 for axis, length in enumerate(shape) if axis != dim):
        raise EmptySliceError(
            f"shape {tuple(shape)} has a zero-sized dimension other than dim {dim}, so its slices are empty"
        )
    return dim


def check_size(size: int) -> int:
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise TypeError(f"size must be an int or None, not {type(size).__name__}")
    if size < 0:
        raise ValueError(f"size must not be negative, got {size}")
    return operator.index(size)
