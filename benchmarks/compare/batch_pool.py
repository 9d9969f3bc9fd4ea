"""Keeps a comparison's processes for later comparisons of the same two sides on other cases.

Starting a process can cost far more than timing it, as with a CUDA context. No process is lent twice for the
same case, so each case's pairs stay independent.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from ..timing.cases import BenchCase
from .batch import Batch
from .cells import CaseSamples

_SPARE_PAIRS = 2
"""How many pairs may be alive besides a batch of the largest size so far. Each may hold a CUDA context."""


@dataclass(eq=False)
class _Entry:
    sides: Hashable
    size: int
    batch: Batch
    processes: contextlib.ExitStack
    timed: set[BenchCase] = field(default_factory=set)


class BatchPool:
    """A context manager. On exit, it ends the processes that it has kept."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._max_pairs = 0

    def __enter__(self) -> BatchPool:
        return self

    def __exit__(self, *_: object) -> None:
        while self._entries:
            self._end(self._entries[-1])

    @contextlib.contextmanager
    def lend(
        self,
        sides: Hashable,
        cells: Sequence[CaseSamples],
        size: int,
        start: Callable[[int], contextlib.AbstractContextManager[Batch]],
    ) -> Iterator[Batch]:
        """A batch of `size` pairs that has timed none of these cells. `start` makes one if need be."""
        cases = {cell.case for cell in cells}
        fitting = (each for each in self._entries if (each.sides, each.size) == (sides, size))
        entry = next((each for each in fitting if each.timed.isdisjoint(cases)), None)
        if entry is None:
            self._make_room(sides, size)
            processes = contextlib.ExitStack()
            entry = _Entry(sides, size, processes.enter_context(start(size)), processes)
            self._entries.append(entry)
        entry.timed |= cases
        reusable = False
        try:
            yield entry.batch
            reusable = not any(cell.failures for cell in cells) and entry.batch.free_inputs()
        finally:
            if not reusable:
                self._end(entry)

    def _make_room(self, sides: Hashable, size: int) -> None:
        """Other sides' batches go first, and then the newest, which the next case is least likely to need."""
        self._max_pairs = max(self._max_pairs, size + _SPARE_PAIRS)
        while sum(each.size for each in self._entries) + size > self._max_pairs:
            self._end(next((each for each in self._entries if each.sides != sides), self._entries[-1]))

    def _end(self, entry: _Entry) -> None:
        self._entries.remove(entry)
        entry.processes.close()
