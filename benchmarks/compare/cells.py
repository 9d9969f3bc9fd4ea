"""One row of a comparison: its samples so far, whether it needs more, and how it is stored."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from uniqbench.harness.formats.documents import FAILURES, ROLES, ComparedCase

from ..timing import limits
from ..timing.cases import BenchCase
from ..timing.failure import NotTimed
from ..timing.inputs import InputDescription
from .estimate import Estimate, Samples, SecondsByTurn, estimate
from .rules import Rules


@dataclass
class CaseSamples:
    """Both sides' samples of one case, with the caches in one state."""

    case: BenchCase
    caches: str
    facts: InputDescription = field(default_factory=InputDescription)
    pairs: list[dict[str, SecondsByTurn]] = field(default_factory=list)
    throttled: Counter[str] = field(default_factory=Counter)
    """By side, how many samples were taken on a throttled GPU."""
    failures: dict[str, NotTimed] = field(default_factory=dict)
    seconds: float = 0.0
    """The time spent on it so far."""
    floor: float = 0.0
    """The seconds that no call can beat."""

    def stopped(self, cells: int, rules: Rules) -> str | None:
        """Why it needs no more processes, or None."""
        if self.failures:
            return "failure"
        if len(self.pairs) < limits.MIN_PAIRS:
            return None
        found = self._estimate(cells, rules)
        if len(self.pairs) >= limits.USUAL_PAIRS and found.precise(rules):
            return "noise target"
        large = abs(math.log(found.ratio)) > math.log1p(rules.threshold + limits.LARGE_CHANGE)
        unsettled = large and found.verdict(rules) == "too noisy" and len(self.pairs) < limits.MAX_PAIRS
        return "budget" if self.seconds >= rules.budget and not unsettled else None

    def _samples(self, role: str) -> Samples:
        return [pair[role] for pair in self.pairs]

    def _estimate(self, cells: int, rules: Rules) -> Estimate:
        return estimate(self._samples("base"), self._samples("new"), cells, rules.confidence)

    def record(self, cells: int, rules: Rules) -> ComparedCase:
        """`cells` is the number of cells in the run, among which the chance of an error is shared."""
        record: ComparedCase = {
            **self.case.record(),
            **self.facts,
            "caches": self.caches,
            "stopped": self.stopped(cells, rules),
            "verdict": "unfinished",
        }
        if self.failures:
            failed = any(failure.status in FAILURES for failure in self.failures.values())
            record["verdict"] = "failed" if failed else "skipped"
            record["problems"] = {role: failure.record() for role, failure in self.failures.items()}
        elif len(self.pairs) >= limits.MIN_PAIRS:
            found = self._estimate(cells, rules)
            record["verdict"] = found.verdict(rules)
            record["pairs"] = len(self.pairs)
            if under := [role for role in ROLES if getattr(found, role) < self.floor]:
                record["under_floor"] = under
            if self.throttled.total():
                record["throttled"] = dict(self.throttled)
            record["wall"] = found.record({role: self._samples(role) for role in ROLES})
        return record
