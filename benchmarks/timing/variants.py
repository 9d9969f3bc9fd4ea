"""The inputs of successive calls: of one distribution but never alike, so that nothing can learn them."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from uniqbench.harness.workloads.generators import Data
from uniqbench.impls import arrays
from uniqbench.impls.contract import Array

from . import inputs, rare, timer
from .cases import BenchCase
from .inputs import Draw

_MAX_SHUFFLED = 2**16  # entries; a branch predictor cannot learn more, so rotating them is enough
_MIN_ALTERED = 100  # entries; among fewer, one repeated entry would change the distribution
_ENDS_RARE_EVERY = 4  # variants; chance alone would seldom expose a kernel that skips a short tail


class Variants:
    """A case's inputs by number, the same in every process. Number 0 is the workload or the file as it is.

    A positive number is one of the stored draws, reordered as far as its kind allows, and usually without one
    of its rare entries, so that the set of values changes. One entry is also replaced by another, which
    defeats a cache whose key ignores the order.

    A negative number is a probe, for an input with too few uniques to have rare entries. A probe has them
    all the same. That changes the distribution, so probes are checked but never timed.
    """

    def __init__(self, case: BenchCase, folder: Path) -> None:
        self._case, self._order = case, case.entry_order
        layout = np.asarray if case.device == "cpu" else functools.partial(np.asarray, order="C")
        self.first: list[Data] = list(map(layout, inputs.load(folder)))
        self._draws = inputs.draws(folder)
        self._random = np.random.RandomState()  # unlike a Generator's, its numbers are the same in any NumPy
        self._length = len(rare.entries(self.first[0], case.dim))
        self.small = self.first[0].size <= _MAX_SHUFFLED
        self.needs_probes = not all(draw.rare for draw in self._draws)

    def on_host(self, number: int) -> list[Data]:
        if number == 0:
            return [x.copy(order="K") for x in self.first]
        return self._make(abs(number), self._draws if number > 0 else [self._probe], np)

    def on_device(self, number: int, library: str) -> list[Array]:
        """New arrays. Large ones for a GPU are made there, since an upload takes far longer than a call."""
        if self._case.device == "cpu" or self.small or number <= 0 or timer.gpu_library() != "cupy":
            made = self.on_host(number)
        else:
            made = self._make(number, self._uploaded, importlib.import_module("cupy"))
        return [arrays.convert(x, library, self._case.device) for x in made]

    @functools.cached_property
    def _uploaded(self) -> list[Draw]:
        return [
            draw._replace(arrays=[arrays.convert(x, "cupy", "cuda") for x in draw.arrays])
            for draw in self._draws
        ]

    @functools.cached_property
    def _probe(self) -> Draw:
        x, *others = self._draws[0].arrays
        x = x.copy(order="K")
        return Draw([x, *others], rare.plant(x, self._case.dim, np.random.default_rng(0), force=True))

    def _make(self, number: int, draws: list[Draw], xp: Any) -> list[Array]:
        visit, index = divmod(number, len(draws))
        (x, *others), rare_positions = draws[index]
        self._random.seed(number)
        fresh = xp.empty_like(x)
        source, target = (rare.entries(array, self._case.dim, xp) for array in (x, fresh))
        new_position = self._reorder(source, target, xp)
        # Each visit to a draw leaves out the next of its rare entries, and after the last of them, none.
        if (left_out := visit % (len(rare_positions) + 1)) < len(rare_positions):
            position = rare_positions[left_out]
            target[new_position(position)] = source[position - 1]
        if rare_positions and self._order == "random" and number % _ENDS_RARE_EVERY == 1:
            at = new_position(rare_positions[left_out - 1])
            target[at], target[-1] = target[-1].copy(), target[at].copy()
        if self._length >= _MIN_ALTERED:
            at, other = sorted(self._random.randint(self._length, size=2).tolist())
            if self._order == "random":
                target[at] = target[other]
            else:  # the entries between move up, so that the order holds
                target[at:other] = target[at + 1 : other + 1].copy()
        return [fresh, *(rare.words(y).copy(order="K").view(y.dtype) for y in others)]

    def _reorder(self, source: Array, target: Array, xp: Any) -> Callable[[int], int]:
        """Fills `target` from `source`. Returns a function from an entry's old position to its new one."""
        n = self._length
        if self._order == "random" and n <= _MAX_SHUFFLED:
            permutation = self._random.permutation(n)
            target[...] = source.take(xp.asarray(permutation), axis=0)
            return lambda position: int((permutation == position).argmax())
        cut = 0 if self._order == "fixed" or not n else int(self._random.randint(n))
        target[: n - cut], target[n - cut :] = source[cut:], source[:cut]
        return lambda position: (position - cut) % n
