"""The report's section on runs of `uniqbench compare`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from .. import units
from ..load.changes import pairs
from ..load.machines import Setup
from ..table import Cell, Row, Table
from . import causes
from .blocks import Block, Dot, DotPlot, Line, Listing, Panel, Section, case_cell, tags_of

_KINDS = {"slower": "bad", "failed": "bad", "faster": "up2", "too noisy": "known", "no change": ""}


def section(tables: Mapping[Setup, pd.DataFrame]) -> Section:
    panels = [Panel(setup, list(_blocks(rows)), title=title) for setup, title, rows in pairs(tables)]
    intro = (
        "Both sides were checked, then timed in turns in fresh processes. The ratio is the time of the first "
        "named (new) over that of the second (base), with its confidence interval."
    )
    return Section("comparisons", "Comparisons", intro, panels)


def _blocks(table: pd.DataFrame) -> Iterator[Block]:
    rows = [row for _, row in table.iterrows()]
    if timed := [row for row in rows if not math.isnan(row.ratio)]:
        widest = max(max(row.ratio, 1 / row.ratio) for row in timed)
        end = next((end for end in (1.25, 2, 4, 10, 100) if end > 1.1 * widest), 1000)
        lines = [
            Line(_label(row), [_dot(row)], Cell(row.verdict, f"{row.ratio:.3f}"), tags_of(row))
            for row in timed
        ]
        yield DotPlot(Cell("new/base; left is faster"), lines, {x: f"{x:g}" for x in (1 / end, 1, end)})
    header = ["workload", "verdict", "base", "new", "new/base"]
    yield Table("comparison", header, list(map(_row, rows)), table.drop(columns=["threads", "stored"]))
    charts = [
        causes.chart(row.stored, f"Why it is {row.verdict} on {units.case_in_words(row)}", tags_of(row))
        for row in rows
        if "causes" in row.stored and row.verdict in ("slower", "faster")
    ]
    if charts:
        yield Listing(charts)


def _label(row: Any) -> Cell:
    return case_cell(row, f"on {units.device(row.device)}, {row.caches} caches")


def _dot(row: Any) -> Dot:
    return Dot(
        row.ratio, f"{row.ratio_low:.3f} to {row.ratio_high:.3f}", interval=(row.ratio_low, row.ratio_high)
    )


def _time(row: Any, role: str) -> Cell:
    mark = "!" if role in row.under_floor else ""
    device_time = units.seconds(row[f"{role}_device_time"])
    return Cell(mark + units.seconds(row[f"{role}_time"]), device_time and f"device time {device_time}")


def _row(row: Any) -> Row:
    cells = [
        _label(row),
        Cell(
            row.verdict,
            "the GPU was throttled" if row.throttled_samples else "",
            kind=_KINDS.get(row.verdict, "skip"),
        ),
        _time(row, "base"),
        _time(row, "new"),
        Cell(row.reason) if math.isnan(row.ratio) else Cell(f"{row.ratio:.3f}", _dot(row).hint),
    ]
    return Row(cells, tags_of(row))
