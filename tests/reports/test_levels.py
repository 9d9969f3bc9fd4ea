"""A history's lines run through the stored times, and step only as the paired evidence allows."""

import numpy as np
from numpy.testing import assert_allclose

from uniqbench.reports import levels

NAN = np.nan


def change(since, commit, ratio, spread=1, workload="labels"):
    """Its comparison ran under a load that made both sides far slower than any stored time."""
    return {
        "since": since,
        "commit": commit,
        "workload": workload,
        "ratio": ratio,
        "standing": True,
        "interval": [ratio / spread, ratio * spread],
        "evidence": {"wall": {"base": 1000, "new": 1000 * ratio}},
    }


def lines(stored, *changes, complete=True):
    document = {
        "spec": "kernel",
        "complete": complete,
        "commits": [{"commit": name} for name in "abcde"],
        "regressions": [each for each in changes if each["ratio"] > 1],
        "improvements": [each for each in changes if each["ratio"] < 1],
    }
    return levels.fitted(document, "labels", {name: np.array(times, float) for name, times in stored.items()})


def test_a_step_that_was_not_confirmed_is_not_drawn():
    found = lines({"kernel": [151, 31, 30, NAN, 31]}, change("a", "b", 9, workload="another"))
    assert_allclose(found["kernel"], [31, 31, 31, NAN, 31])


def test_a_line_has_the_height_of_the_stored_times_and_the_ratio_of_the_comparison():
    found = lines({"kernel": [10, 26, 30, 78, 30]}, change("b", "c", 3))
    assert_allclose(found["kernel"], [10, 10, 30, 30, 30])


def test_a_line_meets_steady_times_whose_ratios_are_within_the_intervals():
    times = [120, 10, 10, 45, 45]
    found = lines({"kernel": times}, change("a", "b", 0.1, spread=1.4), change("c", "d", 3.8, spread=1.3))
    assert_allclose(found["kernel"], times)


def test_each_change_has_its_ratio_and_a_range_shares_one():
    line = lines({"kernel": [1] * 5}, change("a", "c", 4), change("d", "e", 0.5))["kernel"]
    assert_allclose(line / line[0], [1, 2, 4, 4, 2])


def test_a_step_from_a_commit_that_lost_its_time_leaves_the_rest_of_the_line():
    found = lines({"kernel": [NAN, 30, 30, 30, 30]}, change("a", "b", 3))
    assert_allclose(found["kernel"], [NAN, 30, 30, 30, 30])


def test_a_rival_is_level_at_the_median_of_its_own_times():
    stored = {"kernel": [10, 10, 30, 30, 90], "torch": [50, 55, 99, 60, 61], "naive": [NAN] * 4 + [700]}
    found = lines(stored, change("b", "c", 3))
    assert_allclose(found["torch"], [60] * 5)
    assert_allclose(found["naive"], [700] * 5)


def test_an_unfinished_run_shows_its_stored_times():
    assert_allclose(lines({"kernel": [1, 5, 1, 1, 2]}, complete=False)["kernel"], [1, 5, 1, 1, 2])
