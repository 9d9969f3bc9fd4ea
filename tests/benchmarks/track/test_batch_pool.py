"""Which comparisons share their processes."""

import contextlib
from types import SimpleNamespace

import pytest

from uniqbench.benchmarks.compare.batch_pool import BatchPool
from uniqbench.benchmarks.compare.cells import CaseSamples


class Batches:
    """Stands in for real processes. Each batch is known by the order in which it started."""

    def __init__(self):
        self.pool, self.started, self.alive = BatchPool(), 0, {}

    @contextlib.contextmanager
    def start(self, size):
        self.started = number = self.started + 1
        self.alive[number] = size
        try:
            yield SimpleNamespace(number=number, free_inputs=lambda: True)
        finally:
            del self.alive[number]

    def borrow(self, sides, case, size=1, failures=None):
        with self.pool.lend(
            sides, [CaseSamples(case, "warm", failures=failures or {})], size, self.start
        ) as lent:
            return lent.number


def test_cases_share_a_batch_but_none_gets_one_twice():
    batches = Batches()
    with batches.pool:
        assert [batches.borrow("0-1", case) for case in "aabbbc"] == [1, 2, 1, 2, 3, 1]
        assert batches.borrow("1-2", "c") == 4
        assert batches.borrow("1-2", "d", size=2) == 5
    assert batches.alive == {}


def test_few_processes_stay_alive():
    batches = Batches()
    for sides in ("0-1", "1-2"):
        for size in (1, 1, 1, 4, 4, 1):
            batches.borrow(sides, "a", size)
            assert sum(batches.alive.values()) <= 6


def test_a_batch_that_failed_or_was_interrupted_is_ended():
    batches = Batches()
    batches.borrow("0-1", "a", failures={"new": "crashed"})
    with pytest.raises(KeyboardInterrupt), batches.pool.lend("0-1", [], 1, batches.start):
        raise KeyboardInterrupt
    assert (batches.started, batches.alive) == (2, {})
