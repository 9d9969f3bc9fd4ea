"""Which entries an input is made of. Each function returns a table of the given (entries, width) shape.

Reproducers quote these functions, so each may use NumPy and nothing else.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.random import Generator


def ramp(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """A small range around zero, ascending."""
    k, width = shape
    base = max(2, int(np.ceil(k ** (1 / min(width, 3)))))
    powers = np.minimum(np.arange(width)[::-1], 3)
    digits = np.arange(k)[:, None] // base**powers % base - (0 if dtype.kind == "u" else base // 3)
    return (digits if dtype.kind in "iu" else digits * 0.375).astype(dtype)


def counted(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Distinct entries, ascending. `arg` names the range of their values, and the columns that vary."""
    k, width = shape
    values, columns = arg
    size = 8 * dtype.itemsize
    digits = min(width, 3) if columns == "all" else min(max(width - 1, 1), 2)
    base = max(2, int(np.ceil(k ** (1 / digits) - 1e-9)))
    is_integer = dtype.kind in "iu"
    steps = np.arange(base, dtype=np.uint64)
    word = f"u{dtype.itemsize}"
    alphabet: np.ndarray
    if values == "from zero":
        alphabet = steps
    elif values == "up to -0.0":  # and no 0.0, which would make either zero a legal answer
        alphabet = -np.arange(base, dtype=np.float64)
    elif values == "around zero":
        alphabet = (np.arange(base) - base // 2) * (1 if is_integer else 0.25)
    elif values == "far from zero":
        start = int(np.iinfo(dtype).max) + 1 - base if is_integer else 2 ** (size - 2)
        alphabet = (steps + np.uint64(start)).astype(word).view(dtype)
    elif values == "high bits":
        alphabet = (steps << np.uint64(size - (base - 1).bit_length())).astype(word).view(dtype)
    elif values in ("gaps", "48 bits"):  # a range of 2**bits values or one more, with both of its ends
        bits = int(rng.integers(*((base.bit_length() + 1, 31) if values == "gaps" else (32, 63))))
        alphabet = np.arange(base) * (2**bits // base) + rng.integers(0, 2**bits // base, base)
        alphabet[[0, -1]] = 0, 2**bits - rng.integers(2)
        alphabet -= rng.integers(2 if dtype.kind == "i" else 1) * 2 ** (bits - 1)
    else:  # spread over all the bits, or over 32; floats stay finite and normal
        size = 32 if values == "32 bits" else size
        gap, start = (2**size // base, 0) if is_integer else (2 ** (size - 2) // base, 2 ** (size - 3))
        words = steps * np.uint64(gap) + rng.integers(0, gap, base, np.uint64) + np.uint64(start)
        words |= rng.integers(0, 1 if is_integer else 2, base, np.uint64) << np.uint64(size - 1)
        alphabet = words.astype(f"u{size // 8}").view(f"{dtype.kind}4" if values == "32 bits" else dtype)
    if width == 1:
        return np.sort(alphabet.astype(dtype))[:k, None]
    picks = rng.integers(0, base, shape) if columns == "all" and width > 3 else np.ones(shape, np.int64)
    first = width - digits if columns == "last" else 0
    picks[:, first : first + digits] = np.arange(k)[:, None] // base ** np.arange(digits)[::-1] % base
    return np.sort(alphabet.astype(dtype))[picks]


def grid(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Whole numbers from 0 up to `arg`."""
    return rng.integers(0, arg or 100, shape).astype(dtype)


def outlier(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """A small range, except for entry 0, which lies far above or below it."""
    table = rng.integers(1, 100, shape).astype(dtype)
    far = 2 ** (8 * dtype.itemsize - 1) - 1 if dtype.kind in "iu" else 200.0
    table[0, rng.integers(shape[1])] = far if dtype.kind == "u" or rng.random() < 0.5 else -far
    return table


def any_bits(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Random bits, kept finite and normal; then the bit patterns in `arg`, scattered among them."""
    bits = rng.integers(0, 2 ** (8 * dtype.itemsize), shape, f"u{dtype.itemsize}")
    if dtype.kind not in "iu":  # the exponent's top two bits are made to differ
        top = bits.dtype.type(1 << (8 * dtype.itemsize - 2))
        bits = bits & ~top | ~(bits << 1) & top
    if arg:
        bits.flat[rng.integers(0, bits.size, 3 * len(arg))] = np.array(3 * arg, bits.dtype)
    return bits.view(dtype)


def chosen(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Only the bit patterns in `arg`."""
    bits = rng.choice(np.array(arg, f"u{dtype.itemsize}"), shape)
    bits[: len(arg), -1] = np.array(arg, bits.dtype)[: shape[0]]
    return bits.view(dtype)


def neighbours(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Consecutive bit patterns from `arg` on, which any rounding or tolerance merges."""
    steps = rng.integers(0, 2, shape, np.uint64)
    steps[:, -1] = np.arange(shape[0])
    return (steps + np.uint64(arg)).astype(f"u{dtype.itemsize}").view(dtype)


def magnitudes(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Both signs, at every scale up to 2**arg."""
    return (rng.uniform(-1, 1, shape) * 2.0 ** rng.integers(0, arg + 1, shape)).astype(dtype)


def one_place(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """One row, and copies of it that differ in a single column: the last, the first, then any."""
    k, width = shape
    table = np.tile(rng.integers(1, 7, width), (k, 1))
    columns = np.resize(np.r_[width - 1, 0, rng.permutation(width)], k - 1)
    table[np.arange(1, k), columns] += rng.choice([-1, 1], k - 1)
    return table.astype(dtype)


def anagrams(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """The same elements in different orders: equal in their sum, product and xor."""
    return rng.permuted(np.tile(np.arange(shape[1]) % 13, (shape[0], 1)), axis=1).astype(dtype)


def thue_morse(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Two rows that collide in every polynomial hash modulo 2**64, given 2048 columns."""
    row = np.bitwise_count(np.arange(shape[1])) % 2
    return ((row + np.arange(shape[0])[:, None]) % 2).astype(dtype)


def spans(rng: Generator, shape: tuple[int, int], dtype: np.dtype, arg: Any) -> np.ndarray:
    """Each column at the ends and the middle of its (low, high) range in `arg`."""
    table = np.empty(shape, dtype)
    for column, (low, high) in enumerate(arg):
        middle = low + (high - low + 1) // 2
        marks = [min(max(mark, low), high) for mark in (low, high, middle, low + 1, high - 1, middle - 1)]
        table[:, column] = rng.choice(np.array(marks, dtype), shape[0], p=[0.3, 0.3, 0.2, 0.1, 0.05, 0.05])
        table[:2, column] = np.array(marks[:2], dtype)
    return table
