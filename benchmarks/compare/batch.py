"""Pairs of fresh processes that start side by side, and are then timed strictly in turns."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..failure import Failure
from .cells import ROLES, Cell, Clocks
from .lab import Lab
from .processes import Process
from .rules import Rules
from .sides import Side, SideError

# After either of these, a new pair of processes tells more than further calls.
_TURNS = {"cpu": 10, "cuda": 4}
_PAIR_SECONDS = 0.6

Pair = dict[str, Process]


class Batch:
    def __init__(self, lab: Lab, sides: Mapping[str, Side], rules: Rules, size: int) -> None:
        self._lab, self._sides, self._rules = lab, sides, rules
        self._pairs: list[Pair] = [{} for _ in range(size)]

    def open(self) -> None:
        """Raises SideError if a side cannot be loaded."""
        for pair in self._pairs:
            for role in random.sample(ROLES, 2):  # whatever comes of being first falls on either side
                pair[role] = self._lab.fork(self._sides[role], self._rules.timeout)
                pair[role].send("load", self._rules.style, self._rules.op)
        for role, process in _members(self._pairs):
            try:
                process.receive()
            except Failure as failure:
                raise SideError(f"cannot load {self._sides[role].label}: {failure.reason}") from None

    def close(self) -> None:
        for _, process in _members(self._pairs):
            process.dismiss()  # all at once, since giving up a CUDA context is slow
        for _, process in _members(self._pairs):
            process.close()

    def measure(self, cell: Cell) -> None:
        """Adds every pair's samples to the cell, or else a failure, after which the batch is spent."""
        given = self._lab.input(cell.case)
        cell.about = given.about
        alone = 0 if cell.case in self._lab.compiled else 1  # the others then find its kernels compiled
        for pairs in (self._pairs[:alone], self._pairs[alone:]):
            self._ask_all(cell, pairs, "start", vars(cell.case), given.parcel, cell.caches == "flushed")
            self._check(cell, pairs)
            if cell.failures:
                return
        self._lab.compiled.add(cell.case)
        samples = [self._take_turns(cell, pair) for pair in self._pairs]
        self._check(cell, self._pairs)
        cell.pairs += samples

    def environments(self) -> dict[str, Any]:
        found = {}
        for role, process in self._pairs[0].items():
            with contextlib.suppress(Failure):
                found[role] = process.ask("environment")
        return found

    def _take_turns(self, cell: Cell, pair: Pair) -> dict[str, Clocks]:
        samples: dict[str, Clocks] = {role: {} for role in ROLES}
        end = time.perf_counter() + _PAIR_SECONDS
        lot = random.randrange(2**16)  # cores differ in speed and load, so both sides start on the same one
        for _ in range(_TURNS[cell.case.device]):
            # At random, since a fixed order can fall into step with the scheduler.
            for role in random.sample(ROLES, 2):
                with _blaming(cell, role):
                    for clock, seconds in pair[role].ask("turn", lot).items():
                        samples[role].setdefault(clock, []).append([float(f"{s:.5g}") for s in seconds])
            if cell.failures or time.perf_counter() > end:
                break
        return samples

    def _check(self, cell: Cell, pairs: Sequence[Pair]) -> None:
        for role, process, digest in self._ask_all(cell, pairs, "digest"):
            if role not in cell.failures:
                with _blaming(cell, role):
                    self._lab.check(cell.case, process, digest)

    def _ask_all(
        self, cell: Cell, pairs: Sequence[Pair], request: str, *arguments: Any
    ) -> list[tuple[str, Process, Any]]:
        """The replies of the sides that have not failed, which work at the same time."""
        members = [(role, process) for role, process in _members(pairs) if role not in cell.failures]
        for _, process in members:
            process.send(request, *arguments)
        replies = []
        for role, process in members:
            if role not in cell.failures:
                with _blaming(cell, role):
                    replies.append((role, process, process.receive()))
        return replies


def _members(pairs: Sequence[Pair]) -> list[tuple[str, Process]]:
    return [member for pair in pairs for member in pair.items()]


@contextlib.contextmanager
def _blaming(cell: Cell, role: str) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        cell.failures.setdefault(role, failure)
