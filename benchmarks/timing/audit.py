"""How many of an implementation's answers are checked, since some kernels go wrong only now and then."""

from __future__ import annotations

import time
from typing import Any

from uniqbench.impls import registry

from .manager import WorkerProcess
from .settings import TimingSettings
from .worker import Worker

CHECKS = 32
"""A kernel that is wrong on one call in five passes this many checks less than once in a thousand times."""
_USERS_SECONDS = 10.0


class Audit:
    """One implementation on one case. Its first and last timed answers are always checked.

    Further checks stop after 10 s for a user's code, and after half the budget for a built-in one.
    """

    def __init__(self, process: WorkerProcess, settings: TimingSettings) -> None:
        self._contender, self._last_cost, self.checks = process, 0.0, 0
        built_in = registry.is_built_in(process.candidate.spec)
        self._left = settings.budget / 2 if built_in else _USERS_SECONDS

    def affords_more(self) -> bool:
        return self._last_cost < self._left

    def check(self, optional: bool = False) -> dict[str, Any]:
        """See `Worker.check`."""
        start = time.perf_counter()
        found: dict[str, Any] = self._contender.ask(Worker.check)
        self._last_cost, self.checks = time.perf_counter() - start, self.checks + 1
        self._left -= self._last_cost * optional
        return found

    def complete(self, call_seconds: float) -> None:
        """Checks further calls, made as the timed ones are."""
        end = time.perf_counter() + self._left
        while self.checks < CHECKS and time.perf_counter() + call_seconds < end:
            self._contender.ask(Worker.extra_call)
            self.check()
