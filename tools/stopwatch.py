"""How the scripts here time a call in their own process."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any


def seconds(call: Callable[[Any], Any], inputs: list[Any], budget: float, least: int = 1) -> float:
    """The median time of a call, over `least` or more batches of at least 50 µs."""
    rotation, samples, batch = itertools.cycle(inputs), [], 1
    deadline = time.perf_counter() + budget
    while len(samples) < least or time.perf_counter() < deadline:
        arrays = list(itertools.islice(rotation, batch))
        start = time.perf_counter()
        for x in arrays:
            call(x)
        samples.append((time.perf_counter() - start) / batch)
        batch = 1 + int(50e-6 / samples[-1])
    return statistics.median(samples)
