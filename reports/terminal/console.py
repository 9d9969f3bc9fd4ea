"""A bench document as tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from uniqbench.impls.registry import is_default
from uniqbench.validation.text import printable

from .. import units
from ..load import sites, timings


def show(document: dict[str, Any], console: Console, detail: bool = False) -> None:
    table = timings.frame(document)
    if table.empty:
        return
    for title, rows in timings.by_device(table):
        bandwidth = units.size(rows.bandwidth.iloc[0])
        title = f"On {title}: median wall time, warm caches; copy bandwidth {bandwidth}/s"
        console.print(title, style="bold", soft_wrap=True, highlight=False)
        print_table(console, *(_detailed(rows) if detail else _side_by_side(rows)))
        if len(ranking := sites.ranked(rows)):
            header, *lines = sites.in_words(ranking)
            print_table(console, header, lines)
    for note in timings.notes(table):
        console.print(Text(printable(note)), soft_wrap=True)


def print_table(
    console: Console, header: Sequence[str], rows: Iterable[Sequence[str | Text]], left: int = 2
) -> None:
    """Prints at full width, since a table squeezed into the window loses digits."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="left" if position < left else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) if isinstance(cell, str) else cell for cell in row))
    table.width = console.measure(table, options=console.options.update_width(10_000)).maximum
    Console(file=console.file, width=table.width).print(table, "")


def _time(row: Any) -> Text:
    style = "bold green" if row.fastest else "bold red" if row.status in timings.FAILURES else ""
    return Text(timings.time_or_status(row), style)


def _side_by_side(rows: pd.DataFrame) -> tuple[list[str], list[list[str | Text]]]:
    names = timings.contenders(rows)
    rated = [
        name
        for name in names
        if is_default(name) or name in set(rows.impl[(rows.origin == "user") & ~rows.stock])
    ]
    body: list[list[str | Text]] = []
    for _, case in rows.groupby("case"):
        cells = case.set_index("impl")
        times = [_time(cells.loc[name]) for name in names]
        body.append(
            [case.label.iloc[0], case.outputs.iloc[0], *times, *map(units.ratio, cells.speedup[rated])]
        )
    return ["workload", "outputs", *names, *(f"{name} vs stock" for name in rated)], body


def _detailed(rows: pd.DataFrame) -> tuple[list[str], list[list[str | Text]]]:
    header = ["case", "implementation", "median", "spread", "vs stock", "× floor", "memory", "first call"]
    fresh = ["cold", "cached"] if rows.first_call_cold.notna().any() else []
    rows = rows[rows.impl.isin(timings.contenders(rows))].sort_values(["case", "median"])
    return header + fresh, [
        [
            "" if repeated else f"{row.label}, {row.outputs}",
            row.impl,
            _time(row),
            units.percent(row.spread),
            units.ratio(row.speedup),
            units.ratio(row["median"] / row.floor if row.floor else None),
            timings.memory(row) if row.status == "ok" else "",
            units.seconds(row.first_call),
            *(units.seconds(row[f"first_call_{state}"]) for state in fresh),
        ]
        for repeated, (_, row) in zip(rows.case.duplicated(), rows.iterrows(), strict=True)
    ]
