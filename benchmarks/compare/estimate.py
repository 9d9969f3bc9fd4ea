"""From samples to a ratio, its interval and a verdict.

Timings within a process are correlated, so the unit of evidence is a pair of processes, not a call.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .rules import Rules

SecondsByTurn = Sequence[Sequence[float]]
"""One process's seconds, by turn."""
Samples = Sequence[SecondsByTurn]
"""One side's, by process. The two sides' processes, and their turns, pair up by position."""

_CLEAR_CHANGE = 5  # a change of this many half-widths of its interval needs no more precision
_MAX_REACH = 50.0  # keeps an interval's ends finite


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

    def record(self, samples: Mapping[str, Samples]) -> dict[str, Any]:
        """A compared case's `wall`, given the samples of each side."""
        return {
            "base": self.base,
            "new": self.new,
            "ratio": self.ratio,
            "interval": list(self.interval),
            "samples": samples,
        }

    def precise(self, rules: Rules) -> bool:
        enough = max(math.log1p(rules.noise), abs(math.log(self.ratio)) / _CLEAR_CHANGE)
        return self.reach <= enough and self.verdict(rules) != "too noisy"

    def verdict(self, rules: Rules) -> str:
        (low, high), edge = self.interval, 1 + rules.threshold
        if low > 1 and self.ratio > edge:
            return "slower"
        if high < 1 and self.ratio < 1 / edge:
            return "faster"
        # Near the threshold even a narrow interval crosses it; that is a small change, not noise.
        narrow = self.reach <= math.log1p(rules.threshold) / 2
        return "no change" if narrow or 1 / edge <= low <= high <= edge else "too noisy"


def estimate(base: Samples, new: Samples, cells: int, confidence: float) -> Estimate:
    """The trimmed mean of two or more pairs' log ratios, with Tukey and McLaughlin's t interval.

    Bonferroni's rule shares the chance of an error among the `cells`.
    """
    from scipy.special import stdtrit

    levels, changes = np.transpose([pair_logs(*processes) for processes in zip(base, new, strict=True)])
    pairs = len(changes)
    cut = (pairs - 2) // 5  # at each end; none while there are few
    kept = np.sort(changes)[cut : pairs - cut]
    error = changes.clip(kept[0], kept[-1]).std(ddof=1) * math.sqrt(pairs) / len(kept)
    reach = error * stdtrit(len(kept) - 1, 1 - (1 - confidence) / cells / 2)
    level, half = np.median(levels), kept.mean() / 2
    return Estimate(math.exp(level - half), math.exp(level + half), min(float(reach), _MAX_REACH))


def lower_quartile(samples: Sequence[float]) -> float:
    return sorted(samples)[len(samples) // 4]


def pair_logs(base: SecondsByTurn, new: SecondsByTurn) -> tuple[float, float]:
    """The logarithms of the two processes' middle time, and of their ratio.

    Only neighbouring turns are divided, because a busy machine's speed drifts within a second. Disturbances
    only add time, so a turn counts by its lower quartile, and only the quicker half of the rounds count.
    """
    before, after = (np.log([*map(lower_quartile, turns)]) for turns in (base, new))
    levels = (before + after) / 2
    calm = levels <= np.median(levels)
    return float(np.median(levels[calm])), float(np.median((after - before)[calm]))
