"""`frac` on a contiguous vector."""

from __future__ import annotations

import functools

import numpy as np

from ...contract import Array
from . import threads
from .jit import kernel, kernel_by_width
from .machine import at

_HALF = np.dtype(np.uint16)


def frac(numbers: Array) -> Array:
    out, parts = np.empty(len(numbers), numbers.dtype), threads.split(len(numbers))
    if numbers.itemsize == 2:
        threads.run(_look_up, parts, _table(numbers.dtype), numbers.view(_HALF), out.view(_HALF))
    else:
        threads.run(_subtract(numbers.itemsize), parts, numbers, out)
    return out


@functools.cache
def _table(dtype: np.dtype) -> Array:
    """The answer for every 16-bit float, since Numba has no arithmetic on them."""
    with np.errstate(invalid="ignore"):
        wide = np.arange(1 << 16, dtype=_HALF).view(dtype).astype(np.float32)
        return (wide - np.trunc(wide)).astype(dtype).view(_HALF)


@kernel
def _look_up(table: Array, words: Array, out: Array, start: int, stop: int) -> None:
    source, target = at(words, start), at(out, start)
    for i in range(stop - start):
        target[i] = table[source[i]]


@kernel_by_width
def _subtract(numbers: Array, out: Array, start: int, stop: int) -> None:
    source, target = at(numbers, start), at(out, start)
    for i in range(stop - start):
        target[i] = source[i] - np.trunc(source[i])
