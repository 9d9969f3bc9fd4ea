"""`frac` on a contiguous vector."""

from __future__ import annotations

import numpy as np
from numba import uint16, uint32

from ...contract import Array
from ..keys import Codec
from . import threads
from .jit import kernel, kernel_by_width
from .machine import at, trailing_zeros

_HALF = np.dtype(np.uint16)


def frac(numbers: Array, codec: Codec) -> Array:
    out, parts = np.empty(len(numbers), numbers.dtype), threads.split(len(numbers))
    if codec.width == 2:
        threads.run(_subtract_halves, parts, numbers.view(_HALF), out.view(_HALF), codec.limit)
    else:
        threads.run(_subtract(codec.width), parts, numbers, out)
    return out


@kernel
def _subtract_halves(words: Array, out: Array, infinity: int, start: int, stop: int) -> None:
    """Numba has no 16-bit floats, so magnitudes from 1 up move into a float32's bits and back, exactly."""
    source, target, inf = at(words, start), at(out, start), uint32(infinity)
    one, shift = uint32(inf & inf >> 1), uint32(23 - trailing_zeros(infinity) & 31)
    bias = uint32(0x3F800000 - (one << shift))
    for i in range(stop - start):
        word, magnitude = uint32(source[i]), uint32(source[i] & 0x7FFF)
        wide = np.uint32(uint32(magnitude << shift) + bias).view(np.float32)
        bits = np.float32(wide - np.trunc(wide)).view(np.uint32)
        fraction = uint32(uint32(bits - bias) >> shift | word & 0x8000) if bits else uint32(0)
        if magnitude < one:
            fraction = word if magnitude else uint32(0)
        target[i] = uint16(uint32(word | inf >> 1) if magnitude >= inf else fraction)


@kernel_by_width
def _subtract(numbers: Array, out: Array, start: int, stop: int) -> None:
    source, target = at(numbers, start), at(out, start)
    for i in range(stop - start):
        target[i] = source[i] - np.trunc(source[i])
