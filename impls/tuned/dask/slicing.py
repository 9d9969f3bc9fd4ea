"""Between a block and its entries, which are the rows of a matrix."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...arrays import dtype_name
from ...contract import Array


class Slicing(NamedTuple):
    dtype: Any
    dim: int | None
    others: tuple[int, ...]
    """The shape of a slice along `dim`; empty for a flat call."""

    @classmethod
    def of(cls, x: Array, dim: int | None) -> Slicing:
        return cls(x.dtype, dim, () if dim is None else x.shape[:dim] + x.shape[dim + 1 :])

    @property
    def row_bytes(self) -> int:
        return int(math.prod(self.others) * self.dtype.itemsize)

    def along(self, per_axis: tuple[Any, ...]) -> tuple[Any, ...]:
        """Of something with an item for each axis of the input, the items for the inverse's axes."""
        return per_axis if self.dim is None else (per_axis[self.dim],)

    def rows(self, block: Array) -> Array:
        """In native byte order."""
        block = checked(block, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)
        if self.dim is None:
            return block.reshape(-1, 1)
        return np.moveaxis(block, self.dim, 0).reshape(block.shape[self.dim], math.prod(self.others))

    def block(self, rows: Array) -> Array:
        slices = rows.astype(self.dtype, copy=False).reshape(len(rows), *self.others)
        return np.moveaxis(slices, 0, self.dim) if self.dim else slices

    def chunks(self, lengths: tuple[float, ...]) -> tuple[tuple[float, ...], ...]:
        """The chunks of values whose blocks have these numbers of entries."""
        whole = [(length,) for length in self.others]
        return (*whole[: self.dim or 0], lengths, *whole[self.dim or 0 :])


def checked(block: object, dtype: Any) -> Array:
    """A Dask array only promises its blocks' type and dtype, and nothing holds it to that."""
    check_block_type(block)
    array = np.asarray(block)
    if array.size and dtype_name(array.dtype) != dtype_name(dtype):
        raise TypeError(f"the Dask array claims dtype {dtype}, but one of its blocks is {array.dtype}")
    return array


def check_block_type(block: object) -> None:
    if isinstance(block, np.ma.MaskedArray):
        raise TypeError("masked blocks would lose their masks: fill them with dask.array.ma.filled")
    if not isinstance(block, np.ndarray | np.generic | int | float | complex):
        kind = type(block)
        raise TypeError(f"a Dask array's blocks must be NumPy arrays, not {kind.__module__}.{kind.__name__}")
