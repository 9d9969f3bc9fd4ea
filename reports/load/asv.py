"""asv's result files as series across commits. A change in them is unconfirmed, so none is reported."""

from __future__ import annotations

import ast
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from uniqbench.harness.git import GitError
from uniqbench.harness.git import log as commits_in

from .. import units
from . import workloads
from .machines import Setup

_ASV_FORMAT = 2
_METRICS = ("time", "memory")


class Series(NamedTuple):
    op: str
    device: str
    workload: str
    size: str
    outputs: str
    impl: str
    metric: str
    version: str

    def label(self) -> str:
        return f"{self.workload} {units.count(int(self.size))}" if self.size.isdigit() else self.workload


@dataclass(frozen=True)
class Snapshot:
    """One asv result file: one commit in one environment."""

    setup: Setup
    commit: str
    date: float
    subject: str
    values: dict[Series, tuple[float, float, float]]
    """The median and the quartiles; NaN where the case failed."""


def snapshot(document: dict[str, Any]) -> Snapshot:
    if document["version"] != _ASV_FORMAT:
        raise ValueError(f"has asv's format version {document['version']!r}; uniqbench reads {_ASV_FORMAT}")
    facts = document["params"]
    hardware = {"cpu": facts["cpu"], "threads": int(facts["num_cpu"]), "system": facts.get("os")}
    hardware |= {"memory_bytes": int(facts["ram"]), "gpu": facts.get("gpu"), "driver": facts.get("driver")}
    hardware["isa"] = facts.get("isa")
    versions = {"python": document["python"], **document["requirements"], **document.get("env_vars", {})}
    values = {}
    for name, row in document["results"].items():
        columns = dict(zip(document["result_columns"], row, strict=False))
        keys = _series(name, tuple(map(tuple, columns["params"])), str(columns.get("version")))
        blank = [None] * len(keys)
        numbers = (columns.get(column) or blank for column in ("result", "stats_q_25", "stats_q_75"))
        for key, value, q1, q3 in zip(keys, *numbers, strict=True):
            if value is None:
                values[key] = (math.nan,) * 3
            elif not math.isnan(value):  # NaN means that asv skipped the case
                values[key] = float(value), float(q1 or value), float(q3 or value)
    setup = Setup.of(hardware, versions, str(facts["machine"]))
    return Snapshot(
        setup, str(document["commit_hash"]), document["date"] / 1000, str(document.get("subject", "")), values
    )


@functools.cache
def _series(name: str, params: tuple[tuple[str, ...], ...], version: str) -> list[Series]:
    metric = name.rpartition("_")[2]
    if metric not in _METRICS or len(params) != len(Series._fields) - 2:
        raise ValueError(f"{name} is not a benchmark of uniqbench's suite")
    axes = ([str(ast.literal_eval(value)) for value in axis] for axis in params)
    return [Series._make((*values, metric, version)) for values in itertools.product(*axes)]


def git_log(folder: Path) -> dict[str, str]:
    """Subjects by commit, parents first; empty outside a repository."""
    try:
        return {c.hash: c.subject for c in commits_in(folder, "--all", "--topo-order", "--reverse")}
    except GitError:
        return {}


class Timeline:
    """Every commit measured in one setup, oldest first."""

    def __init__(self, snapshots: Sequence[Snapshot], log: dict[str, str]) -> None:
        self.setup = snapshots[0].setup
        rank = {commit: position for position, commit in enumerate(log)}
        known = all(s.commit in rank for s in snapshots)
        ordered = sorted(snapshots, key=lambda s: (0 if known else s.date, rank.get(s.commit, 0)))
        subjects = {s.commit: (log.get(s.commit, s.subject), s.date) for s in ordered}
        self.commits = pd.DataFrame(
            [(c, *about) for c, about in subjects.items()], columns=["commit", "subject", "date"]
        )
        positions = {commit: position for position, commit in enumerate(subjects)}
        self.series: dict[Series, Any] = {}
        """Median and quartiles by commit, NaN where there is none."""
        self.failing: set[Series] = set()
        """The series that failed when last tried."""
        for item in ordered:
            for key, value in item.values.items():
                if math.isnan(value[0]):
                    self.failing.add(key)
                    continue
                if key not in self.series:
                    self.series[key] = np.full((len(positions), 3), np.nan)
                self.series[key][positions[item.commit]] = value
                self.failing.discard(key)

    def cases(self) -> dict[Series, dict[str, Any]]:
        """The series by case (a key with no `impl`), and then by implementation. Times come first."""
        grouped: dict[Series, dict[str, Any]] = {}
        for key in sorted(self.series, key=lambda key: (key.metric != "time", key.device, key.op)):
            grouped.setdefault(key._replace(impl=""), {})[key.impl] = self.series[key]
        return grouped

    def describe(self, case: Series) -> str:
        """Names the benchmark's version if there are several, since their figures are not comparable."""
        versions = {key.version for key in self.series if key.metric == case.metric}
        version = f"benchmark version {case.version[:8]}" if len(versions) > 1 else ""
        call = units.case_in_words(case._asdict() | {"label": case.op})
        return units.phrases(workloads.summary(case._asdict()), call, version, gap="; ")

    def tags(self) -> dict[str, list[str]]:
        """The devices, operators and workloads that it holds, as the page's filters take them."""
        names = ("device", "op", "workload")
        return {name: ["", *sorted({getattr(key, name) for key in self.series})] for name in names}
