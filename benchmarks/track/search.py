"""Finds the commits that changed one workload's time. A point is given by its position in the history.

A step between two stored times is only a suspicion, since they were measured at different moments. A few
pairs of processes vote on it, and on each step of a bisection. A full paired comparison, on fresh processes,
then confirms or dismisses it. Changes are logarithms of new over old.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from uniqbench.harness.formats.documents import ComparedCase

from .settings import BISECTION_ATTEMPTS, MAX_VOTES, SUSPICIOUS_SHARE, VOTE_LEAD


class Probe(Protocol):
    """Measures one workload on demand."""

    def time(self, point: int) -> float | None:
        """The stored time; None if that point cannot be timed."""

    def same_code(self, old: int, new: int) -> bool: ...

    def ratio(self, old: int, new: int) -> float | None:
        """New over old, from one more pair of processes; None if a side fails."""

    def compare(self, old: int, new: int) -> ComparedCase:
        """The result of a full paired comparison."""


class Step(NamedTuple):
    old: int
    new: int
    evidence: ComparedCase


class Search:
    def __init__(self, probe: Probe, threshold: float) -> None:
        self._probe, self._threshold = probe, math.log1p(threshold)
        self._suspicious = SUSPICIOUS_SHARE * self._threshold
        self.confirmed: list[Step] = []
        self.dismissed: list[Step] = []

    def run(self, series: Sequence[int]) -> None:
        """Looks for changes among these points, which all have times."""
        for old, new in itertools.pairwise(series):
            before, after = self._probe.time(old), self._probe.time(new)
            if before and after and abs(math.log(after / before)) > self._suspicious:
                self._examine(old, new, stop_early=True)
        # Noise can hide a step from the stored times, so the ends of each unchanged stretch are compared too.
        tried: set[tuple[int, int]] = set()
        while pending := [ends for ends in self._stretches(series) if ends not in tried]:
            tried.add(pending[0])
            self._examine(*pending[0], stop_early=False)

    def _stretches(self, series: Sequence[int]) -> list[tuple[int, int]]:
        """The first and the last point of each stretch between confirmed changes."""
        ends = {end for step in self.confirmed for end in (step.old, step.new)}
        runs: list[list[int]] = []
        for point in sorted({*series, *(end for end in ends if series and series[0] <= end <= series[-1])}):
            if not runs or self._explained(runs[-1][-1], point):
                runs.append([])
            runs[-1].append(point)
        return [(run[0], run[-1]) for run in runs if len(run) > 1]

    def _explained(self, old: int, new: int) -> bool:
        """True if a confirmed change lies between the two points."""
        return any(step.old < new and old < step.new for step in self.confirmed)

    def _examine(self, old: int, new: int, stop_early: bool) -> None:
        """Votes on a suspected change between two points, bisects it, and tries to confirm the result."""
        if self._explained(old, new):
            return
        change = self._vote(old, new, self._suspicious, stop_early)
        if abs(change) <= self._suspicious:
            return
        verdict = "slower" if change > 0 else "faster"
        for _ in range(BISECTION_ATTEMPTS):
            before, after = self._bisect(old, new, change)
            if self._confirm(before, after, verdict) or (before, after) == (old, new):
                return
        # No single commit explains it, so it may have built up over several. Many ranges could be tried, so
        # such a claim needs its whole interval past the threshold.
        for end in dict.fromkeys((after, new)):
            if (old, end) != (before, after) and self._confirm(old, end, verdict, self._threshold):
                return

    def _vote(self, old: int, new: int, boundary: float, stop_early: bool = False, sign: int = 0) -> float:
        """The median log ratio of enough pairs to tell whether it is past `boundary`.

        Either direction counts unless `sign` picks one. With `stop_early`, the result is 0 as soon as most
        pairs are within the boundary.
        """
        changes, lead = list[float](), 0
        while abs(lead) < VOTE_LEAD and len(changes) < MAX_VOTES:
            if self._probe.same_code(old, new) or (ratio := self._probe.ratio(old, new)) is None:
                return 0.0
            changes.append(math.log(ratio))
            lead += 1 if (sign * changes[-1] if sign else abs(changes[-1])) > boundary else -1
            if stop_early and lead < 0:
                return 0.0
        return statistics.median(changes)

    def _bisect(self, old: int, new: int, change: float) -> tuple[int, int]:
        """The nearest two points such that the first has under half of the change, and the second more."""
        before, after, sign = old, new, 1 if change > 0 else -1
        while (middle := self._timed_point_between(before, after)) is not None:
            passed = sign * self._vote(old, middle, abs(change) / 2, sign=sign) > abs(change) / 2
            before, after = (before, middle) if passed else (middle, after)
        return before, after

    def _timed_point_between(self, old: int, new: int) -> int | None:
        nearest = sorted(range(old + 1, new), key=lambda point: abs(2 * point - old - new))
        return next((point for point in nearest if self._probe.time(point)), None)

    def _confirm(self, old: int, new: int, verdict: str, margin: float = 0.0) -> bool:
        if self._probe.same_code(old, new):
            return False
        evidence = self._probe.compare(old, new)
        if "wall" not in evidence:
            return False
        nearest = min(abs(math.log(end)) for end in evidence["wall"]["interval"])
        holds = evidence["verdict"] == verdict and nearest > margin
        steps = self.confirmed if holds else self.dismissed
        steps.append(Step(old, new, evidence))
        return holds

    def stands(self, step: Step) -> bool:
        """True unless a later change in the opposite direction has undone it."""
        verdict = step.evidence["verdict"]
        later = (
            other.new
            for other in self.confirmed
            if other.old >= step.new and other.evidence["verdict"] != verdict
        )
        return all(
            not self._probe.same_code(step.old, new)
            and self._probe.compare(step.old, new)["verdict"] == verdict
            for new in sorted(later)
        )
