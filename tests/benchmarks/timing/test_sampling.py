"""The sampling loop, on processes that only note what they are asked."""

import itertools
import math

import pytest

from uniqbench.benchmarks.timing import sampling, throttling
from uniqbench.benchmarks.timing.failure import NotTimed
from uniqbench.benchmarks.timing.sampling import FixedRounds, ProcessSamples, TimeLimit, Turns
from uniqbench.benchmarks.timing.worker import Worker


class FakeProcess:
    def __init__(self, fails_at=None):
        self.requests, self.turns, self.fails_at = [], [], fails_at

    def request(self, method, *arguments):
        self.requests.append(method.__name__)
        if method is Worker.turn:
            self.turns.append(arguments)

    def reply(self):
        if len(self.requests) == self.fails_at:
            raise NotTimed("wrong", "planted")
        return [1.0, 2.0] if self.requests[-1] == "turn" else None

    def ask(self, method, *arguments):
        self.request(method, *arguments)
        return self.reply()


@pytest.mark.parametrize(
    ("check_seconds", "checked"), [(0, [False, False, True]), (math.inf, [True, True, True])]
)
def test_the_last_answer_is_always_checked_and_the_others_if_time_allows(check_seconds, checked):
    series = ProcessSamples(FakeProcess(), check_seconds)
    sampling.sample([series], Turns(1, 2), FixedRounds(3))
    assert [keeps_answer for *_, keeps_answer, _ in series.process.turns] == checked
    assert (series.checks, series.process.requests[-1]) == (sum(checked), "check")
    assert series.samples == [[1.0, 2.0]] * 3


def test_the_samples_of_a_throttled_turn_are_flagged(monkeypatch):
    states = iter([False, True, False])
    monkeypatch.setattr(throttling, "is_throttled", lambda address: next(states))
    on_gpu, on_cpu = ProcessSamples(FakeProcess(), gpu="0000:01:00.0"), ProcessSamples(FakeProcess())
    sampling.sample([on_gpu, on_cpu], Turns(1, 2), FixedRounds(3))
    assert (on_gpu.throttled, on_cpu.throttled) == ([2, 3], [])


def test_a_failure_ends_only_its_own_series_and_a_round_shares_its_core():
    bad, good = ProcessSamples(FakeProcess(fails_at=2)), ProcessSamples(FakeProcess())
    sampling.sample([bad, good], Turns(1, 2, itertools.count()), FixedRounds(4))
    assert (bad.failure.reason, good.failure) == ("planted", None)
    assert [[core for *_, core in series.process.turns] for series in (bad, good)] == [[0, 1], [0, 1, 2, 3]]


@pytest.mark.parametrize(("fails_at", "checks"), [(None, 5), (4, 1)])
def test_an_audit_checks_each_further_call_until_one_fails(fails_at, checks):
    series = ProcessSamples(FakeProcess(fails_at))
    sampling.audit([series], 5, math.inf)
    assert series.checks == checks
    assert series.process.requests == ["extra_call", "check"] * (2 if fails_at else 5)


@pytest.mark.parametrize(
    ("first_round", "done", "elapsed", "last"),
    [(2, 0, 0, True), (0.1, 0, 0, False), (2, 2, 0.6, False), (0.1, 2, 0.7, True), (0.1, 9, 0.1, True)],
)
def test_a_time_limit_forecasts_the_next_round(first_round, done, elapsed, last):
    assert TimeLimit(1, 10, first_round).is_last_round(done, elapsed) == last
