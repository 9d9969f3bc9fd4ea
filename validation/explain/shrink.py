"""Makes a failing case as small and as plain as it can be while it still fails in the same way."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uniqbench.impls.contract import changed

from ..cases.inputs import SHORT_LITERAL, Drawn, Input, Literal, Patched, Repeated
from ..cases.model import Case, built
from ..laws import keys
from ..operators import Definition

_MAX_LITERAL_ELEMENTS = 256
"""An input of up to this size is always written out as a literal."""
_MAX_WORTHWHILE_LITERAL = 2048
"""A literal of up to this size replaces a generated input, if it is at most half as long."""
_MAX_PIECES = 32
"""Delta debugging cuts a dim into at most this many pieces."""
_MAX_PATCHES = 8
"""A formula may have this many elements replaced."""


def shrink(definition: Definition, case: Case, still_fails: Callable[[Case], bool], seconds: float) -> Case:
    """Never makes an input empty or 0-d, since those fail for reasons of their own."""
    if isinstance(case.input, Repeated):
        return case
    deadline = time.monotonic() + seconds
    if case.after is None:
        return _shrink_call(definition, case, still_fails, deadline)

    main = _shrink_call(definition, case, still_fails, deadline - seconds / 2)

    def fails_after(earlier: Case) -> bool:
        return still_fails(replace(main, after=earlier))

    return replace(main, after=_shrink_call(definition, case.after, fails_after, deadline))


def _shrink_call(
    definition: Definition, case: Case, still_fails: Callable[[Case], bool], deadline: float
) -> Case:
    shrinker = _Shrinker(definition, case, still_fails, deadline)
    shrinker.simplify_call()
    if case.family == "errors" or isinstance(case.input, Repeated):
        return shrinker.case
    positions = [position for position, recipe in enumerate(case.inputs) if 0 not in recipe.shape]
    shrinker.outline(positions)
    outlined = shrinker.case
    # A plainer further input can let the first one shrink again.
    for position in positions * (2 if case.others else 1):
        shrinker.shrink_input(position)
    return outlined if is_unwieldy(shrinker.case) else shrinker.case


def is_unwieldy(case: Case) -> bool:
    """Whether a reproducer would have to list thousands of elements."""
    literals = [recipe for recipe in case.inputs if isinstance(recipe, Literal)]
    return any(math.prod(each.shape) > _MAX_WORTHWHILE_LITERAL and each.runs() is None for each in literals)


class _Shrinker:
    def __init__(
        self, definition: Definition, case: Case, still_fails: Callable[[Case], bool], deadline: float
    ) -> None:
        self.case = case
        self._still_fails = still_fails
        self._deadline = deadline
        self._definition = definition
        self._position = 0

    def outline(self, positions: Sequence[int]) -> None:
        """Cuts the generated inputs down, in at most half the time, and then looks for formulas for them."""
        deadline = self._deadline
        self._deadline = (time.monotonic() + deadline) / 2
        for position in reversed(positions):  # narrower further inputs make every later call cheaper
            self._position = position
            self.narrow_window()
        self._deadline = deadline
        for position in positions:
            self._position = position
            if self.x.size > _MAX_LITERAL_ELEMENTS:
                self.find_formula()

    def shrink_input(self, position: int) -> None:
        self._position = position
        self.narrow_window()
        generated = self.case
        recipe = self.recipe
        before = None
        while before != self.case:
            before = self.case
            self.drop_dims()
            self.drop_pieces()
            if self.x.size <= _MAX_LITERAL_ELEMENTS:
                self.case = self.with_input(Literal.of(self.x))  # the same elements, written out
                self.simplify_values()
                self.simplify_call()
        is_long_literal = isinstance(self.recipe, Literal) and self.x.size > SHORT_LITERAL
        if is_long_literal and (self.find_formula() or Literal.of(self.x).runs() is not None):
            return
        # A long literal is worse than the few lines that generate its source, unless it is much shorter.
        worthwhile = max(_MAX_LITERAL_ELEMENTS, min(_MAX_WORTHWHILE_LITERAL, math.prod(recipe.shape) / 2))
        if not isinstance(recipe, Literal) and self.x.size > worthwhile:
            self.case = generated

    @property
    def recipe(self) -> Input:
        """The input being shrunk."""
        return self.case.inputs[self._position]

    @property
    def x(self) -> np.ndarray:
        return built(self.recipe)

    def attempt(self, **changes: Any) -> bool:
        """Keeps these changes to the case if it still fails with them."""
        smaller = replace(self.case, **changes)
        if smaller == self.case or time.monotonic() > self._deadline or not self._still_fails(smaller):
            return False
        self.case = smaller
        return True

    def with_input(self, recipe: Input) -> Case:
        first, *others = (recipe if n == self._position else old for n, old in enumerate(self.case.inputs))
        return replace(self.case, input=first, others=tuple(others))

    def attempt_input(self, recipe: Input, **options: Any) -> bool:
        return self.attempt(
            **vars(self.with_input(recipe)) | {"options": self.case.options._replace(**options)}
        )

    def attempt_part(self, recipe: Input, axis: int, kept: np.ndarray) -> bool:
        """`recipe` has the positions `kept` along `axis`. Further inputs follow the first one's entries."""
        if self._position or axis != (self.case.dim or 0) % len(recipe.shape):
            return self.attempt_input(recipe)
        return self.attempt(input=recipe, others=self._definition.others_at(self.case, kept))

    def attempt_array(self, x: np.ndarray, **options: Any) -> bool:
        return self.attempt_input(Literal.of(x), **options)

    def simplify_call(self) -> None:
        if self.case.others:  # so that each layout can be simplified on its own
            self.case = replace(self.case, other_layout=self.case.laid_out[1][1])
            if not self.attempt(layout="contiguous", other_layout="contiguous"):
                self.attempt(other_layout="contiguous")
        self.attempt(layout="contiguous")
        for name in changed(self.case.options):
            self.attempt(
                options=self.case.options._replace(**{name: self.case.options._field_defaults[name]})
            )

    def narrow_window(self) -> None:
        """Bisect each dim's end, then its start, which finds a size threshold exactly."""
        if not isinstance(self.recipe, Drawn):
            return
        shape = self.recipe.shape
        for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
            for from_end in (True, False):
                step = self.recipe.shape[axis] // 2
                if step and not self._cut(axis, from_end, 1) and not self._cut(axis, from_end, step):
                    continue
                while step:
                    if not self._cut(axis, from_end, step):
                        step //= 2

    def _cut(self, axis: int, from_end: bool, amount: int) -> bool:
        recipe = self.recipe
        assert isinstance(recipe, Drawn)
        window = list(recipe.window or ((0, length) for length in recipe.shape))
        start, stop = window[axis]
        window[axis] = (start, stop - amount) if from_end else (start + amount, stop)
        kept = np.arange(*window[axis]) - start
        return amount < stop - start and self.attempt_part(replace(recipe, window=tuple(window)), axis, kept)

    def find_formula(self) -> bool:
        """Replaces the input with a constant or a ramp, patched with the elements that the fault needs."""
        x = self.x.reshape(-1)
        recipe = self.recipe
        if isinstance(recipe, Patched):
            return True
        proposals = self._definition.plainer_others(self.case) if self._position else ()
        if any(self.attempt(others=others) for others in proposals):
            return True
        zeros = Patched(recipe.dtype, recipe.shape)
        plain = [replace(zeros, period=period) for period in (1, x.size, 2, 100)]
        order = keys.ordered(x[:, None])[:, 0]
        constants = np.ones(1, x.dtype), x[order.argmax()], x[order.argmin()]
        plain += [replace(zeros, background=constant.tobytes()) for constant in constants]
        # Some distinct values, and then one that fills the rest.
        plain += [replace(plain[1], limit=x.size // part) for part in (100, 10, 2) if x.size >= part]
        if any(map(self.attempt_input, plain)):
            return True
        for formula in plain[:2]:
            places = self._needed_positions(built(formula).reshape(-1))
            patched = replace(formula, places=tuple(places.tolist()), data=x[places].tobytes())
            if len(places) <= _MAX_PATCHES and self.attempt_input(patched):
                return True
        return False

    def _needed_positions(self, plain: np.ndarray) -> np.ndarray:
        """Delta debugging of the places where the input differs from `plain`. Gives up if many matter."""
        case = self.case
        shape = self.x.shape
        x = self.x.reshape(-1)
        places = np.flatnonzero(keys.differ(keys.bits_of(x[:, None]), keys.bits_of(plain[:, None])))
        piece = len(places)
        while piece > 1 and len(places) <= piece * _MAX_PATCHES and time.monotonic() < self._deadline:
            piece = (min(piece, len(places)) + 1) // 2
            start = 0
            while start < len(places):
                fewer = np.delete(places, slice(start, start + piece))
                mixed = plain.copy()
                mixed[fewer] = x[fewer]
                if self.attempt_array(mixed.reshape(shape)):
                    places = fewer
                else:
                    start += piece
        self.case = case
        return places

    def drop_dims(self) -> None:
        dim = None if self._position else self.case.dim
        if self.x.ndim > 1:
            self.attempt_array(self.x.reshape(-1), **({} if dim is None else {"dim": None}))
        if self.x.ndim > 1 and dim is not None:
            self.attempt_array(keys.entries(self.x, dim), dim=0)
            self.attempt_array(self.x, dim=self.case.dim % self.x.ndim)

    def drop_pieces(self) -> None:
        """Delta debugging along each dim."""
        for axis in range(self.x.ndim):
            piece = self.x.shape[axis] // 2
            while piece and piece * _MAX_PIECES >= self.x.shape[axis] and time.monotonic() < self._deadline:
                start = 0
                while start < self.x.shape[axis] > piece and time.monotonic() < self._deadline:
                    kept = np.delete(np.arange(self.x.shape[axis]), slice(start, start + piece))
                    if not self.attempt_part(Literal.of(self.x.take(kept, axis)), axis, kept):
                        start += piece
                piece //= 2

    def simplify_values(self) -> None:
        """Replaces each value with the smallest whole number that still fails, so that the rest stand out."""
        plain = np.arange(4).astype(self.x.dtype)
        patterns = [value.tobytes() for value in plain]
        for old in dict.fromkeys(value.tobytes() for value in self.x.reshape(-1)[:32]):
            where = np.array([value.tobytes() == old for value in self.x.flat]).reshape(self.x.shape)
            simpler = list(plain[: patterns.index(old) if old in patterns else None])
            if keys.is_nan(self.x[where]).any():
                simpler.append(np.nan)
            for new in simpler:
                x = self.x.copy()
                x[where] = new
                if self.attempt_array(x):
                    break
