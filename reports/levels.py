"""Fits the lines of a history's plot to the commits' stored times.

Commits are timed at different moments, so on a busy machine their stored times can differ severalfold
where a paired comparison finds no change. The comparisons therefore decide where a line steps. They ran under
another load, so only their ratios are used, and not their times.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from uniqbench.harness.formats.documents import History

from . import blame

Times = NDArray[np.float64]
"""Seconds at each commit, and NaN where there is none."""


def fitted(document: History, workload: str, stored: Mapping[str, Times]) -> dict[str, Times]:
    """By implementation. A rival's code never changes, so its line is level, at the median of its times.

    A run that was cut short has not tested its steps, so its stored times are returned as they are.
    """
    kernel = document["spec"]
    if not document.get("complete", True) or kernel not in stored:
        return dict(stored)
    lines = {}
    for name, times in stored.items():
        shape = _relative_times(document, workload, times) if name == kernel else np.ones(len(times))
        drawn = np.isfinite(times) | np.isfinite(stored[kernel])
        lines[name] = np.where(drawn, shape * np.nanmedian(times / shape), np.nan)
    return lines


def _relative_times(document: History, workload: str, stored: Times) -> Times:
    """The kernel's time at each commit, over its time at the first.

    A step is the ratio of the stored times on its two sides, clipped to the confirmed change's interval.
    """
    position = {commit["commit"]: n for n, commit in enumerate(document["commits"])}
    steps = sorted(
        (position[change["since"]], position[change["commit"]], change["ratio"], change["interval"])
        for change in blame.confirmed(document)
        if change["workload"] == workload and position.keys() >= {change["since"], change["commit"]}
    )
    starts = [0, *(new for _, new, *_ in steps)]
    ends = [*(old for old, *_ in steps), len(stored) - 1]
    medians = [pd.Series(stored[start : end + 1]).median() for start, end in zip(starts, ends, strict=True)]
    shape = np.ones(len(stored))
    measured = [after / before for before, after in itertools.pairwise(medians)]
    for (old, new, ratio, (low, high)), seen in zip(steps, measured, strict=True):
        # A side has no time if a later comparison found a wrong answer there.
        step = np.clip(seen, low, high) if np.isfinite(seen) else ratio
        # A change that is blamed on a range is spread evenly over it.
        shape *= step ** np.interp(np.arange(len(stored)), (old, new), (0, 1))
    return shape
