"""From samples to a ratio, its interval and a verdict.

Calls in one process share its luck, so the unit of evidence is a pair of processes, not a call.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .rules import Rules

Samples = Sequence[Sequence[float]]
"""One side's seconds, by process. The sides' processes pair up by position."""

_CLEAR = 5  # a change of this many times its interval's reach needs no more digits


@dataclass(frozen=True)
class Estimate:
    base: float
    new: float
    reach: float
    """Half the interval's width, in logarithms."""

    @property
    def ratio(self) -> float:
        return self.new / self.base

    @property
    def interval(self) -> tuple[float, float]:
        return self.ratio * math.exp(-self.reach), self.ratio * math.exp(self.reach)

    def precise(self, rules: Rules) -> bool:
        return self.reach <= max(math.log1p(rules.noise), abs(math.log(self.ratio)) / _CLEAR)

    def verdict(self, rules: Rules) -> str:
        (low, high), edge = self.interval, 1 + rules.threshold
        if low > 1 and self.ratio > edge:
            return "slower"
        if high < 1 and self.ratio < 1 / edge:
            return "faster"
        # Near the threshold even a narrow interval crosses it; that is a small change, not noise.
        narrow = self.reach <= math.log1p(min(rules.noise, rules.threshold))
        return "no change" if narrow or 1 / edge <= low <= high <= edge else "too noisy"


def estimate(base: Samples, new: Samples, cells: int, confidence: float) -> Estimate:
    """Student's interval on the log ratios of two or more pairs, with Bonferroni's allowance for `cells`."""
    from scipy.special import stdtrit

    before, after = (np.log([_typical(samples) for samples in side]) for side in (base, new))
    pairs = len(before)
    quantile = float(stdtrit(pairs - 1, 1 - (1 - confidence) / cells / 2))
    reach = quantile * statistics.stdev((after - before).tolist()) / math.sqrt(pairs)
    return Estimate(math.exp(before.mean()), math.exp(after.mean()), min(reach, 50.0))


def _typical(samples: Sequence[float]) -> float:
    """The lower quartile: other programs only ever add time, and on a busy machine they reach the median."""
    return float(np.quantile(samples, 0.25))
