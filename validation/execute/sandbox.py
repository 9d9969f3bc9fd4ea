"""The parent's handle on one target: cases go in, and verdicts come out whatever the candidate does."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from uniqbench.harness.machine import free_memory
from uniqbench.harness.process.child import Child, Crashed, TimedOut
from uniqbench.impls.capabilities import skip_reason

from .. import defects
from ..cases import specials
from ..cases.inputs import Literal, Repeated
from ..cases.model import Case, built
from ..laws import keys
from ..settings import Settings, Target
from ..verdict import FAILING, UNFINISHED, Verdict
from . import probes, worker

T = TypeVar("T")

LOAD_FACTOR = 6
"""Importing a candidate may take this many timeouts."""
_FIRST_CALL_FACTOR = 3
"""A worker's first call may take this many timeouts."""
_SECONDS_PER_ELEMENT = 3e-5
_MAX_EXTRA_SECONDS = 1800
"""What a large input adds to the timeout: so much for each element, up to a limit."""
_MAX_SMALL_LENGTH = 64
"""A refusal of this many elements or slices, or fewer, is about the kind of input, not its size."""
_SLOW_FRACTION = 1 / 20
"""A quadratic algorithm that timed out needs over 1/16 of the timeout on a quarter of the input."""
_TOO_SLOW = Verdict(UNFINISHED, detail="too slow on large inputs: raise --timeout, or use --skip-tag large")


