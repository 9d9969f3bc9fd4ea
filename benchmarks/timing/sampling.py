"""The one sampling loop: processes take turns at timed calls, and their answers are checked in between."""

from __future__ import annotations

import contextlib
import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from . import throttling
from .failure import NotTimed
from .manager import WorkerProcess
from .worker import OutputSizes, Worker


@dataclass
class ProcessSamples:
    """One process's samples and checks on one case. After a failure, it takes no further part."""

    process: WorkerProcess
    check_seconds: float = 0.0
    """The time that is left for optional checks."""
    warm_up: bool = False
    """Whether each turn starts with untimed calls."""
    gpu: str | None = None
    """The PCI address of its GPU."""
    samples: list[list[float]] = field(default_factory=list)
    """Seconds, by turn."""
    throttled: list[int] = field(default_factory=list)
    """The positions, among all its samples, of those from a turn that ended with the GPU throttled."""
    checks: int = 0
    failure: NotTimed | None = None
    sizes: OutputSizes = field(init=False)
    """Of the last answer that was checked."""
    _last_check_cost: float = 0.0

    @contextlib.contextmanager
    def recording_failure(self) -> Iterator[None]:
        try:
            yield
        except NotTimed as failure:
            self.failure = self.failure or failure

    def add_turn(self, seconds: list[float]) -> None:
        if self.gpu and throttling.is_throttled(self.gpu):
            earlier = sum(map(len, self.samples))
            self.throttled += range(earlier, earlier + len(seconds))
        self.samples.append(seconds)

    def affords_check(self) -> bool:
        return self._last_check_cost < self.check_seconds

    def check(self, optional: bool = False) -> None:
        """Raises NotTimed if the last call's answer is wrong."""
        start = time.perf_counter()
        self.sizes = self.process.ask(Worker.check)
        self.checks += 1
        self._last_check_cost = time.perf_counter() - start
        if optional:
            self.check_seconds -= self._last_check_cost


class StoppingRule(Protocol):
    def is_last_round(self, rounds_done: int, elapsed: float) -> bool:
        """Asked before each round, since the last round's answers must be kept for their check."""


class FixedRounds(NamedTuple):
    rounds: int

    def is_last_round(self, rounds_done: int, elapsed: float) -> bool:
        return rounds_done + 1 >= self.rounds


class TimeLimit(NamedTuple):
    """Stops with the round that is expected to pass `seconds`, or after `max_rounds`."""

    seconds: float
    max_rounds: int
    first_round_seconds: float

    def is_last_round(self, rounds_done: int, elapsed: float) -> bool:
        next_round = elapsed / rounds_done if rounds_done else self.first_round_seconds
        return rounds_done + 1 >= self.max_rounds or elapsed + next_round > self.seconds


class Turns(NamedTuple):
    """What each process does in a round."""

    seconds: float
    max_calls: int
    cores: Iterator[int] | None = None
    """The core that each round starts on. If given, the samples leave out time spent waiting for a core."""


def sample(group: Sequence[ProcessSamples], turns: Turns, rule: StoppingRule) -> None:
    """Adds rounds of samples until `rule` says to stop. The last timed answer of each process is checked."""
    start = time.perf_counter()
    for rounds_done in itertools.count():
        last = rule.is_last_round(rounds_done, time.perf_counter() - start)
        core = next(turns.cores) if turns.cores else None
        active = _active(group)
        random.shuffle(active)  # a fixed order can fall into step with the scheduler
        for series in active:
            with series.recording_failure():
                _take_turn(series, turns, core, last)
        if last:
            break
    for series in _active(group):
        with series.recording_failure():
            series.check()


def _take_turn(series: ProcessSamples, turns: Turns, core: int | None, last: bool) -> None:
    process, checked = series.process, last or series.affords_check()
    series.add_turn(process.ask(Worker.turn, turns.seconds, turns.max_calls, series.warm_up, checked, core))
    if checked and not last:
        series.check(optional=True)


def audit(group: Sequence[ProcessSamples], checks: int, seconds: float) -> None:
    """Checks up to `checks` further calls of each process, since some kernels go wrong only now and then."""
    deadline = time.perf_counter() + seconds
    for _ in range(checks):
        if any(series.failure for series in group) or time.perf_counter() >= deadline:
            return
        ask_all(group, Worker.extra_call)
        check_all(group)


def check_all(group: Sequence[ProcessSamples]) -> None:
    """Checks each process's last answer, all at the same time."""
    sizes = ask_all(group, Worker.check)
    for series, found in zip(_active(group), sizes, strict=True):
        series.sizes = found
        series.checks += 1


def ask_all(group: Sequence[ProcessSamples], method: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The replies of the processes that do not fail. They all work at the same time."""
    for series in _active(group):
        series.process.request(method, *arguments)
    replies = []
    for series in _active(group):
        with series.recording_failure():
            replies.append(series.process.reply())
    return replies


def _active(group: Sequence[ProcessSamples]) -> list[ProcessSamples]:
    return [series for series in group if not series.failure]
