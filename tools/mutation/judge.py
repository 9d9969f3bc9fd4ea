"""Runs the validator's own cases and laws on mutants, in this process."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.contract import NUMPY_OPTIONS, OPERATORS, REAL_DTYPES, AnyResult, Function
from uniqbench.validation import operators
from uniqbench.validation.cases import plan
from uniqbench.validation.cases.model import Case
from uniqbench.validation.cases.scope import Scope
from uniqbench.validation.execute import worker
from uniqbench.validation.settings import DEFAULT_TIMEOUT, Filters, Settings, Target
from uniqbench.validation.verdict import Verdict

from .mutants import Kernel, Mutant


class Loaded(NamedTuple):
    """Stands in for a worker's `LoadRequest`, for a function that is loaded already."""

    op: str
    function: Function
    style: str = "torch"

    def load(self) -> Implementation:
        operator = OPERATORS[self.op]
        dtypes = [dtype for dtype in operator.dtypes if dtype in REAL_DTYPES]
        support = Support(self.function, dtypes, NUMPY_OPTIONS if self.op == "unique" else operator.options)
        return Implementation("kernel", "", "user", {"cpu": Backend("numpy", {self.op: support})})


class Traced:
    """A kernel that records which of its lines run."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.lines: set[int] = set()

    def __call__(self, *arguments: Any) -> AnyResult:
        function = self.kernel.function
        before = sys.gettrace()
        sys.settrace(self._trace)
        try:
            return function(*arguments)
        finally:
            sys.settrace(before)

    def _trace(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_code.co_filename != self.kernel.filename:
            return None
        self.lines.add(frame.f_lineno)
        return self._trace


def cases_of(op: str, profile: str, seed: int) -> list[Case]:
    """What `uniqbench validate` would try on the operator's kernel, smallest first."""
    implementation = Loaded(op, Kernel.reference(op).function).load()
    target = Target(Candidate("kernel", "kernel"), operators.get(op), "cpu", implementation)
    settings = Settings(profile, seed, Filters(), DEFAULT_TIMEOUT, strict=False, fail_fast=False)
    cases = plan.cases_for(target, settings, Scope.declared(target, plan.dtypes_for(target, settings)))
    return sorted(cases, key=lambda case: case.elements.bit_length())


def verdict(op: str, function: Function, case: Case) -> Verdict:
    request: Any = Loaded(op, function)
    with np.errstate(all="ignore"):
        return worker.run(request, "cpu", case, explain=False)


def catch(op: str, mutants: Sequence[Mutant], cases: Sequence[Case]) -> dict[Mutant, Case]:
    """The first case that each mutant fails. Raises AssertionError if the unmutated kernel fails one.

    The validator keeps the latest input and its facts, so all mutants share them. A mutant is not run on a
    case that never reaches its changed line.
    """
    reference = Kernel.reference(op)
    caught: dict[Mutant, Case] = {}
    for case in cases:
        if mutants and len(caught) == len(mutants):
            break
        traced = Traced(reference)
        result = verdict(op, traced, case)
        assert result.outcome == "pass", f"the unmutated {op} fails {case}: {result}"
        for mutant in mutants:
            if (
                mutant.line in traced.lines
                and mutant not in caught
                and verdict(op, mutant.function, case).law
            ):
                caught[mutant] = case
    return caught
