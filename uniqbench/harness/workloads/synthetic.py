"""Arrays of any shape and dtype with an exact number of uniques."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from uniqbench.impls.arrays import finfo, numpy_dtype, part_dtype

from .generators import Data

_MAX_CODES = 2**62  # within what Generator.choice takes


class Integers:
    """The integers, or bools, in [low, high). Each has a code from 0 up to `count`."""

    def __init__(self, dtype: np.dtype, bounds: tuple[float, float] | None) -> None:
        minimum, maximum = (
            (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
        )
        low, high = map(math.ceil, bounds or (minimum, maximum + 1))
        if low < minimum or high > maximum + 1:
            raise ValueError(f"{dtype.name} holds only the range {minimum}:{maximum + 1}")
        self.dtype, self._low, self.count = dtype, low, high - low

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Data:
        return rng.integers(self._low, self._low + self.count, shape, self.dtype)

    def decode(self, codes: Data) -> Data:
        return (codes + np.uint64(self._low % 2**64)).astype(self.dtype)


class Floats:
    """The finite floats in [low, high), with one zero. Without bounds, draws are standard normal."""

    def __init__(self, dtype: np.dtype, bounds: tuple[float, float] | None) -> None:
        self.dtype, self._bounds, largest = dtype, bounds, float(finfo(dtype).max)
        if bounds and max(map(abs, bounds)) > largest:
            raise ValueError(f"{dtype.name} holds only the range {-largest:g}:{largest:g}")
        low, high = map(self._rank, bounds or (-largest, largest))
        self._low, self.count = low, high - low + (not bounds)

    def _rank(self, number: float) -> int:
        """How many floats lie between zero and the least float that is not below `number`, with its sign."""
        nearest = np.array([abs(number)], np.float64).astype(self.dtype)
        sign = -1 if number < 0 else 1
        return sign * int(nearest.view(f"u{nearest.itemsize}")[0]) + (sign * float(nearest[0]) < number)

    def draw(self, rng: Generator, shape: tuple[int, ...]) -> Data:
        if self._bounds is None:
            return rng.standard_normal(shape).astype(self.dtype)
        (low, high), share = self._bounds, rng.random(shape)
        ends = self.decode(np.array([0, self.count - 1], np.uint64)).astype(np.float64)
        return np.clip(low * (1 - share) + high * share, *ends).astype(self.dtype)

    def decode(self, codes: Data) -> Data:
        ranks = (codes + np.uint64(self._low % 2**64)).view(np.int64)
        sign = (ranks < 0).astype(np.uint64) << np.uint64(8 * self.dtype.itemsize - 1)
        return (abs(ranks).view(np.uint64) | sign).astype(f"u{self.dtype.itemsize}").view(self.dtype)


@dataclass(frozen=True)
class Recipe:
    """An entry is an element, or a slice along `dim`."""

    shape: tuple[int, ...]
    dtype: str
    dim: int | None = None
    bounds: tuple[float, float] | None = None
    uniques: int | None = None
    """None draws every element on its own."""
    skew: float = 0.0
    """An entry's frequency falls as its rank to this power."""

    @property
    def entries(self) -> int:
        return math.prod(self.shape) if self.dim is None else self.shape[self.dim]

    @property
    def values(self) -> Integers | Floats:
        """Raises ValueError if the bounds do not fit the dtype."""
        part = part_dtype(self.dtype)
        return (Integers if part.kind in "biu" else Floats)(part, self.bounds)

    @property
    def max_uniques(self) -> int:
        return int(min(self.entries, self.values.count ** min(self._width, 64)))

    @property
    def _width(self) -> int:
        """The numbers in an entry. A complex element has two."""
        return math.prod(self.shape) // self.entries * (2 if self.dtype.startswith("complex") else 1)

    def make(self, rng: Generator) -> Data:
        n = self.entries
        if self.uniques is None and not self.skew:
            rows = self.values.draw(rng, (n, self._width))
        else:
            k, sure = self.uniques or self.max_uniques, int(self.uniques is not None)
            weights = np.arange(1, k + 1, dtype=np.float64) ** -self.skew
            picks = np.repeat(np.arange(k), sure + rng.multinomial(n - sure * k, weights / weights.sum()))
            rows = _distinct(rng, self.values, k, self._width).take(rng.permutation(picks), axis=0)
        x = rows.view(numpy_dtype(self.dtype))
        if self.dim is None:
            return x.reshape(self.shape)
        return np.moveaxis(x.reshape(n, *np.delete(self.shape, self.dim)), 0, self.dim)

    def make_runs(self, rng: Generator, length: int) -> Data:
        """Each entry that is drawn stands `length` times in a row. The last run may be shorter."""
        if length == 1:
            return self.make(rng)
        run_of = np.arange(self.entries) // min(length, self.entries)
        runs = int(run_of[-1]) + 1
        if self.dim is None:
            return replace(self, shape=(runs,)).make(rng)[run_of].reshape(self.shape)
        shape = (*self.shape[: self.dim], runs, *self.shape[self.dim + 1 :])
        return replace(self, shape=shape).make(rng).take(run_of, self.dim)


def _distinct(rng: Generator, values: Integers | Floats, k: int, width: int) -> Data:
    """`k` different rows, in random order. Their last columns spell different numbers in base `count`."""
    count, decode = values.count, values.decode
    if isinstance(values, Floats):
        # Floats crowd around zero, so only those that a draw gives are used, if there are enough of them.
        drawn = values.draw(rng, (2 * k + 1000,))
        table = np.unique(drawn if drawn.itemsize >= 4 else drawn.astype(np.float32)).astype(values.dtype)
        if len(table) ** min(width, 64) >= k:
            count, decode = len(table), lambda codes: table[codes]
    digits = max((n for n in range(1, min(width, 62) + 1) if count**n <= _MAX_CODES), default=1)
    step = -(-(count**digits) // _MAX_CODES)
    codes = rng.choice(count**digits // step, k, replace=False).astype(np.uint64) * np.uint64(step)
    codes += rng.integers(0, step, k, np.uint64)
    rows = np.empty((k, width), values.dtype)
    rows[:, :-digits] = values.draw(rng, (k, width - digits))
    for column in range(width - 1, width - digits, -1):
        codes, digit = np.divmod(codes, np.uint64(count))
        rows[:, column] = decode(digit)
    rows[:, -digits] = decode(codes)
    return rows
