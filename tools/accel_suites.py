"""Runs other libraries' installed tests under `uniqbench.accel`, and fails on any new failure.

    pip install scikit-learn "scikit-image<0.26" hypothesis
    python tools/accel_suites.py [SUITE...]

NumPy's suite needs none of those. From 0.26 on, scikit-image installs no tests.

These tests mostly use arrays so small that `accel` would leave them to NumPy. So every size is routed here,
and each routed answer is also compared with NumPy's. A failure is old if it also happens without `accel`.
"""

from __future__ import annotations

import argparse
import collections
import concurrent.futures
import contextlib
import importlib.util
import io
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pytest

from uniqbench import accel
from uniqbench.accel import _intercept, _profile
from uniqbench.impls.tuned.cpu import like_numpy

SUITES = {
    "numpy": [
        "--noconftest",  # it imports hypothesis, which these tests do not use
        "lib/tests/test_arraysetops.py",
        "ma/tests/test_extras.py::TestArraySetOps",
    ],
    "sklearn": [
        "metrics/cluster/tests/test_supervised.py",
        "metrics/cluster/tests/test_unsupervised.py",
        "metrics/tests/test_classification.py",
        "metrics/tests/test_ranking.py",
        "model_selection/tests/test_split.py",
        "preprocessing/tests/test_discretization.py",
        "preprocessing/tests/test_encoders.py",
        "preprocessing/tests/test_label.py",
        "tests/test_dummy.py",
        "tests/test_isotonic.py",
        "tests/test_naive_bayes.py",
        "utils/tests/test_class_weight.py",
        "utils/tests/test_encode.py",
        "utils/tests/test_multiclass.py",
        "utils/tests/test_unique.py",
    ],
    "scipy": [
        "cluster/tests/test_hierarchy.py",
        "ndimage/tests/test_measurements.py",
        "sparse/tests/test_coo.py",
        "stats/tests/test_binned_statistic.py",
        "stats/tests/test_contingency.py",
        "stats/tests/test_crosstab.py",
        "stats/tests/test_mstats_basic.py",
        "stats/tests/test_rank.py",
        "stats/tests/test_stats.py::TestMode",
        "stats/tests/test_survival.py",
    ],
    "skimage": [
        "color/tests/test_colorlabel.py",
        "exposure/tests/test_histogram_matching.py",
        "metrics/tests/test_segmentation_metrics.py",
        "morphology/tests/test_convex_hull.py",
        "morphology/tests/test_misc.py",
        "segmentation/tests/test_join.py",
        "segmentation/tests/test_random_walker.py",
        "util/tests/test_map_array.py",
        "util/tests/test_unique_rows.py",
    ],
}
"""pytest's arguments, with paths from the package's folder."""


class Results:
    """A pytest plugin that gathers the outcomes. It runs only the tests in `selected`, if that is given."""

    def __init__(self, selected: Collection[str] | None) -> None:
        self.selected = selected
        self.passed = 0
        self.failures: dict[str, str] = {}
        self.routed = 0
        self.declined: collections.Counter[str] = collections.Counter()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self.selected is not None:
            items[:] = [item for item in items if item.nodeid in self.selected]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failures[report.nodeid] = report.longreprtext
        elif report.passed and report.when == "call":
            self.passed += 1


class CheckedRouting:
    """A handler that routes each call that `tuned` takes, and fails the test if NumPy's answer differs."""

    priority = 0

    def __init__(self, results: Results) -> None:
        self._results = results

    def __call__(self, library: _intercept.Library, op: str, x: Any, arguments: _intercept.Arguments) -> Any:
        answer = library.run_tuned(op, x, arguments)
        if isinstance(answer, str):
            self._results.declined[answer] += 1
            return None
        self._results.routed += 1
        if difference := _profile._difference(library, answer, library.run_own(op, x, arguments), arguments):
            pytest.fail(f"{difference}, for {x!r} with {arguments}")
        return answer


def run_here(suite: str, routed: bool, selected: Collection[str] | None) -> Results:
    os.environ["JOBLIB_MULTIPROCESSING"] = "0"  # so that all calls are made, checked and counted here
    results = Results(selected)
    if routed:
        for dtype_class, method in like_numpy._METHODS.items():
            like_numpy._METHODS[dtype_class] = method._replace(min_size=1, min_size_for_values=1)
        accel.install()
        _intercept.add(_intercept.Registration(CheckedRouting(results), ("numpy",)))
    package = Path(importlib.import_module(suite).__path__[0])
    words = [word if word.startswith("-") else str(package / word) for word in SUITES[suite]]
    output = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(output),
    ):
        Path("pytest.ini").touch()  # or pytest would take the settings of a folder above the package
        options = ["-c", "pytest.ini", f"--rootdir={package}", "-p", "no:cacheprovider", "--assert=plain"]
        status = pytest.main([*options, "-m", "not slow and not xslow", "--tb=short", *words], [results])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"{output.getvalue()}\nThe tests of {suite} could not be run.")
    return results


def run(suite: str, routed: bool, selected: Collection[str] | None = None) -> Results:
    """In a new process, since pytest cannot be run twice in one."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_here, suite, routed, selected).result()


def check(suite: str) -> bool:
    """Prints the suite's results. True if some call was routed, and no failure is new."""
    results = run(suite, routed=True)
    old = run(suite, routed=False, selected=set(results.failures)).failures if results.failures else {}
    new = [test for test in results.failures if test not in old]
    for test in new:
        print(f"NEW FAILURE {test}\n{results.failures[test]}\n")
    for test in old:
        print(f"also fails without accel: {test}")
    print(
        f"{suite}: {results.passed:,} passed, {len(new)} new failures, {len(old)} old; "
        f"{results.routed:,} of {results.routed + results.declined.total():,} calls routed"
    )
    for reason, calls in results.declined.most_common():
        print(f"{calls:>10,} not routed: {reason}")
    return results.routed > 0 and not new


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; all by default")
    suites = parser.parse_args().suites or list(SUITES)
    for suite in suites:
        if suite not in SUITES:
            parser.error(f"there is no suite {suite}: choose from {', '.join(SUITES)}")
        if importlib.util.find_spec(suite) is None:
            parser.error(f"{suite} is not installed: see --help")
    verdicts = [check(suite) for suite in suites]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
