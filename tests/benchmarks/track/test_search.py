"""The search, on simulated histories whose noise is seeded."""

import random

import pytest

from uniqbench.benchmarks.compare.estimate import estimate
from uniqbench.benchmarks.compare.rules import Rules
from uniqbench.benchmarks.track.search import Search
from uniqbench.benchmarks.track.settings import MAX_COMPARISONS


class Simulation:
    """Stored times are far noisier than paired ones, as on a busy machine."""

    def __init__(self, costs, seed=0, pair_noise=0.015, build_noise=0.0):
        """`build_noise` is a lasting bias of each commit's build, which no number of pairs averages away."""
        self.random, self.pair_noise = random.Random(seed), pair_noise
        self.costs = [cost and cost * (1 + self.random.uniform(0, build_noise)) for cost in costs]
        self.stored = [cost and cost * self.random.lognormvariate(0, 0.15) for cost in costs]
        self.visited, self.comparisons = set(), 0

    def time(self, point):
        self.visited.add(point)
        return self.stored[point]

    def same_code(self, old, new):
        return False

    def ratio(self, old, new):
        return self.costs[new] / self.costs[old] * self.random.lognormvariate(0, self.pair_noise)

    def compare(self, old, new):
        """Stops as a real comparison does, with a budget of 20 pairs."""
        self.comparisons += 1
        times = []
        while len(times) < 20:
            times += [[[self.ratio(old, new)]] for _ in range(4)]
            base = [[[1.0]]] * len(times)
            if (found := estimate(base, times, 1, Rules.confidence)).precise(Rules()):
                break
        wall = {"ratio": found.ratio, "interval": found.interval, "samples": {"base": base, "new": times}}
        return {"verdict": found.verdict(Rules()), "wall": wall}

    def search(self, every=1):
        search = Search(self, 0.05)
        sample = sorted({*range(0, len(self.costs), every), len(self.costs) - 1})
        list(search.steps([point for point in sample if self.costs[point]]))
        return [(s.old, s.new, s.evidence["verdict"], search.stands(s)) for s in sorted(search.confirmed)]


@pytest.mark.parametrize("seed", range(10))
def test_noise_is_not_blamed_and_a_tenth_is_pinned(seed):
    at = 3 + 4 * seed
    assert Simulation([1] * 50, seed).search() == []
    assert Simulation([1] * at + [1.1] * (50 - at), seed).search(every=5) == [(at - 1, at, "slower", True)]


@pytest.mark.parametrize("pair_noise", [0.015, 0.05])
def test_builds_that_differ_by_up_to_the_threshold_are_never_blamed(pair_noise):
    for seed in range(25):
        assert Simulation([1] * 12, seed, pair_noise, build_noise=0.05).search() == []


def test_a_tenth_is_nearly_always_pinned_on_a_busy_machine():
    found = [Simulation([1] * 7 + [1.1] * 5, seed, pair_noise=0.05).search() for seed in range(30)]
    assert found.count([(6, 7, "slower", True)]) >= 28


def test_a_step_at_the_threshold_is_dismissed_once_and_no_range_is_blamed_for_it():
    history = Simulation([1] * 4 + [1.051] * 4, pair_noise=0.01)
    search = Search(history, 0.05)
    list(search.steps([0, 7]))
    assert (search.confirmed, [step[:2] for step in search.dismissed]) == ([], [(3, 4)])
    assert history.comparisons <= MAX_COMPARISONS


def test_the_evidence_pools_the_pairs_of_every_comparison():
    history = Simulation([1, 1.075], seed=1, pair_noise=0.02)
    search = Search(history, 0.05)
    list(search.steps([0, 1]))
    (step,) = search.confirmed
    assert history.comparisons > 1 and step.evidence["wall"]["interval"][0] > 1.05
    assert step.evidence["pairs"] == len(step.evidence["wall"]["samples"]["new"]) >= 4 * history.comparisons


def test_a_long_history_is_bisected_and_not_walked():
    history = Simulation([1] * 613 + [2] * 387)
    assert history.search(every=100) == [(612, 613, "slower", True)]
    assert len(history.visited) < 25


def test_several_changes_between_two_samples_are_all_found():
    found = Simulation([1] * 5 + [3] * 5 + [3.6] * 5 + [1.8] * 5).search(every=19)
    assert [step[:3] for step in found] == [(4, 5, "slower"), (9, 10, "slower"), (14, 15, "faster")]


def test_a_regression_stands_until_it_is_undone_in_full():
    found = Simulation([1, 1, 4, 4, 2, 2, 1, 1, 3, 3, 2]).search()
    assert [(new, standing) for _, new, verdict, standing in found if verdict == "slower"] == [
        (2, False),
        (8, True),
    ]


def test_commits_without_a_time_widen_the_blame():
    assert Simulation([1, 1, None, None, 2, 2]).search(every=5) == [(1, 4, "slower", True)]


def test_a_gradual_drift_is_blamed_on_ranges():
    found = Simulation([1.02**n for n in range(16)]).search(every=15)
    assert found and all(new - old > 1 and verdict == "slower" for old, new, verdict, _ in found)


def test_identical_code_is_never_blamed_however_the_machine_behaves():
    history = Simulation([1, 1, 9, 9])
    history.same_code = lambda old, new: True
    assert history.search() == []
