"""`frac` on words."""

from __future__ import annotations

import functools

import numpy as np

from ...arrays import numpy_dtype
from ...contract import Array
from . import threads
from .jit import kernel, kernel_by_width


def frac(words: Array, dtype: str) -> Array:
    out = np.empty(len(words), words.dtype)
    parts = threads.split(len(words))
    if words.itemsize == 2:
        threads.run(_look_up, parts, _table(dtype), words, out)
    else:
        threads.run(_subtract(words.itemsize), parts, words.view(dtype), out.view(dtype))
    return out


@functools.cache
def _table(dtype: str) -> Array:
    """The answer for every 16-bit float, since Numba has no arithmetic on them."""
    with np.errstate(invalid="ignore"):
        wide = np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype)).astype(np.float32)
        return (wide - np.trunc(wide)).astype(numpy_dtype(dtype)).view(np.uint16)


@kernel
def _look_up(table: Array, words: Array, out: Array, start: int, stop: int) -> None:
    source, target = words[start:stop], out[start:stop]
    for i in range(len(source)):
        target[i] = table[source[i]]


@kernel_by_width
def _subtract(numbers: Array, out: Array, start: int, stop: int) -> None:
    source, target = numbers[start:stop], out[start:stop]
    for i in range(len(source)):
        target[i] = source[i] - np.trunc(source[i])
