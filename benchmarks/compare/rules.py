"""How a comparison is run and judged."""

from __future__ import annotations

from dataclasses import dataclass

from ..timing.settings import TimingSettings


@dataclass(frozen=True)
class Rules:
    threshold: float = 0.05
    """A ratio must be further than this from 1 to be faster or slower."""
    noise: float = 0.04
    """A cell is done once it has a verdict, and its interval reaches no further than this from its ratio."""
    confidence: float = 0.99
    """The chance that all the intervals of a run hold their true ratios."""
    budget: float = 25.0
    """Seconds after which a cell gets no more processes."""
    timeout: float = TimingSettings.timeout
    style: str = TimingSettings.style
    op: str | None = None

    @property
    def timing(self) -> TimingSettings:
        """For the processes of both sides."""
        return TimingSettings(timeout=self.timeout, style=self.style, op=self.op)
