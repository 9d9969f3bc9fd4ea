"""The report's section on where its results came from."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from .. import blame, units
from ..load.asv import Timeline
from ..load.collection import Run, by_setup
from ..table import Cell, Row, Table
from .blocks import Panel, Section


def section(runs: Sequence[Run], timelines: Sequence[Timeline]) -> Section:
    sources = {setup: [_row(run) for run in group] for setup, group in by_setup(runs).items()}
    for timeline in timelines:
        span = " to ".join(dict.fromkeys(timeline.commits.commit.iloc[end][:8] for end in (0, -1)))
        same = (setup for setup in sources if setup.details(timeline.setup))
        cells = [Cell("asv"), Cell(span), Cell(units.plural(len(timeline.commits), "commit"), kind="prose")]
        closest = min(same, key=lambda setup: len(setup.versions), default=timeline.setup)
        sources.setdefault(closest, []).append(Row(cells, timeline.tags()))
    panels = []
    for setup, rows in sources.items():
        header = ["results", "commit", "about"]
        hardware = setup.hardware
        data = pd.DataFrame([[cell.text for cell in row.cells] for row in rows], columns=header)
        note = f"{hardware['system']}, {units.size(hardware['memory_bytes'])} of memory"
        panels.append(Panel(setup, [Table("results", header, rows, data)], note=note))
    intro = (
        "Results from different machines, threads, library versions or timing methods are never pooled. "
        "A time is the wall clock from the call until the device is idle, on data already there, after the "
        "answer was checked. A + marks a commit with uncommitted edits."
    )
    return Section("machines", "Machines and versions", intro, panels)


def _row(run: Run) -> Row:
    table = run.table
    about = [f"{run.time:%Y-%m-%d %H:%M %Z}"]
    if run.kind == "verdicts":
        about += [", ".join(table.impl.unique()), f"{table.profile[0]} profile, seed {table.seed[0]}"]
    elif run.kind == "comparison":
        about.append(f"{table.new[0]} against {table.base[0]}")
    elif run.kind == "history":
        about.append(blame.title(run.history))
    else:
        about += [units.plural(table.case.nunique(), "case"), f"{table.caches[0]} caches"]
        rates = table.groupby("device").bandwidth.first()
        about += [f"{units.device(device)} copies {units.size(rate)}/s" for device, rate in rates.items()]
    if not run.document.get("complete", True):
        about.append("interrupted")
    return Row([Cell(run.kind), Cell(run.commit), Cell("; ".join(about), kind="prose")], run.tags())
