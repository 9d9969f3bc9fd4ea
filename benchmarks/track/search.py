"""Finds the commits that changed one workload's time. A point is given by its position in the history.

A step between two stored times is only a suspicion, since they were measured at different moments. A few
pairs of processes vote on it, and on each step of a bisection. Full paired comparisons, on fresh processes,
then confirm or dismiss it. Their whole interval must lie past the threshold: a run tests many suspicions, and
two builds of the same source can differ by a few per cent. Changes are logarithms of new over old.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from uniqbench.harness.formats.documents import ROLES, ComparedCase

from ..compare.estimate import estimate
from ..compare.rules import Rules
from .settings import CLEAR_MARGIN, MAIN_SHARE, MAX_COMPARISONS, MAX_VOTES, VOTE_LEADS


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
        self._probe = probe
        self._rules = Rules(threshold)
        self._threshold = math.log1p(threshold)
        self._comparisons: dict[tuple[int, int], list[ComparedCase]] = {}
        self.confirmed: list[Step] = []
        self.dismissed: list[Step] = []

    def steps(self, series: Sequence[int]) -> Iterator[None]:
        """Looks for changes among these points, which all have times. Yields after each pair it tries."""
        for old, new in itertools.pairwise(series):
            before, after = self._probe.time(old), self._probe.time(new)
            if before and after and abs(math.log(after / before)) > self._threshold:
                self._examine(old, new, stop_early=True)
            yield
        # Noise can hide a step from the stored times, so the ends of each unchanged stretch are compared too.
        tried: set[tuple[int, int]] = set()
        while pending := [ends for ends in self._stretches(series) if ends not in tried]:
            tried.add(pending[0])
            self._examine(*pending[0], stop_early=False)
            yield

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
        if self._explained(old, new) or (old, new) in self._comparisons:
            return
        for lead in VOTE_LEADS:
            change = self._vote(old, new, self._threshold, lead, stop_early)
            if abs(change) <= self._threshold:
                return
            before, after = self._bisect(old, new, change, lead)
            if self._confirm(before, after) or (before, after) == (old, new):
                return
        if self._measured_change(before, after) / change > MAIN_SHARE:
            return  # that commit explains it, but is too near the threshold to confirm
        # No single commit explains it, so it may have built up over several.
        for end in dict.fromkeys((after, new)):
            if (old, end) != (before, after) and self._confirm(old, end):
                return

    def _vote(
        self, old: int, new: int, boundary: float, lead: int, stop_early: bool = False, sign: int = 0
    ) -> float:
        """Times pairs of processes, and returns the median of their log ratios.

        Each pair votes on whether the change exceeds `boundary`, until one answer leads by `lead` votes.
        Either direction counts unless `sign` picks one. With `stop_early`, the result is 0 as soon as "no"
        leads.
        """
        changes, score = list[float](), 0
        while abs(score) < lead and len(changes) < MAX_VOTES:
            if self._probe.same_code(old, new) or (ratio := self._probe.ratio(old, new)) is None:
                return 0.0
            changes.append(math.log(ratio))
            margin = (sign * changes[-1] if sign else abs(changes[-1])) - boundary
            weight = 2 if abs(margin) > CLEAR_MARGIN else 1
            score += weight if margin > 0 else -weight
            if stop_early and score < 0:
                return 0.0
        return statistics.median(changes)

    def _bisect(self, old: int, new: int, change: float, lead: int) -> tuple[int, int]:
        """The two adjacent timed points between which the time passes the halfway mark of the change."""
        before, after, sign = old, new, 1 if change > 0 else -1
        while (middle := self._timed_point_between(before, after)) is not None:
            passed = sign * self._vote(old, middle, abs(change) / 2, lead, sign=sign) > abs(change) / 2
            before, after = (before, middle) if passed else (middle, after)
        return before, after

    def _timed_point_between(self, old: int, new: int) -> int | None:
        nearest = sorted(range(old + 1, new), key=lambda point: abs(2 * point - old - new))
        return next((point for point in nearest if self._probe.time(point)), None)

    def _confirm(self, old: int, new: int) -> bool:
        evidence = self._evidence(old, new)
        if evidence is None:
            return False
        self.dismissed = [step for step in self.dismissed if (step.old, step.new) != (old, new)]
        holds = self._is_past_threshold(evidence)
        steps = self.confirmed if holds else self.dismissed
        steps.append(Step(old, new, evidence))
        return holds

    def _evidence(self, old: int, new: int) -> ComparedCase | None:
        """Adds comparisons while the ratio is past the threshold but its interval is not, and pools them.

        None if the points have the same code, or if a side fails.
        """
        if self._probe.same_code(old, new):
            return None
        comparisons = self._comparisons.setdefault((old, new), [])
        while len(comparisons) < MAX_COMPARISONS:
            if "wall" not in (latest := self._probe.compare(old, new)):
                return None
            comparisons.append(latest)
            pooled = _pooled(comparisons, self._rules)
            if self._is_past_threshold(pooled) or abs(math.log(pooled["wall"]["ratio"])) <= self._threshold:
                break
        return _pooled(comparisons, self._rules)

    def _measured_change(self, old: int, new: int) -> float:
        comparisons = self._comparisons.get((old, new))
        return math.log(_pooled(comparisons, self._rules)["wall"]["ratio"]) if comparisons else 0.0

    def _is_past_threshold(self, evidence: ComparedCase) -> bool:
        low, high = map(math.log, evidence["wall"]["interval"])
        return low > self._threshold or high < -self._threshold

    def stands(self, step: Step) -> bool:
        """True unless a later change in the opposite direction has undone it."""
        verdict = step.evidence["verdict"]
        for other in sorted(self.confirmed, key=lambda other: other.new):
            if other.old >= step.new and other.evidence["verdict"] != verdict:
                evidence = self._evidence(step.old, other.new)
                if not (evidence and evidence["verdict"] == verdict and self._is_past_threshold(evidence)):
                    return False
        return True


def _pooled(comparisons: Sequence[ComparedCase], rules: Rules) -> ComparedCase:
    """The last comparison, with its wall time estimated from the pairs of them all."""
    if len(comparisons) == 1:
        return comparisons[0]  # not a copy, so that the causes that are added to it are stored with it
    samples = {
        role: [process for each in comparisons for process in each["wall"]["samples"][role]] for role in ROLES
    }
    found = estimate(samples["base"], samples["new"], 1, rules.confidence)
    pooled = comparisons[-1].copy()
    pooled["verdict"] = found.verdict(rules)
    pooled["pairs"] = len(samples["base"])
    pooled["wall"] = found.record(samples)
    return pooled
