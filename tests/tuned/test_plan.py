"""The planner, from facts alone and from real arrays."""

import numpy as np
import pytest

from uniqbench.impls import tuned
from uniqbench.impls.contract import Options
from uniqbench.impls.tuned.plan import Facts, choose

N = 10**6
WIDE = Facts(N, row_bytes=8, bins=2**64, exact=True, ordered=False, distinct=N, positions=True)


@pytest.mark.parametrize(
    ("changes", "strategy"),
    [
        ({}, "sort"),
        ({"ordered": True}, "runs"),
        ({"bins": 150}, "dense"),
        ({"bins": 10 * N}, "bitmap"),
        ({"bins": 150, "exact": False}, "sort"),
        ({"distinct": 1000}, "hash"),
        ({"distinct": 10, "rows": 100}, "sort"),
        ({"distinct": N // 10, "row_bytes": 256, "exact": False}, "hash"),
    ],
)
def test_choice(changes, strategy):
    assert choose(WIDE._replace(**changes), "cpu") == strategy


@pytest.mark.parametrize(
    ("changes", "strategy"),
    [
        ({"bins": 10 * N, "distinct": N // 4}, "bitmap"),
        ({"bins": 10 * N}, "sort"),
        ({"distinct": N // 7, "positions": False}, "hash"),
        ({"distinct": N // 7, "positions": False, "bins": 2**32}, "sort"),
        ({"distinct": N // 2, "row_bytes": 12, "exact": False}, "sort"),
        ({"distinct": N // 2, "row_bytes": 256, "exact": False}, "hash"),
    ],
)
def test_choice_on_a_gpu(changes, strategy):
    assert choose(WIDE._replace(**changes), "cuda") == strategy


@pytest.mark.parametrize("strategy", ["dense", "bitmap", "hash", "sort"])
def test_force_wins_where_it_can(strategy):
    assert choose(WIDE._replace(bins=1000, ordered=True), "cpu", strategy) == strategy


@pytest.mark.parametrize(
    ("strategy", "changes"),
    [
        ("runs", {}),
        ("dense", {}),
        ("bitmap", {}),
        ("dense", {"bins": 10, "exact": False}),
        ("dense", {"bins": 2**24, "rows": 2}),
        ("bitmap", {"bins": 2**28, "rows": 2}),
    ],
)
def test_force_yields_where_it_would_be_wrong_or_absurd(strategy, changes):
    assert choose(WIDE._replace(**changes), "cpu", strategy) == "sort"


def test_the_survey_sees_through_the_data():
    rng, n = np.random.default_rng(0), 100_000
    keys, few = rng.integers(-(2**63), 2**63, n), rng.integers(0, 50, n)

    def pick(x):
        return tuned.strategy(x, Options(return_inverse=True))

    assert pick(keys[:10]) == "small"
    assert pick(np.sort(keys)) == "runs"
    assert pick(few << 40) == "dense"
    assert pick(keys[few]) == "hash"
    assert pick(np.concatenate([few[: n // 10], keys])) == "sort"
