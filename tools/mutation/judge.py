"""Runs the validator's own cases and laws on mutants, in this process."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
from collections import Counter
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.contract import NUMPY_OPTIONS, OPERATORS, REAL_DTYPES, Function
from uniqbench.validation import operators
from uniqbench.validation.cases import plan
from uniqbench.validation.cases.model import Case
from uniqbench.validation.cases.scope import Scope
from uniqbench.validation.execute import worker
from uniqbench.validation.execute.invocation import Invocation
from uniqbench.validation.settings import DEFAULT_TIMEOUT, Filters, Settings, Target
from uniqbench.validation.verdict import Verdict

from .mutants import Kernel, Mutant

_ELEMENTS_PER_CALL = 10_000
"""This many elements take about as long as the fixed part of a call."""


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


class Call(NamedTuple):
    function: str
    arguments: tuple[Any, ...]
    result: Any


class Trace:
    """The lines that the unmutated kernel runs on one case, and the calls among its own functions."""

    def __init__(self, reference: Kernel, case: Case) -> None:
        self.lines: set[int] = set()
        self.calls: list[Call] = []
        self._filename = reference.filename
        self._is_one_call = case.probe == "once"
        definition = operators.get(reference.op)
        invocation = Invocation(Loaded(reference.op, reference.function).load(), definition, "cpu", case)
        invocation.stage(valid=not definition.rejects(case, "torch"))
        before = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            with contextlib.suppress(Exception):  # some cases must raise
                invocation.call()
        finally:
            sys.settrace(before)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        code = frame.f_code
        if code.co_filename != self._filename:
            return None
        arguments = tuple(frame.f_locals[name] for name in code.co_varnames[: code.co_argcount])

        def on_event(frame: FrameType, event: str, result: Any) -> Any:
            self.lines.add(frame.f_lineno)
            if event == "return":
                self.calls.append(Call(code.co_name, arguments, result))
            return on_event

        return on_event

    def may_differ(self, mutant: Mutant) -> bool:
        """False if the changed line is never reached, or if its function still returns the same bytes."""
        if mutant.line not in self.lines:
            return False
        if not self._is_one_call:
            return True
        function = mutant.namespace[mutant.changed_function]
        try:
            return any(
                pickle.dumps(function(*call.arguments)) != pickle.dumps(call.result)
                for call in self.calls
                if call.function == mutant.changed_function
            )
        except Exception:
            return True


def cases_of(op: str, profile: str, seed: int) -> list[Case]:
    """What `uniqbench validate` would try on the operator's kernel."""
    implementation = Loaded(op, Kernel.reference(op).function).load()
    target = Target(Candidate("kernel", "kernel"), operators.get(op), "cpu", implementation)
    settings = Settings(profile, seed, Filters(), DEFAULT_TIMEOUT, strict=False, fail_fast=False)
    cases = plan.cases_for(target, settings, Scope.declared(target, plan.dtypes_for(target, settings)))
    return _interleave_sizes(cases)


def _interleave_sizes(cases: list[Case]) -> list[Case]:
    """Gives each size the same share of the time, so that a run which catches every mutant ends early."""
    random.Random(0).shuffle(cases)
    spent: Counter[int] = Counter()
    turn = {}
    for case in cases:
        size = case.elements.bit_length() // 2
        spent[size] += case.elements + _ELEMENTS_PER_CALL
        turn[case] = spent[size]
    return sorted(turn, key=turn.__getitem__)


@np.errstate(all="ignore")
def verdict(kernel: Kernel, case: Case) -> Verdict:
    request: Any = Loaded(kernel.op, kernel.function)
    return worker.run(request, "cpu", case, explain=False)


def assert_passes(kernel: Kernel, case: Case) -> None:
    result = verdict(kernel, case)
    assert result.outcome == "pass", f"the unmutated {kernel.op} fails {case}: {result}"


@np.errstate(all="ignore")
def catch(op: str, mutants: Sequence[Mutant], cases: Sequence[Case]) -> dict[Mutant, Case]:
    """The first case that each mutant fails, and that the unmutated kernel passes.

    The validator keeps the latest input and its facts, so all mutants share them.
    """
    reference = Kernel.reference(op)
    caught: dict[Mutant, Case] = {}
    for case in cases:
        living = [mutant for mutant in mutants if mutant not in caught]
        if not living:
            break
        trace = Trace(reference, case)
        if failing := [mutant for mutant in living if trace.may_differ(mutant) and verdict(mutant, case).law]:
            assert_passes(reference, case)
            caught |= dict.fromkeys(failing, case)
    return caught
