"""The lines of a history's plot, which follow the paired comparisons.

Commits are timed at different moments, so on a busy machine their stored times can differ severalfold
where a paired comparison finds no change.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from uniqbench.harness.formats.documents import History

from . import blame

Times = NDArray[np.float64]
"""Seconds at each commit, and NaN where there is none."""


def fitted(document: History, workload: str, stored: Mapping[str, Times]) -> dict[str, Times]:
    """By implementation. The kernel's line is level, but for each confirmed change's ratio.

    A run that was cut short has not tested its steps, so its stored times are returned as they are.
    """
    kernel = document["spec"]
    if not document.get("complete", True) or kernel not in stored:
        return dict(stored)
    timed = np.isfinite(stored[kernel])
    line = np.where(timed, _kernel_line(document, workload, stored[kernel]), np.nan)
    lines = {kernel: line}
    for name in stored.keys() - {kernel}:
        # The stock library never changes. It was timed just after the kernel, so under a similar load.
        levels = stored[name] * line / stored[kernel]
        level = np.nanmedian(levels if np.isfinite(levels).any() else stored[name])
        lines[name] = np.where(timed | np.isfinite(stored[name]), level, np.nan)
    return {name: lines[name] for name in stored}


def _kernel_line(document: History, workload: str, stored: Times) -> Times:
    """Its height comes from the times in the confirming comparisons, or else from the stored ones."""
    position = {commit["commit"]: n for n, commit in enumerate(document["commits"])}
    changes = [
        change
        for change in blame.confirmed(document)
        if change["workload"] == workload and position.keys() >= {change["since"], change["commit"]}
    ]
    shape = np.ones(len(stored))
    for change in changes:  # a change that is blamed on a range is spread evenly over it
        ends = position[change["since"]], position[change["commit"]]
        shape *= change["ratio"] ** np.interp(np.arange(len(stored)), ends, (0, 1))
    heights = [
        change["evidence"]["wall"]["base"] / shape[position[change["since"]]]
        for change in changes
        if "wall" in change["evidence"]
    ]
    line: Times = shape * np.nanmedian(heights or stored / shape)
    return line
