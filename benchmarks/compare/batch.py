"""Pairs of fresh processes that start side by side, and are then timed strictly in turns."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from uniqbench.harness.candidates import Candidate, loaded_files
from uniqbench.harness.process.child import Crashed
from uniqbench.impls.registry import UnknownImplementationError

from ..timing import inputs
from ..timing.audit import CHECKS
from ..timing.failure import NotTimed
from ..timing.manager import HARNESS_TIMEOUT, WorkerManager, WorkerProcess
from ..timing.settings import TimingSettings
from ..timing.worker import Worker
from .cells import FEWEST_PAIRS, ROLES, CaseSamples, Clocks

# After either of these, a new pair of processes tells more than further calls.
_TURNS = {"cpu": 10, "cuda": 4}
_PAIR_SECONDS = 0.6
_TURN_SECONDS = {"cpu": 0.02, "cuda": 0.008}  # short, so that both sides meet the same disturbances
_CALLS_PER_TURN = 24
_AUDIT_SECONDS = 1.5  # for a pair's further checks

Pair = dict[str, WorkerProcess]


class BaseMissingError(UnknownImplementationError):
    """The new side loads, but the base is a revision from before its function was written."""


class Side(NamedTuple):
    candidate: Candidate
    slowdown: float | None = None
    """For calibration: each call is prolonged by this share of its time."""


class Batch(contextlib.ExitStack):
    """A context manager."""

    def __init__(
        self, manager: WorkerManager, sides: Mapping[str, Side], settings: TimingSettings, size: int
    ) -> None:
        super().__init__()
        self._manager, self._sides = manager, sides
        self._pairs: list[Pair] = [
            # In random order, so that any advantage of starting first falls on either side.
            {role: manager.process(sides[role].candidate, settings) for role in random.sample(ROLES, 2)}
            for _ in range(size)
        ]
        for _, process in _members(self._pairs):
            self.enter_context(process)
        for _, process in _members(self._pairs):
            self.callback(process.kill)  # all before any is waited for: ending a CUDA context is slow

    def load(self) -> None:
        """Raises UnknownImplementationError if a side cannot be loaded."""
        for _, process in _members(self._pairs):
            process.request(Worker.describe)
        for role in ("new", "base"):  # the base counts as missing only if the new side loads
            for pair in self._pairs:
                try:
                    pair[role].reply()
                except NotTimed as failure:
                    missing = role == "base" and failure.status == "unavailable"
                    kind = BaseMissingError if missing else UnknownImplementationError
                    raise kind(f"cannot load {pair[role].candidate.label}: {failure.reason}") from None

    def measure(self, cell: CaseSamples, audited: bool = True) -> None:
        """Adds every pair's samples to the cell, or else a failure, after which the batch is spent."""
        folder = self._manager.inputs.folder(cell.case)
        cell.about, flushed = inputs.about(folder), cell.caches == "flushed"
        calls: list[Any] = []
        alone = 0 if cell.pairs else 1  # the others then find its kernels compiled and its answer checked
        for pairs in (self._pairs[:alone], self._pairs[alone:]):
            self._ask_all(cell, pairs, Worker.start, lambda s: (cell.case, str(folder), flushed, s.slowdown))
            calls += self._ask_all(cell, pairs, Worker.call)
            self._ask_all(cell, pairs, Worker.check)
            if cell.failures:
                return
        samples = [self._take_turns(cell, pair, 2 * min(c[0] for c in calls)) for pair in self._pairs]
        sizes = self._ask_all(cell, self._pairs, Worker.check)
        if audited and len(cell.pairs) < FEWEST_PAIRS:
            self._audit(cell)
        if not (cell.floor or cell.failures):
            for role, process in self._pairs[0].items():  # both, so that their heaps have the same history
                with _blaming(cell, role):
                    peak = process.ask(Worker.peak_bandwidth)
                    cell.floor = (cell.about["bytes_in"] + sizes[0]["bytes_out"]) / peak
        cell.pairs += samples

    def _audit(self, cell: CaseSamples) -> None:
        """Checks further calls, made as the timed ones are. The first pairs share the checks among them."""
        end = time.perf_counter() + _AUDIT_SECONDS
        for _ in range(CHECKS // FEWEST_PAIRS):
            if not cell.failures and time.perf_counter() < end:
                self._ask_all(cell, self._pairs, Worker.extra_call)
                self._ask_all(cell, self._pairs, Worker.check)

    def environments(self) -> dict[str, Any]:
        found = {}
        for role, process in self._pairs[0].items():
            with contextlib.suppress(NotTimed, Crashed):
                found[role] = process.ask(Worker.environment)
                found[role]["files"] = process.call(HARNESS_TIMEOUT, loaded_files, process.candidate)
        return found

    def _take_turns(self, cell: CaseSamples, pair: Pair, first_round: float) -> dict[str, Clocks]:
        """`first_round` is the seconds that one is expected to take. The last round's answers are checked."""
        samples: dict[str, Clocks] = {role: {} for role in ROLES}
        device, end = cell.case.device, time.perf_counter() + _PAIR_SECONDS
        core = random.randrange(2**16)  # cores differ in speed and load, so both sides start on the same one
        start = time.perf_counter()
        for done in range(_TURNS[device]):
            now = time.perf_counter()
            last = done + 1 == _TURNS[device] or now + ((now - start) / done if done else first_round) > end
            # At random, since a fixed order can fall into step with the scheduler.
            for role in random.sample(ROLES, 2):
                with _blaming(cell, role):
                    gpu = {"gpu": [pair[role].ask(Worker.gpu_time)]} if device == "cuda" else {}
                    how = _TURN_SECONDS[device], _CALLS_PER_TURN, False, last, core
                    for clock, seconds in ({"wall": pair[role].ask(Worker.turn, *how)} | gpu).items():
                        samples[role].setdefault(clock, []).append([float(f"{s:.5g}") for s in seconds])
            if cell.failures or last:
                break
        return samples

    def _ask_all(
        self,
        cell: CaseSamples,
        pairs: Sequence[Pair],
        method: Callable[..., Any],
        arguments: Callable[[Side], tuple[Any, ...]] = lambda side: (),
    ) -> list[Any]:
        """The replies. The sides that have not failed work at the same time."""
        members = [(role, process) for role, process in _members(pairs) if role not in cell.failures]
        for role, process in members:
            process.request(method, *arguments(self._sides[role]))
        replies = []
        for role, process in members:
            with _blaming(cell, role):
                replies.append(process.reply())
        return replies


def _members(pairs: Sequence[Pair]) -> list[tuple[str, WorkerProcess]]:
    return [member for pair in pairs for member in pair.items()]


@contextlib.contextmanager
def _blaming(cell: CaseSamples, role: str) -> Iterator[None]:
    try:
        yield
    except NotTimed as failure:
        cell.failures.setdefault(role, failure)
