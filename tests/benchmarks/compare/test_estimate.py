"""The statistics, on simulated samples."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from uniqbench.benchmarks.compare.cells import CaseSamples
from uniqbench.benchmarks.compare.comparison import exit_status
from uniqbench.benchmarks.compare.estimate import Estimate, estimate
from uniqbench.benchmarks.compare.rules import Rules
from uniqbench.benchmarks.timing import cases
from uniqbench.benchmarks.timing.cases import BenchCase

CASE = BenchCase("labels", "standard", "unique", None, 1000, "cpu")


def simulated(rng, slowdown, luck=0.03, rules=Rules()):  # noqa: B008
    """A cell's record, where processes differ by `luck`, speed drifts, and some calls are interrupted."""
    cell = CaseSamples(CASE, "warm")
    while not cell.stopped(1, rules):
        drift = np.repeat(rng.uniform(1, 2, 2), 3)
        times = drift * rng.lognormal(0, luck, (2, 1)) * rng.choice([1, 3], (2, 6), p=[0.95, 0.05])
        base, new = times[0, :, None], times[1, :, None] * (1 + slowdown)
        cell.pairs.append({"base": base.tolist(), "new": new.tolist()})
        cell.seconds += 1
    return cell.record(1, rules)


def test_identical_code_rarely_alarms_and_a_slowdown_is_found():
    rng = np.random.default_rng(0)
    same = Counter(simulated(rng, 0)["verdict"] for _ in range(50))
    slower = Counter(simulated(rng, 0.1)["verdict"] for _ in range(20))
    assert same["slower"] + same["faster"] <= 1 and same["no change"] >= 40
    assert slower["slower"] >= 19


def test_stops_on_the_noise_target_or_else_the_budget():
    rng = np.random.default_rng(1)
    calm, wild = simulated(rng, 0, luck=0.001), simulated(rng, 0, luck=0.3)
    assert (calm["stopped"], calm["pairs"], calm["verdict"]) == ("noise target", 4, "no change")
    assert (wild["stopped"], wild["pairs"], wild["verdict"]) == ("budget", 25, "too noisy")


@pytest.mark.parametrize("cells", [1, 13])
def test_the_interval_is_students_with_an_allowance_for_the_cells(cells):
    ratios = np.array([1.1, 1.2, 1.15, 1.05, 1.12])
    found = estimate([[[2.0]]] * 5, [[[2 * ratio]] for ratio in ratios], cells, 0.99)
    expected = stats.ttest_1samp(np.log(ratios), 0).confidence_interval(1 - 0.01 / cells)
    assert found.interval == pytest.approx(np.exp(expected))
    assert found.base == pytest.approx(2, rel=0.01)


def test_one_unlucky_process_does_not_decide():
    ratios = [1.0, 1.01, 0.99, 1.0, 1.01, 0.99, 1.0, 3.0]
    assert estimate([[[1.0]]] * 8, [[[ratio]] for ratio in ratios], 1, 0.99).verdict(Rules()) == "no change"


def test_more_calls_in_the_same_processes_do_not_narrow_the_interval():
    def reach(turns):
        return estimate([[[1.0]] * turns] * 3, [[[t]] * turns for t in (1, 1.1, 1.2)], 1, 0.99).reach

    assert reach(100) == pytest.approx(reach(1))


@pytest.mark.parametrize(
    ("ratio", "reach", "verdict"),
    [
        (1.10, 0.05, "slower"),
        (1.10, 0.20, "too noisy"),
        (0.90, 0.05, "faster"),
        (1.00, 0.04, "no change"),
        (1.04, 0.02, "no change"),
        (1.04, 0.03, "too noisy"),
        (1.00, 0.10, "too noisy"),
    ],
)
def test_verdicts(ratio, reach, verdict):
    assert Estimate(1, ratio, reach).verdict(Rules()) == verdict


def test_the_threshold_moves_the_verdict():
    assert Estimate(1, 1.1, 0.01).verdict(Rules(threshold=0.2)) == "no change"
    assert Estimate(1, 1.03, 0.01).verdict(Rules(threshold=0.02)) == "slower"


def cell_of(ratios):
    (case,) = cases.of_workloads(["labels"], ["cpu"])
    pairs = [{"base": [[1.0]], "new": [[ratio]]} for ratio in ratios]
    return CaseSamples(case, "warm", pairs=pairs, seconds=1e9)


def test_a_large_change_gets_pairs_past_the_budget_until_it_is_settled():
    scattered = [8, 25, 60]
    assert cell_of(scattered).stopped(1, Rules()) is None
    assert cell_of(scattered * 2).record(1, Rules())["verdict"] == "slower"
    assert cell_of(scattered * 2).stopped(1, Rules()) == "budget"
    assert cell_of([0.9, 1.05, 1.2]).stopped(1, Rules()) == "budget"
    assert cell_of([0.01, 400] * 8).stopped(1, Rules()) == "budget"


def test_noise_fails_a_job_only_if_asked_to():
    document = {"cells": [cell_of([0.9, 1.05, 1.2]).record(1, Rules())]}
    assert (exit_status(document), exit_status(document, fail_on_noise=True)) == (0, 1)


def test_a_side_under_the_floor_is_named():
    cell = cell_of([0.01, 0.011, 0.012])
    cell.floor = 0.1
    assert cell.record(1, Rules())["under_floor"] == ["new"]
