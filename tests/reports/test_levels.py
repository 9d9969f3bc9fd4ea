"""A history's lines follow the paired evidence, whatever the machine did to the stored times."""

import numpy as np
from numpy.testing import assert_allclose

from uniqbench.reports import levels

NAN = np.nan


def change(since, commit, base, ratio, workload="labels"):
    wall = {"base": base, "new": base * ratio}
    return {
        "since": since,
        "commit": commit,
        "workload": workload,
        "ratio": ratio,
        "standing": True,
        "evidence": {"wall": wall},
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
    found = lines({"kernel": [151, 31, 30, NAN, 31]}, change("a", "b", 1, 9, workload="another"))
    assert_allclose(found["kernel"], [31, 31, 31, NAN, 31])


def test_a_confirmed_step_has_the_times_of_its_comparison():
    found = lines({"kernel": [10, 26, 30, 78, 30]}, change("b", "c", 10, 3))
    assert_allclose(found["kernel"], [10, 10, 30, 30, 30])


def test_each_change_has_its_ratio_and_a_range_shares_one():
    line = lines({"kernel": [1] * 5}, change("a", "c", 10, 4), change("d", "e", 55, 0.5))["kernel"]
    assert_allclose(line / line[0], [1, 2, 4, 4, 2])


def test_the_stock_library_keeps_its_ratio_to_the_kernel():
    found = lines(
        {"kernel": [10, 10, 30, 30, 30], "torch": [NAN, NAN, NAN, NAN, 60]}, change("b", "c", 20, 3)
    )
    assert_allclose(found["torch"], [120] * 5)


def test_an_unfinished_run_shows_its_stored_times():
    assert_allclose(lines({"kernel": [1, 5, 1, 1, 2]}, complete=False)["kernel"], [1, 5, 1, 1, 2])
