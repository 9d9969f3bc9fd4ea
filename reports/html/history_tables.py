"""The tables and the failures that stand under a history's plots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from uniqbench.harness.formats.documents import Change
from uniqbench.validation.text import printable

from .. import blame, units
from ..load import verdicts
from ..load.asv import Timeline
from ..load.collection import Run
from ..table import Cell, Row, Table
from .blocks import Finding, tags_of

_ROWS_SHOWN = 15  # a longer table of commits starts folded


def changes(run: Run, found: Sequence[Change], confirmed: bool) -> Table:
    """The confirmed changes in speed, or else the dismissed ones."""
    labels = {commit["commit"]: commit["label"] for commit in run.history["commits"]}
    subjects = {commit["commit"]: commit["subject"] for commit in run.history["commits"]}
    rows, records = [], []
    for change in found:
        workload, wall = change["workload"], change["evidence"].get("wall", {})
        old, new = (labels.get(key, key[:8]) for key in (change["since"], change["commit"]))
        low, high = change["interval"]
        result = Cell(units.ratio(change["ratio"]), f"{units.ratio(low)} to {units.ratio(high)}")
        skipped = f", or {len(change['skipped'])} before it" if change["skipped"] else ""
        cells = [
            Cell(workload),
            _confirmed_cell(change) if confirmed else result,
            Cell(units.seconds(wall.get("base")), old),
            Cell(units.seconds(wall.get("new")), new),
            Cell(subjects.get(change["commit"]) or new, new + skipped, "prose"),
        ]
        id = run.anchor("changed", change["commit"], workload) if confirmed else ""
        rows.append(Row(cells, {"workload": workload}, id))
        records.append(
            {key: change.get(key) for key in ("workload", "commit", "since", "standing", "ratio")}
            | {"ratio_low": low, "ratio_high": high}
            | {"base_time": wall.get("base"), "new_time": wall.get("new"), "date": run.time.isoformat()}
        )
    data, times = pd.DataFrame(records), ["before", "after", run.history["axis"]]
    if confirmed:
        return Table("changes", ["workload", "confirmed change", *times], rows, data)
    folded = "Suspicions that timing both sides in turns did not confirm"
    return Table("dismissed", ["workload", "after/before", *times], rows, data, folded)


def _confirmed_cell(change: Change) -> Cell:
    size, interval = blame.size_and_interval(change)
    if change["ratio"] < 1:
        return Cell(size, interval, "up2")
    if change["standing"]:
        return Cell(size, interval, "bad")
    return Cell(size, f"{interval}, since recovered", "known")


def failures(run: Run) -> tuple[list[Finding], dict[str, str]]:
    """Each failure once, where it first shows, and the id of the first failure of each commit."""
    found: dict[tuple[str, str], Finding] = {}
    links: dict[str, str] = {}
    previous = None
    for commit in run.history["commits"]:
        if commit["status"] == blame.MEASURED:
            previous = commit["commit"]  # a fault that returns after this is listed again
        if commit["status"] in (blame.MEASURED, blame.NOT_MEASURED):
            continue
        kind = "bad" if blame.is_wrong(run.history, commit) else "known"
        items = [replace(verdicts.finding(item), tags={}) for item in commit["findings"]]
        if not items or commit["log"]:
            text = printable("\n\n".join(filter(None, (commit["reason"], commit["log"]))))
            items.append(
                Finding("", "", kind, text, "", {}, gist=(commit["reason"] or "").partition("\n")[0][:160])
            )
        for number, item in enumerate(items):
            id = run.anchor("wrong", commit["commit"], str(number or ""))
            title = f"{commit['label']}, {commit['status']}" + (f": {item.gist}" if item.gist else "")
            kept = found.setdefault(
                (f"{previous} {kind}", item.gist + (item.code or item.text)),
                replace(item, id=id, title=title),
            )
            links.setdefault(commit["commit"], kept.id)
    return list(found.values()), links


def commits(run: Run, links: Mapping[str, str]) -> Table | None:
    """Those that `track` tried, newest first. `links` has the id of each commit's failure."""
    document, rows = run.history, []
    for commit in reversed(document["commits"]):
        if commit["status"] != blame.NOT_MEASURED:
            kind = "pass" if commit["status"] == blame.MEASURED else "known"
            kind = "bad" if blame.is_wrong(document, commit) else kind
            cells = [
                Cell(commit["label"], (commit["date"] or "")[:10]),
                Cell(commit["status"], kind=kind, link=links.get(commit["commit"], "")),
                Cell(commit["subject"] or "", kind="prose"),
            ]
            rows.append(Row(cells))
    folded = f"The {document['axis']}s that were tried" if len(rows) > _ROWS_SHOWN else ""
    data = run.table.drop(columns="position").assign(date=run.time.isoformat())
    return Table("history", [document["axis"], "status", "subject"], rows, data, folded) if rows else None


def asv_commits(timeline: Timeline) -> Table:
    data = timeline.commits.assign(date=timeline.commits.date.map(_date))
    rows = [
        Row([Cell(row.commit[:8]), Cell(row.date), Cell(row.subject, kind="prose")])
        for row in data.itertuples()
    ]
    return Table("commits", ["commit", "date (UTC)", "subject"], rows[::-1], data, "Commits")


def asv_latest(timeline: Timeline, names: Sequence[str]) -> Table:
    """The last figure that asv stored for each case and implementation."""
    rows, records, last = [], [], len(timeline.commits) - 1
    for case in timeline.cases():
        cells = [Cell(case.label(), f"{timeline.describe(case)}; {case.metric}")]
        for key in (case._replace(impl=name) for name in names):
            if key not in timeline.series:
                cells.append(Cell("–", kind="skip"))
            elif key in timeline.failing:
                cells.append(Cell("failed", kind="known"))
            else:
                position = np.flatnonzero(np.isfinite(timeline.series[key][:, 0]))[-1]
                (median, q1, q3), commit = timeline.series[key][position], timeline.commits.commit[position]
                amount, unit = (units.size, "bytes") if key.metric == "memory" else (units.seconds, "seconds")
                cells.append(Cell(amount(median), "" if position == last else commit[:8]))
                when = {"commit": commit, "date": _date(timeline.commits.date[position])}
                figures = {"value": median, "value_q1": q1, "value_q3": q3, "unit": unit}
                records.append(key._asdict() | when | figures)
        rows.append(Row(cells, tags_of(case._asdict())))
    return Table("latest", ["case", *names], rows, pd.DataFrame(records), "Latest figures" if last else "")


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"
