"""The plot that the report opens on, and a recording's call sites."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from .. import labels, units
from ..load import sites, timings
from ..table import Cell
from .blocks import Block, Dot, DotPlot, Line, case_cell, tags_of
from .plots import Looks

_SLOWEST = 0.01  # a smaller speed-up sits at the left edge


def dot_plots(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    """A plot for each family of cases. The first is in view, and the others are folded."""
    main = timings.headline(rows)
    main = (main if len(main) else rows).dropna(subset="valid_time")
    for rank, family in enumerate(timings.families(main)):
        if rank and family.generated:  # the table of speed-ups lists them
            continue
        own = family.rows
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
        lines = [_line(case) for case in timings.by_case(points)]
        title = Cell(f"{family.title}: {axis}", units.operator(family.op))
        legend = [name for name in looks if name in set(points.impl)]
        folded = units.phrases(family.title, title.note, gap=": ") if rank else ""
        yield DotPlot(title, lines, ticks, legend, folded)


def _powers_of_ten(low: float, high: float) -> list[float]:
    """At least two, spanning `low` to `high`."""
    first = math.floor(math.log10(low))
    last = max(math.ceil(math.log10(high)), first + 1)
    return [10.0**exponent for exponent in range(first, last + 1)]


def _line(case: Sequence[Any]) -> Line:
    rows = sorted(case, key=lambda row: -row["median"])  # the fastest on top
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
