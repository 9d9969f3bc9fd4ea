"""Facts about an input. Each is computed on first use, and reused for every answer to that input."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from . import keys as k


class InputFacts:
    """An input, cut into entries along `dim`. Equal entries form a class; here NaN equals NaN."""

    def __init__(self, x: np.ndarray, dim: int | None, others: Sequence[np.ndarray] = ()) -> None:
        self.others = tuple(others)
        """The operator's further inputs."""
        self.x = x if x.dtype.isnative else x.astype(x.dtype.newbyteorder("="))
        self.dim = None if dim is None else dim % x.ndim
        self.length = x.size if dim is None else x.shape[dim]
        self._ranked: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def keys(self) -> np.ndarray:
        return self.keys_of(self.x)

    def keys_of(self, values: np.ndarray) -> np.ndarray:
        return k.ordered(k.entries(values, self.dim))

    def learn_from(self, value_keys: np.ndarray, inverse: np.ndarray) -> None:
        """Skips the sort, if an answer's inverse rebuilds the input from all of its values."""
        if self._ranked is not None or not inverse.size or inverse.min() < 0:
            return
        if inverse.max() >= len(value_keys) or not np.array_equal(value_keys.take(inverse, 0), self.keys):
            return
        used = np.zeros(len(value_keys), bool)
        used[inverse] = True
        if used.all():
            distinct, ranks = k.rank(value_keys)
            self._ranked = distinct, inverse.copy() if distinct is value_keys else ranks[inverse]

    @property
    def classes(self) -> np.ndarray:
        """Each entry's class, numbered in ascending order."""
        if self._ranked is None:
            self._ranked = k.rank(self.keys)
        return self._ranked[1]

    @cached_property
    def census(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's key, and its number of entries."""
        if self._ranked is None and self.keys.shape[1] == 1:  # a plain sort is far cheaper than ranking
            in_order = np.sort(self.keys, axis=0, kind="stable" if self.keys.itemsize == 1 else None)
            starts = np.flatnonzero(k.run_starts(in_order))
            return in_order[starts], np.diff(starts, append=self.length)
        counts = np.bincount(self.classes)
        assert self._ranked is not None
        return self._ranked[0], counts

    @cached_property
    def first(self) -> np.ndarray:
        """Where each class first occurs."""
        return first_positions(self.classes, len(self.census[1]))

    @cached_property
    def zero_signs(self) -> set[str]:
        return zero_signs(self.x)


def first_positions(labels: np.ndarray, count: int) -> np.ndarray:
    """Where each of `count` labels first occurs; `len(labels)` for one that does not."""
    first = np.full(count, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    return first


def zero_signs(x: np.ndarray) -> set[str]:
    """Which of the two zeros `x` holds."""
    if not k.is_inexact(x.dtype) or k.has_one_zero(x.dtype):
        return set()
    bits = k.bits_of(x[~k.is_nan(x)] if x.dtype.kind == "c" else x)
    return {name for name, pattern in (("0.0", 0), ("-0.0", k.sign_bit(bits))) if (bits == pattern).any()}
