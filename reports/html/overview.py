"""The plot that the report opens on, and a recording's call sites."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from .. import labels, units
from ..load import sites, timings
from ..table import Cell
from .blocks import Block, Dot, DotPlot, Line, case_cell, tags_of
from .plots import Looks

_LINES_SHOWN = 16
_SLOWEST = 0.01  # a smaller speed-up sits at the left edge


def dot_plots(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    """A plot for each operator. The first is in view, and the others are folded."""
    main = timings.headline(rows)
    main = (main if len(main) else rows).dropna(subset="valid_time")
    for rank, (op, own) in enumerate(timings.by_operator(main)):
        if own.speedup.notna().any():
            rated = own.dropna(subset="speedup")
            points = rated.assign(value=rated.speedup)
            axis = "speed-up over the best stock library; right is faster"
            powers = _powers_of_ten(max(min(points.value.min(), 0.9), _SLOWEST), max(points.value.max(), 1.1))
            ticks = {power: f"{power:g}×" for power in powers}
            if points.value.min() < _SLOWEST:
                ticks[_SLOWEST] = f"≤{_SLOWEST}×"
        else:
            points = own.assign(value=own["median"].clip(lower=1e-9))
            axis = "time; left is faster"
            powers = _powers_of_ten(points.value.min(), points.value.max())
            ticks = {power: units.seconds(power) for power in powers}
        lines = [_line(case) for _, case in points.groupby("case")]
        title = Cell(f"{op}: {axis}", units.operator(op))
        legend = [name for name in looks if name in set(points.impl)]
        if rank:
            yield DotPlot(title, lines, ticks, legend, units.phrases(op, title.note, gap=": "))
            continue
        yield DotPlot(title, lines[:_LINES_SHOWN], ticks, legend)
        if rest := lines[_LINES_SHOWN:]:
            yield DotPlot(title, rest, ticks, legend, f"More workloads of {op}")


def _powers_of_ten(low: float, high: float) -> list[float]:
    """At least two, spanning `low` to `high`."""
    first = math.floor(math.log10(low))
    last = max(math.ceil(math.log10(high)), first + 1)
    return [10.0**exponent for exponent in range(first, last + 1)]


def _line(case: pd.DataFrame) -> Line:
    rows = [row for _, row in case.sort_values("median", ascending=False).iterrows()]  # the fastest on top
    dots = [
        Dot(row.value, f"{row.impl}: {units.seconds(row['median'])} {units.ratio(row.speedup)}", row.impl)
        for row in rows
    ]
    best = rows[-1]
    result = Cell(best.impl, units.phrases(units.ratio(best.speedup), units.seconds(best["median"])))
    return Line(case_cell(best), dots, result, tags_of(best))


def call_sites(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    for table in sites.tables(rows, labels.shorten(looks)):
        assert table.data is not None
        yield replace(table, data=table.data.assign(date=rows.date.max()))
