"""A history document, which `uniqbench track` writes, as a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from uniqbench.harness.formats.documents import Commit, History

from .. import blame


def frame(document: History) -> pd.DataFrame:
    """For each commit and workload, one row for the tracked kernel and one for each library timed there."""
    blame.statements(document)  # a damaged document fails here, where it is named and skipped
    return pd.DataFrame(
        {"position": position, "op": str(document["op"])} | row
        for position, commit in enumerate(document["commits"])
        for row in _rows(document, commit)
    )


def _rows(document: History, commit: Commit) -> Iterator[dict[str, Any]]:
    """A commit's status and reason describe the tracked kernel, never the stock library beside it."""
    kernel, times = document["spec"], commit["times"]
    for workload in document["workloads"] | times:
        for impl, seconds in ({kernel: None} | times.get(workload, {})).items():
            status, reason = str(commit["status"]), commit["reason"]
            if impl != kernel or status == blame.MEASURED:
                status, reason = (blame.NOT_MEASURED if seconds is None else blame.MEASURED), ""
            yield {
                "workload": workload,
                "impl": impl,
                **{key: str(commit.get(key) or "") for key in ("commit", "label", "subject")},
                "status": status,
                "reason": str(reason or ""),
                "committed": commit["date"] or "",
                "time": math.nan if seconds is None else float(seconds),
            }


def covers(newer: History, older: History) -> bool:
    """Whether `newer` repeats all of `older`, so that only it needs showing."""

    def tried(document: History) -> set[str]:
        return {commit["commit"] for commit in document["commits"] if commit["status"] != blame.NOT_MEASURED}

    return (
        all(newer.get(key) == older.get(key) for key in ("spec", "op", "axis", "device"))
        and newer.get("complete", True)
        and newer["workloads"].keys() >= older["workloads"].keys()
        and tried(newer) >= tried(older)
    )
