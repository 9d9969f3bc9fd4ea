"""One row of a comparison: its samples so far, whether it needs more, and how it is stored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from ..timing.cases import BenchCase
from ..timing.failure import FAILURES, NotTimed
from .estimate import Estimate, Samples, estimate
from .rules import Rules

ROLES = ("base", "new")
FEWEST_PAIRS, USUAL_PAIRS = 3, 4
"""The pairs of processes that a cell needs before the budget can end it, and before the noise target can."""
_LARGE, _MOST_PAIRS = 0.2, 16
"""A change that seems this much past the threshold gets up to this many pairs, whatever the budget."""

Clocks = dict[str, list[list[float]]]
"""One process's samples by turn, for each clock: wall, and on a GPU also gpu."""


@dataclass
class CaseSamples:
    case: BenchCase
    caches: str
    about: dict[str, Any] = field(default_factory=dict)
    pairs: list[dict[str, Clocks]] = field(default_factory=list)
    failures: dict[str, NotTimed] = field(default_factory=dict)
    seconds: float = 0.0
    floor: float = 0.0
    """The seconds that no call can beat."""

    def stopped(self, cells: int, rules: Rules) -> str | None:
        """Why it needs no more processes, or None."""
        if self.failures:
            return "failure"
        if len(self.pairs) < FEWEST_PAIRS:
            return None
        found = self._estimate("wall", cells, rules)
        if len(self.pairs) >= USUAL_PAIRS and found.precise(rules):
            return "noise target"
        large = abs(math.log(found.ratio)) > math.log1p(rules.threshold + _LARGE)
        unsettled = large and found.verdict(rules) == "too noisy" and len(self.pairs) < _MOST_PAIRS
        return "budget" if self.seconds >= rules.budget and not unsettled else None

    def _samples(self, role: str, clock: str) -> Samples:
        return [pair[role][clock] for pair in self.pairs]

    def _estimate(self, clock: str, cells: int, rules: Rules) -> Estimate:
        return estimate(self._samples("base", clock), self._samples("new", clock), cells, rules.confidence)

    def record(self, cells: int, rules: Rules) -> dict[str, Any]:
        record = self.case.record() | {"caches": self.caches} | self.about
        record["stopped"] = self.stopped(cells, rules)
        if self.failures:
            failed = any(failure.status in FAILURES for failure in self.failures.values())
            problems = {role: failure.record() for role, failure in self.failures.items()}
            return record | {"verdict": "failed" if failed else "skipped", "problems": problems}
        if len(self.pairs) < FEWEST_PAIRS:
            return record | {"verdict": "unfinished"}
        found = self._estimate("wall", cells, rules)
        record |= {"verdict": found.verdict(rules), "pairs": len(self.pairs)}
        if under := [role for role in ROLES if getattr(found, role) < self.floor]:
            record["under_floor"] = under
        return record | {clock: self._figures(clock, cells, rules) for clock in self.pairs[0]["base"]}

    def _figures(self, clock: str, cells: int, rules: Rules) -> dict[str, Any]:
        found = self._estimate(clock, cells, rules)
        return {
            "base": found.base,
            "new": found.new,
            "ratio": found.ratio,
            "interval": list(found.interval),
            "samples": {role: self._samples(role, clock) for role in ROLES},
        }