class Sandbox:
    def __init__(self, child: Child, target: Target, settings: Settings) -> None:
        self.child = child
        self.target = target
        self.settings = settings
        self.defects = defects.applicable(target)
        self.impatient = False
        """True once the target has hung. It has failed by then, so later calls get a shorter timeout."""
        self.latest: Case | None = None
        """The last case that it answered."""
        self._too_slow: dict[str, int] = {}
        """By mode, the fewest elements on which it was slow enough to run out of time."""
        self._request = worker.LoadRequest(
            target.candidate, target.definition.spec, target.implementation.style
        )

    def ask(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T:
        """Runs `function(request, *arguments)` in the worker, which is started first if need be."""
        if not self.child.running:
            self.child.call(LOAD_FACTOR * self.settings.timeout, worker.describe, self._request)
            timeout *= _FIRST_CALL_FACTOR
        return self.child.call(timeout, function, self._request, *arguments)

    def time_for(self, case: Case) -> float:
        base = self.settings.timeout
        per_element = _SECONDS_PER_ELEMENT
        if self.impatient:
            base = max(base / 10, min(base, 1.0))
            per_element /= 5
        calls = 1 if case.probe in ("once", "huge") and case.after is None else probes.MAX_CALLS
        seconds = calls * (base + min(per_element * case.elements, _MAX_EXTRA_SECONDS))
        return seconds + probes.REPEAT_SECONDS if case.probe == "repeat" else seconds

    def run(self, case: Case, explain: bool = False) -> Verdict:
        """The worker's verdict, before refusals are checked and known defects recognised."""
        target = self.target
        shape = None if case.family == "errors" else case.input.shape
        call = target.definition.name, target.device, case.input.dtype, shape, case.options
        if skip := skip_reason(target.implementation, *call):
            return Verdict(skip.kind, detail=skip.reason)
        if case.probe == "huge" and (needed := _host_bytes(case, target)) > free_memory():
            return Verdict("capped", detail=f"needs {math.ceil(needed / 2**30)} GiB of free host memory")
        try:
            verdict = self.ask(self.time_for(case), worker.run, target.device, case, explain)
        except TimedOut as hung:
            self.impatient = True
            return Verdict("timed_out", "hang", str(hung), output=hung.output)
        except Crashed as died:
            verdict = Verdict("crashed", "crash", str(died), output=died.output)
        if verdict.outcome != "unsupported":
            self.latest = case
        heap_damaged = any(defect.corrupts and defect.without(case) for defect in self.defects)
        if heap_damaged or verdict.law == "crash" or case.probe == "huge":
            self.child.stop()
        return verdict

    def verdict(self, case: Case, explain: bool = False) -> tuple[Case, Verdict]:
        """The final verdict and its case, which is a known defect's control case if that fails too."""
        if case.elements >= self._too_slow.get(case.mode, math.inf):
            return case, _TOO_SLOW
        verdict = self.run(case, explain)
        if verdict.law == "hang" and self._is_only_slow(case):
            self._too_slow[case.mode] = case.elements
            self.impatient = False
            return case, _TOO_SLOW
        if verdict.outcome == "unsupported" and verdict.output and self._accepts_when_small(case):
            detail = f"NotImplementedError for shape {case.input.shape}: {verdict.detail}"
            verdict = verdict._replace(outcome="wrong", law="refuses-large", detail=detail)
        if verdict.outcome not in FAILING:
            return case, verdict
        for defect in self.defects:
            if verdict.law in defect.laws and (control := defect.without(case)) is not None:
                other, found = self.verdict(control, explain)
                if found.outcome in FAILING:
                    return other, found
                return case, verdict._replace(outcome="known_defect", defect=defect.id)
        return case, verdict

    def shows(self, case: Case, fault: Verdict) -> bool:
        """Whether the case fails here in the way that `fault` describes."""
        return self.verdict(case)[1].cause == fault.cause

    def _is_only_slow(self, case: Case) -> bool:
        """Whether a call on a quarter of the input returns, and is slow as well."""
        if case.length <= _MAX_SMALL_LENGTH or case.probe == "huge":
            return False
        was_impatient = self.impatient
        self.impatient = False
        x = built(case.input)
        axis = int(np.argmax(x.shape)) if case.dim is None else case.dim
        kept = np.arange(math.ceil(x.shape[axis] / 4))
        others = self.target.definition.others_at(case, kept)
        quarter = replace(case, input=Literal.of(x.take(kept, axis)), others=others, probe="once")
        slow = True
        for _ in range(2):  # the first call starts the worker, and may compile
            start = time.monotonic()
            slow = slow and self.run(quarter).outcome == "pass"
        slow = slow and time.monotonic() - start > self.time_for(replace(case, probe="once")) * _SLOW_FRACTION
        self.impatient = was_impatient
        return slow

    def _accepts_when_small(self, case: Case) -> bool:
        if case.length <= _MAX_SMALL_LENGTH or case.family == "errors":
            return False
        return all(self.run(small).outcome != "unsupported" for small in _small_versions(case, self.target))


def _small_versions(case: Case, target: Target) -> Iterator[Case]:
    """Short calls with the same slices, layout and options: the first entries, then each input's extremes."""
    x = case.input.heads() if isinstance(case.input, Repeated) else built(case.input)
    plain = replace(case, probe="once" if case.probe == "huge" else case.probe, after=None)

    def case_on(small: np.ndarray) -> Case:
        if case.probe == "huge":
            others = target.definition.other_inputs(Literal.of(small), None)
        else:
            others = target.definition.others_at(case, np.arange(small.shape[axis]))
        return replace(plain, input=Literal.of(small), others=others)

    axis = int(np.argmax(x.shape)) if case.dim is None else case.dim
    yield case_on(short := x.take(range(min(2, x.shape[axis])), axis))
    flat = x.reshape(-1)
    places = _extreme_positions(flat)
    for place in dict.fromkeys(places[1:]):
        yield case_on(flat[[places[0], place]].take(np.indices(short.shape).sum(axis=0) % 2))
    for other in () if isinstance(case.input, Repeated) else map(built, case.others):
        if other.size and other.shape[:1] == (x.shape[axis],):  # it has a row for each entry
            kept = np.unique(np.array(_extreme_positions(other.reshape(-1))) // other[0].size)
            others = target.definition.others_at(case, kept)
            yield replace(plain, input=Literal.of(x.take(kept, axis)), others=others)


def _extreme_positions(flat: np.ndarray) -> list[np.intp]:
    """Of the least element, the greatest, and a special value of each kind."""
    order = keys.ordered(flat[:, None])[:, 0]
    return [
        order.argmin(),
        order.argmax(),
        *(mask.argmax() for mask in specials.content_masks(flat).values()),
    ]


def _host_bytes(case: Case, target: Target) -> int:
    """Two copies of the input, and an int64 for each element if an optional output has its shape."""
    assert isinstance(case.input, Repeated)
    size = case.input.heads().itemsize
    definition = target.definition
    if target.device == "cuda":
        return case.elements * (size + 1)
    has_indices = definition.per_element in definition.operator.outputs(case.options)[1:]
    return case.elements * (2 * size + 1 + (8 if has_indices else 0))
