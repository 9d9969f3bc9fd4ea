"""Makes a failing case as small and as plain as it can be while it still fails in the same way."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from uniqbench.impls.contract import Options

from ..cases.inputs import Drawn, Literal, Repeated
from ..cases.model import Case, built
from ..laws import keys

_LONGEST_LITERAL = 256
_MOST_PIECES = 32


def shrink(case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    """Never makes an input empty or 0-d, since those fail for reasons of their own."""
    if isinstance(case.input, Repeated):
        return case
    shrinker = _Shrinker(case, still_fails, time.monotonic() + seconds)
    shrinker.simplify_call()
    if case.elements and case.family != "errors":
        shrinker.narrow_window()
        recipe = shrinker.case
        before = None
        while before != shrinker.case:
            before = shrinker.case
            shrinker.drop_dims()
            shrinker.drop_pieces()
            if shrinker.case.elements <= _LONGEST_LITERAL:
                shrinker.simplify_values()
                shrinker.simplify_call()
        # A long literal is worse than the few lines that generate its source, unless it is much shorter.
        size = shrinker.case.elements
        if (
            isinstance(recipe.input, Drawn)
            and size > _LONGEST_LITERAL
            and (size > 2048 or 2 * size > recipe.elements)
        ):
            return recipe
    return shrinker.case


class _Shrinker:
    def __init__(self, case: Case, still_fails: Callable[[Case], bool], deadline: float) -> None:
        self.case, self._still_fails, self._deadline = case, still_fails, deadline

    @property
    def x(self) -> np.ndarray:
        return built(self.case.input)

    def attempt(self, **changes: Any) -> bool:
        candidate = replace(self.case, **changes)
        if candidate == self.case or time.monotonic() > self._deadline or not self._still_fails(candidate):
            return False
        self.case = candidate
        return True

    def attempt_array(self, x: np.ndarray, **options: Any) -> bool:
        return self.attempt(input=Literal.of(x), options=self.case.options._replace(**options))

    def simplify_call(self) -> None:
        self.attempt(layout="contiguous")
        for name in self.case.options.changed():
            self.attempt(options=self.case.options._replace(**{name: Options._field_defaults[name]}))

    def narrow_window(self) -> None:
        """Bisect each dim's end, then its start, which finds a size threshold exactly."""
        if not isinstance(self.case.input, Drawn):
            return
        shape = self.case.input.shape
        for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
            for from_end in (True, False):
                step = self.case.input.shape[axis] // 2
                if step and not self._cut(axis, from_end, 1) and not self._cut(axis, from_end, step):
                    continue
                while step:
                    if not self._cut(axis, from_end, step):
                        step //= 2

    def _cut(self, axis: int, from_end: bool, amount: int) -> bool:
        recipe = self.case.input
        assert isinstance(recipe, Drawn)
        window = list(recipe.window or ((0, length) for length in recipe.shape))
        start, stop = window[axis]
        window[axis] = (start, stop - amount) if from_end else (start + amount, stop)
        return amount < stop - start and self.attempt(input=replace(recipe, window=tuple(window)))

    def drop_dims(self) -> None:
        dim = self.case.options.dim
        if self.x.ndim > 1:
            self.attempt_array(self.x.reshape(-1), dim=None)
        if self.x.ndim > 1 and dim is not None and self.case.options.dim is not None:
            self.attempt_array(keys.entries(self.x, dim), dim=0)
            self.attempt_array(self.x, dim=self.case.options.dim % self.x.ndim)

    def drop_pieces(self) -> None:
        """Delta debugging along each dim."""
        for axis in range(self.x.ndim):
            piece = self.x.shape[axis] // 2
            while piece and piece * _MOST_PIECES >= self.x.shape[axis] and time.monotonic() < self._deadline:
                start = 0
                while start < self.x.shape[axis] > piece and time.monotonic() < self._deadline:
                    if not self.attempt_array(np.delete(self.x, slice(start, start + piece), axis)):
                        start += piece
                piece //= 2

    def simplify_values(self) -> None:
        """Trade each value for the smallest whole number that will do, so that the culprits stand out."""
        plain = np.arange(4).astype(self.x.dtype)
        patterns = [value.tobytes() for value in plain]
        for old in dict.fromkeys(value.tobytes() for value in self.x.reshape(-1)[:32]):
            where = np.array([value.tobytes() == old for value in self.x.flat]).reshape(self.x.shape)
            simpler = list(plain[: patterns.index(old) if old in patterns else None])
            for new in simpler + [np.nan] * bool(keys.is_nan(self.x[where]).any()):
                changed = self.x.copy()
                changed[where] = new
                if self.attempt_array(changed):
                    break
