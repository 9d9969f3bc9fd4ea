"""How long to measure, and when to give up."""

from __future__ import annotations

from dataclasses import dataclass

METHOD = 3
"""Raise this when a change to the timer or to a workload's data makes old times incomparable."""


@dataclass(frozen=True)
class TimingSettings:
    budget: float = 1.0
    """Seconds of sampling for one implementation on one case. A call over half of this is sampled once."""
    limit: float = 5.0
    """A call expected to take longer than this many seconds is not made."""
    timeout: float = 90.0
    """A call that has not returned after this many seconds, apart from compiling, is killed."""
    rounds: int = 5
    """How many turns each implementation gets, and so its minimum number of samples."""
    samples_per_round: int = 8
    net_of_waiting: bool = False
    """Leave out the time that a call waited for a core, for times that are compared across runs."""
    style: str = "torch"
    """The signature of the functions named by SPEC."""
    op: str | None = None
    """Their operator, where their names do not tell."""

    @property
    def turn_seconds(self) -> float:
        return self.budget / self.rounds
