"""Stored runs of `uniqbench compare` as tables."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Final

import pandas as pd

from uniqbench.harness.formats.documents import ComparedCase, Comparison

from .. import units
from . import workloads
from .machines import Setup
from .timings import UNDER_FLOOR

_SAME_CELL = ["base", "new", "device", "op", "label", "outputs", "caches"]
_TEXTS: Final = ("device", "op", "workload", "outputs", "caches", "verdict")
_FIGURES = ("base_time", "new_time", "ratio", "ratio_low", "ratio_high")


def frame(document: Comparison) -> pd.DataFrame:
    """One row for each cell, which `stored` holds. Times are in seconds, and NaN where there is none."""
    base = document["base"]
    new = document["new"]
    sides = {"base": _side(base, new), "new": _side(new, base)}
    return pd.DataFrame(sides | _columns(cell) for cell in document["cells"])


def _side(side: dict[str, Any], other: dict[str, Any]) -> str:
    """Its spec and commit, and the versions in which it differs from the other side."""
    theirs = other.get("versions", {})
    own = [f"{name} {v}" for name, v in side.get("versions", {}).items() if theirs.get(name, v) != v]
    commit = f" at {units.commit(side['commit'], side['dirty'])}" if side["commit"] else ""
    return f"{side['spec']}{commit}" + (f" ({', '.join(own)})" if own else "")


def _columns(cell: ComparedCase) -> dict[str, Any]:
    wall = cell.get("wall")
    problems = cell.get("problems", {})
    reasons = [f"{role} {problem['status']}: {problem['reason']}" for role, problem in problems.items()]
    reasons += [f"{role} is {UNDER_FLOOR}" for role in cell.get("under_floor", ())]
    figures = (wall["base"], wall["new"], wall["ratio"], *wall["interval"]) if wall else (math.nan,) * 5
    return {
        **{key: str(cell[key]) for key in _TEXTS},
        "label": units.case(cell),
        "summary": workloads.summary(cell),
        "threads": cell.get("threads") or 0,
        "reason": "; ".join(reasons),
        "under_floor": " ".join(cell.get("under_floor", ())),
        **{
            f"{role}_device_time": cell.get("device_time", {}).get(role, math.nan) for role in ("base", "new")
        },
        "throttled_samples": sum(cell.get("throttled", {}).values()),
        "stored": cell,
        **dict(zip(_FIGURES, map(float, figures), strict=True)),
    }


def newest(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The latest verdict on each cell of each pair of sides. `tables` come newest first."""
    table = pd.concat(tables, ignore_index=True)
    finished_first = table.sort_values("verdict", key=lambda name: name == "unfinished", kind="stable")
    return finished_first.drop_duplicates(_SAME_CELL).sort_index()


def pairs(tables: Mapping[Setup, pd.DataFrame]) -> Iterator[tuple[Setup, str, pd.DataFrame]]:
    """Each comparison's setup, title and cells."""
    for setup, table in tables.items():
        for (base, new), rows in table.groupby(["base", "new"], sort=False):
            yield setup, f"{new} against {base}", rows
