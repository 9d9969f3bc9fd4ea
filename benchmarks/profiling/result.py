"""What a profiler found in one worker process."""

from __future__ import annotations

import math
from dataclasses import dataclass, field


class ProfilerError(Exception):
    """The profiler cannot be used here. The message says why."""


@dataclass
class CallProfile:
    """Every figure is for one call. The parts of a call are known by their names."""

    host_weights: dict[str, float] = field(default_factory=dict)
    """They share what the GPU and the waits leave of the wall time, since a profiler slows the host."""
    device_seconds: dict[str, float] = field(default_factory=dict)
    wait_seconds: dict[str, float] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    """Of each kernel, copy and wait."""
    device_time: float = 0.0
    """The seconds in which the GPU ran any kernel or copy."""
    max_host_seconds: float = math.inf
    """The host's own time under the profiler, which can only have added to it."""
    page_faults: float = 0.0

    def seconds(self, wall: float) -> dict[str, float]:
        """Each part's seconds in a call that takes `wall` seconds without a profiler."""
        remaining = max(0.0, wall - self.device_time)
        waiting = min(remaining, sum(self.wait_seconds.values()))
        if any(self.wait_seconds.values()):
            # On a shared GPU, the timed calls may have waited far longer than the traced ones did.
            waiting = max(waiting, remaining - self.max_host_seconds)
        host = _divide(remaining - waiting, self.host_weights)
        return self.device_seconds | _divide(waiting, self.wait_seconds) | host


def _divide(seconds: float, weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values()) or 1.0
    return {name: seconds * weight / total for name, weight in weights.items()}
