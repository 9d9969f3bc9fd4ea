"""The tables and the failures that stand under a history's plots."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from uniqbench.harness.formats.documents import Change, Commit, Defect
from uniqbench.validation.text import printable

from .. import blame, units
from ..load import verdicts
from ..load.asv import Timeline
from ..load.collection import Run
from ..load.verdicts import FindingText
from ..table import Cell, Row, Table
from .blocks import tags_of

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


def defect_name(defect: Defect) -> str:
    """The law that it breaks, or for an exception its type, which tells more."""
    kind = defect["detail"].partition(":")[0]
    return kind if defect["law"] == "exception" and kind.isidentifier() else defect["law"]


def defects(run: Run) -> Table:
    commits = {commit["commit"]: commit for commit in run.history["commits"]}

    def commit_cell(key: str) -> Cell:
        return Cell(
            commits[key]["label"], textwrap.shorten(commits[key]["subject"] or "", 40, placeholder="…")
        )

    rows, records = [], []
    for number, defect in blame.numbered(run.history):
        stands = Cell("excused", kind="known") if defect["excused"] else Cell("still stands", kind="bad")
        if "unseen_since" in defect:
            stands = Cell("not seen again", "it may not be mended", kind="bad")
        cells = [
            Cell(
                f"{number} {defect_name(defect)}", link=run.anchor("wrong", defect["commits"][0], str(number))
            ),
            commit_cell(defect["introduced"]) if defect["introduced"] else Cell("at the start"),
            commit_cell(defect["mended"]) if defect["mended"] else stands,
            Cell(textwrap.shorten(defect["detail"], 160), defect["input"], "prose"),
        ]
        rows.append(Row(cells))
        records.append(
            {key: defect.get(key) for key in ("law", "introduced", "mended", "excused", "detail", "input")}
        )
    return Table(
        "defects", ["defect", "introduced", "mended", "what goes wrong"], rows, pd.DataFrame(records)
    )


def failures(run: Run) -> tuple[list[FindingText], dict[str, str]]:
    """Each defect and each failure to run, once; and the id of each commit's newest failure."""
    commits = {commit["commit"]: commit for commit in run.history["commits"]}
    found: list[FindingText] = []
    links: dict[str, str] = {}
    for number, defect in blame.numbered(run.history):
        first = commits[defect["commits"][0]]
        item = verdicts.finding(defect["finding"]) if defect["finding"] else _logged(first, defect["detail"])
        id = run.anchor("wrong", first["commit"], str(number))
        title = f"Defect {number}, at {first['label']}: {item.gist}"
        kind = "known" if defect["mended"] or defect["excused"] else "bad"
        found.append(replace(item, id=id, title=title, kind=kind, tags={}))
        links |= dict.fromkeys(defect["commits"], id)
    ids_by_text: dict[str, str] = {}
    for key, commit in commits.items():
        if commit["status"] not in (blame.MEASURED, blame.NOT_MEASURED) and key not in links:
            item = (
                verdicts.finding(commit["findings"][0])
                if commit["findings"]
                else _logged(commit, commit["reason"])
            )
            id = run.anchor("wrong", key, "")
            links[key] = ids_by_text.setdefault(item.text, id)
            if links[key] == id:
                title = f"{commit['label']}, {commit['status']}" + (f": {item.gist}" if item.gist else "")
                found.append(replace(item, id=id, title=title, tags={}))
    return found, links


def _logged(commit: Commit, reason: str | None) -> FindingText:
    text = printable("\n\n".join(filter(None, (reason, commit["log"]))))
    return FindingText("", "", "known", text, "", {}, gist=(reason or "").partition("\n")[0][:160])


def commits(run: Run, links: Mapping[str, str]) -> Table | None:
    """Those that `track` tried, newest first. `links` has the id of each commit's failure."""
    document, rows = run.history, []
    for commit in reversed(document["commits"]):
        if commit["status"] != blame.NOT_MEASURED:
            kind = "pass" if commit["status"] == blame.MEASURED else "known"
            if blame.is_wrong(document, commit) or commit["status"] == "crashed":
                kind = "bad"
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
