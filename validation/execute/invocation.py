"""One case's calls to a candidate, and everything that is checked after each. Runs in a worker process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uniqbench.impls import arrays, conventions
from uniqbench.impls.capabilities import Implementation
from uniqbench.impls.contract import AnyResult, Array

from ..cases import layouts
from ..cases.inputs import Input
from ..cases.model import Case, built
from ..check import check_answer, on_host
from ..laws import Violation, keys
from ..laws.facts import InputFacts
from ..operators import Definition
from ..verdict import CONVENTION_ADVICE
from . import streams, subnormals
from .staging import Staged, footprint, overlap

_MAX_ORACLE_ELEMENTS = 128
"""Up to this size, an answer is also compared with the plain-Python oracle's."""
_SUGGESTED_CONVENTIONS = ("int32", "any-int", "unsorted", "merged-nans", "any-index")


@functools.lru_cache(maxsize=1)
@subnormals.exact()
def _prepared(
    laid_out: tuple[tuple[Input, str], ...], dim: int | None
) -> tuple[list[np.ndarray], InputFacts]:
    """Each input's buffer, and the facts about what their views hold."""
    buffers, (x, *others) = zip(
        *(layouts.lay_out(built(recipe), layout) for recipe, layout in laid_out), strict=True
    )
    return list(buffers), InputFacts(x, dim, others)


@dataclass
class Invocation:
    implementation: Implementation
    definition: Definition
    device: str
    case: Case

    def __post_init__(self) -> None:
        backend = self.implementation.backends[self.device]
        self.library = backend.library
        self.support = backend.operators[self.definition.name]
        self.conventions = conventions.parse(self.support.conventions)
        self.options = self.conventions.implied(self.case.options)
        """The options that an answer is checked against: the call's, and those that conventions imply."""
        self.answer: AnyResult | None = None
        """The latest answer, on the host."""

    def stage(self, valid: bool = True) -> None:
        """Puts the inputs on the device. `valid` is false for a call that must raise."""
        buffers, self.facts = _prepared(self.case.laid_out, self.case.dim if valid else None)
        self.inputs = [
            Staged(buffer, recipe.shape, layout, self.library, self.device)
            for buffer, (recipe, layout) in zip(buffers, self.case.laid_out, strict=True)
        ]
        self.staged = self.inputs[0]
        defaults = self.definition.operator.signature(self.implementation.style).defaults
        may_merge_nans = defaults.get("equal_nan") and "equal_nan" not in self.support.options
        if valid and may_merge_nans and keys.is_nan(self.facts.x).any() and self._merges_two_nans():
            self.options = self.options._replace(equal_nan=True)

    def refill(self, x: np.ndarray) -> None:
        """Gives the first input new contents at the same address."""
        buffer, seen = layouts.lay_out(x, self.case.layout)
        self.facts = InputFacts(seen, self.case.dim, self.facts.others)
        self.staged.fill(buffer)

    def call(self, x: Array = None, others: Sequence[Array] | None = None) -> AnyResult:
        """Calls the candidate on the staged inputs, or on those given in their place."""
        x = self.staged.x if x is None else x
        others = [staged.x for staged in self.inputs[1:]] if others is None else others
        return self.implementation.call(self.definition.name, self.device, x, self.case.options, others)

    def outputs(self, result: AnyResult) -> list[tuple[str, Array]]:
        """The outputs that are not None, each with its label."""
        return [
            (self.definition.label(f), output) for f, output in result._asdict().items() if output is not None
        ]

    def read(self, result: AnyResult) -> AnyResult:
        """The outputs on the host, read as a caller would: waiting for the current stream alone."""
        self.answer = on_host(self.definition, result, self.case.options, (self.library, self.device))
        if self.device == "cuda":
            streams.synchronize(self.library)
        return self.answer

    def check(self, result: AnyResult) -> AnyResult:
        """Raise a Violation for anything amiss after a call. Returns the answer on the host."""
        answer = self.read(result)
        for staged in self.inputs:
            staged.check_untouched()
        self._check_answer(answer)
        inputs = [("input", staged.memory) for staged in self.inputs]
        extents = [(name, footprint(array)) for name, array in (*self.outputs(result), *inputs)]
        for (name, output), (other, second) in itertools.combinations(extents, 2):
            if overlap(output, second):
                raise Violation("aliasing", f"the {name} and the {other} share memory")
        return answer

    @subnormals.exact()
    def _check_answer(self, answer: AnyResult) -> None:
        if violation := self._violation(answer):
            raise Violation(violation.law, violation.detail + next(self._hints(answer), ""))

    def _violation(self, answer: AnyResult, *declared: str) -> Violation | None:
        """What the answer breaks, under the candidate's conventions and those `declared`."""
        ours = self.implementation.origin == "ours"
        held_to = conventions.parse((*self.support.conventions, *declared), self.definition.operator)
        try:
            check_answer(
                self.definition, self.facts, self.options, answer, held_to, ours, oracle=self._fits_oracle
            )
        except Violation as violation:
            return violation
        return None

    @property
    def _fits_oracle(self) -> bool:
        return all(x.size <= _MAX_ORACLE_ELEMENTS for x in (self.facts.x, *self.facts.others))

    def _hints(self, answer: AnyResult) -> Iterator[str]:
        """What would make a wrong answer right: a convention, or torch's order of outputs for NumPy's."""
        if not self._fits_oracle:
            return
        options = self.case.options
        label = self.definition.label
        for a, b in itertools.combinations(self.definition.operator.outputs(options)[1:], 2):
            if not self._violation(answer._replace(**{a: getattr(answer, b), b: getattr(answer, a)})):
                yield f"; it would pass with the {label(a)} and the {label(b)} swapped"
        dtypes = [f"{name}={output.dtype.name}" for name, output in self.outputs(answer)[1:]]
        for name in (*dtypes, *_SUGGESTED_CONVENTIONS) if self.implementation.origin == "user" else ():
            with contextlib.suppress(ValueError):  # not a convention of this operator
                if not self._violation(answer, name):
                    yield CONVENTION_ADVICE + name

    def _merges_two_nans(self) -> bool:
        """A function without `equal_nan` may follow either rule, but it must be the same at every size."""
        shape = [2] if self.case.dim is None else list(self.case.input.shape)
        shape[self.case.dim or 0] = 2
        nans = np.full(shape, np.nan).astype(self.facts.x.dtype)
        with contextlib.suppress(Exception):  # other cases report what it cannot take
            values = self.call(arrays.convert(nans, self.library, self.device))[0]
            return 2 * math.prod(values.shape) == nans.size
        return False
