"""The report's section on what `uniqbench track` found."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from uniqbench.validation.text import printable

from .. import blame, units
from ..load import verdicts
from ..load.collection import Run
from . import plots
from .blocks import Block, Cell, Figure, Finding, Gallery, Panel, Row, Section, Table
from .plots import Looks, Mark

_ROWS_SHOWN = 15


def section(runs: Sequence[Run], looks: Looks) -> Section:
    panels = [
        Panel(
            run.setup,
            list(_blocks(run, looks)),
            title=blame.title(run.document),
            tags=run.tags(),
            id=run.anchor(),
        )
        for run in runs
    ]
    intro = (
        "Oldest first. A point is the lower quartile of a call's times, less any wait for a core. A dashed "
        "line is a change that was confirmed by timing both sides in turns: red is slower, blue faster, and "
        "a bar at its top spans the commits that share the blame. Other ups and downs may be noise. A red "
        "band is a wrong answer, and a grey band could not be measured."
    )
    return Section("history", "History", intro, panels)


def _blocks(run: Run, looks: Looks) -> Iterator[Block]:
    document = run.document
    if figures := list(_figures(run, looks)):
        yield Gallery(figures, [name for name in looks if name in set(run.table.impl)])
    if changes := blame.confirmed(document):
        yield _changes(run, "changes", changes)
    findings, links = _findings(run)
    yield from findings
    if table := _commits(run, links):
        yield table
    if document["dismissed"]:
        table = _changes(run, "dismissed", document["dismissed"])
        yield replace(table, folded="Suspicions that timing both sides in turns did not confirm")


def _figures(run: Run, looks: Looks) -> Iterator[Figure]:
    document, commits = run.document, run.document["commits"]
    position = {commit["commit"]: n for n, commit in enumerate(commits)}
    bands = [
        Mark(n, "wrong" if blame.is_wrong(document, commit) else "unmeasurable")
        for n, commit in enumerate(commits)
        if commit["status"] not in (blame.MEASURED, blame.NOT_MEASURED)
    ]
    for workload, rows in run.table.dropna(subset="time").groupby("workload", sort=False):
        series = {impl: np.full((len(commits), 3), np.nan) for impl in looks if impl in set(rows.impl)}
        for row in rows.itertuples():
            series[row.impl][row.position] = row.time
        steps = [
            Mark(
                position[found["commit"]],
                "slower" if found["ratio"] > 1 else "faster",
                len(found["skipped"]),
                units.ratio(max(found["ratio"], 1 / found["ratio"])),
            )
            for found in blame.confirmed(document)
            if found["workload"] == workload and found["commit"] in position
        ]
        source = plots.history(series, steps + bands, [commit["label"] for commit in commits], looks)
        yield Figure(workload, source, {"workload": workload}, document["workloads"].get(workload, ""))


def _changes(run: Run, name: str, changes: Sequence[Mapping[str, Any]]) -> Table:
    commits = {commit["commit"]: commit for commit in run.document["commits"]}
    rows, records = [], []
    for found in changes:
        workload, confirmed = found["workload"], name == "changes"
        commit, since = (commits.get(found[key], {"label": found[key][:8]}) for key in ("commit", "since"))
        wall = (found.get("evidence") or {}).get("wall", {})
        ratio, (low, high) = found.get("ratio"), found.get("interval") or (None, None)
        if confirmed:
            size, _, interval = blame.change(found).rstrip(")").partition(" (")
            kind = "up2" if found["ratio"] < 1 else "bad" if found["standing"] else "known"
            result = Cell(size, interval + ", since recovered" * (kind == "known"), kind)
        else:
            result = Cell(units.ratio(ratio), " to ".join(filter(None, map(units.ratio, (low, high)))))
        skipped = f", or {len(found['skipped'])} before it" if found.get("skipped") else ""
        cells = [
            Cell(workload),
            result,
            Cell(units.seconds(wall.get("base")), since["label"]),
            Cell(units.seconds(wall.get("new")), commit["label"]),
            Cell(commit.get("subject") or commit["label"], commit["label"] + skipped, "prose"),
        ]
        rows.append(
            Row(cells, {"workload": workload}, run.anchor("changed", found["commit"], workload) * confirmed)
        )
        records.append(
            {key: found.get(key) for key in ("workload", "commit", "since", "standing", "ratio")}
            | {"ratio_low": low, "ratio_high": high}
            | {f"{side}_time": wall.get(side) for side in ("base", "new")}
        )
    header = ["workload", "confirmed change" if name == "changes" else "after/before", "before", "after"]
    return Table(
        name, [*header, run.document["axis"]], rows, pd.DataFrame(records).assign(date=run.time.isoformat())
    )


def _findings(run: Run) -> tuple[list[Finding], dict[str, str]]:
    """Each failure once, where it first shows, and the id of the first failure of each commit."""
    found: dict[tuple[str, str], Finding] = {}
    links: dict[str, str] = {}
    previous = None
    for commit in run.document["commits"]:
        if commit["status"] == blame.MEASURED:
            previous = commit["commit"]  # a fault that returns after this is listed again
        if commit["status"] in (blame.MEASURED, blame.NOT_MEASURED):
            continue
        kind = "bad" if blame.is_wrong(run.document, commit) else "known"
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


def _commits(run: Run, links: Mapping[str, str]) -> Table | None:
    document, rows = run.document, []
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
    folded = f"The {document['axis']}s that were tried" * (len(rows) > _ROWS_SHOWN)
    data = run.table.drop(columns="position").assign(date=run.time.isoformat())
    return Table("history", [document["axis"], "status", "subject"], rows, data, folded) if rows else None
