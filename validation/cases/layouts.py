"""Every kind of view, as an offset and strides into a flat buffer that is otherwise full of junk."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_JUNK = 0x3B
"""The byte around a view: an ordinary number in every dtype, which no input holds by design."""


class Placement(NamedTuple):
    """Where a view lies in its buffer. All are counted in elements."""

    strides: tuple[int, ...]
    offset: int = 0
    buffer_length: int = 0


def _dense(shape: Sequence[int], order: Sequence[int] | None = None) -> tuple[int, ...]:
    """The strides that pack `shape` with its dims nested in `order`, the outermost first."""
    nested = list(range(len(shape)) if order is None else order)
    inner = {dim: nested[depth + 1 :] for depth, dim in enumerate(nested)}
    return tuple(math.prod(max(shape[d], 1) for d in inner[dim]) for dim in range(len(shape)))


def _broadcast(shape: Sequence[int], dim: int) -> tuple[int, ...]:
    strides = _dense([1 if d == dim else length for d, length in enumerate(shape)])
    return tuple(0 if d == dim else stride for d, stride in enumerate(strides))


def _fortran(shape: Sequence[int]) -> tuple[int, ...]:
    return _dense(shape, range(len(shape))[::-1])


# Name -> the strides for a shape, and the junk on either side. An odd margin misaligns vector loads.
_LAYOUTS: dict[str, tuple[Callable[[Sequence[int]], tuple[int, ...]], int]] = {
    "contiguous": (_dense, 0),
    "offset": (_dense, 3),
    "stepped": (lambda shape: tuple(2 * stride for stride in _dense(shape)), 1),
    "padded": (lambda shape: _dense([length + 1 for length in shape]), 16),
    "transposed": (_fortran, 0),
    "channels-last": (lambda shape: _dense(shape, sorted(range(len(shape)), key=lambda d: d == 1)), 0),
    "transposed-slice": (lambda shape: tuple(3 * s for s in _fortran([n + 2 for n in shape])), 5),
    "broadcast-first": (lambda shape: _broadcast(shape, 0), 2),
    "broadcast-last": (lambda shape: _broadcast(shape, len(shape) - 1), 0),
    "overlapping": (lambda shape: (1,) * len(shape), 0),
    "reversed": (lambda shape: tuple(-stride for stride in _dense(shape)), 1),
    "read-only": (_dense, 0),
}
VIEWS = tuple(_LAYOUTS)[1:]
SELF_OVERLAPPING = ("broadcast-first", "broadcast-last", "overlapping")
_INEXPRESSIBLE = {"torch": ("reversed", "read-only"), "cupy": ("read-only",), "numpy": (), "jax": VIEWS}


def expressible(layout: str, library: str) -> bool:
    return layout not in _INEXPRESSIBLE[library]


def placement(layout: str, shape: Sequence[int]) -> Placement:
    strides_for, margin = _LAYOUTS[layout]
    strides = strides_for(shape)
    if 0 in shape:
        return Placement(strides, margin, 2 * margin)
    reach = [stride * (length - 1) for stride, length in zip(strides, shape, strict=True)]
    below = -sum(step for step in reach if step < 0)
    return Placement(strides, margin + below, sum(map(abs, reach)) + 1 + 2 * margin)


def view(buffer: np.ndarray, shape: Sequence[int], where: Placement) -> np.ndarray:
    size = buffer.itemsize
    return np.ndarray(
        shape, buffer.dtype, buffer.view("u1"), where.offset * size, [s * size for s in where.strides]
    )


def junk_byte(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "b" else _JUNK


def lay_out(x: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """A buffer that holds `x`, and what its view reads: `x`, unless the view overlaps itself."""
    if layout == "contiguous":
        return np.ascontiguousarray(x).reshape(-1), x
    where = placement(layout, x.shape)
    buffer = np.full(where.buffer_length * x.itemsize, junk_byte(x.dtype), np.uint8).view(x.dtype)
    visible = view(buffer, x.shape, where)
    visible[...] = x
    return buffer, visible.copy() if layout in SELF_OVERLAPPING else x
