"""The times that `bench` and `run` measured."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from rich.console import Console

from uniqbench.harness.formats.documents import FAILURES, Timings
from uniqbench.impls.registry import is_default

from .. import advice, labels, terminal, units
from ..load import sites, timings
from ..markdown import render
from ..table import Cell, Paragraph, Row, Table

_FEW_COLUMNS = 4
"""With more implementations than this, only tuned and the user's own show a speed-up, to save width."""


def show(document: Timings, console: Console, detail: bool = False) -> None:
    terminal.show(_blocks(document, detail), console)


def markdown(document: Timings) -> str:
    blocks = list(_blocks(document, detail=False))
    if not blocks:
        return "Nothing was timed.\n"
    ending = "Bold is the fastest."
    if not document.get("complete", True):
        ending += " The run was cut short."
    return render([*blocks, Paragraph(ending, "plain")], document)


def _blocks(document: Timings, detail: bool) -> Iterator[Table | Paragraph]:
    frame = timings.frame(document)
    if frame.empty:
        return
    names = labels.shorten(timings.implementations(frame))
    for title, rows in timings.by_device(frame):
        yield Paragraph(f"On {title}", "title")
        bandwidth = units.size(rows.bandwidth.iloc[0])
        yield Paragraph(
            "Median wall time with warm caches, and speed-up over the best stock library. "
            f"Copy bandwidth: {bandwidth}/s.",
            "plain",
        )
        yield _detailed(rows, names) if detail else _side_by_side(rows, names)
        yield from sites.tables(rows, names)
    yield from labels.legend(names)
    yield from map(Paragraph, timings.notes(frame))
    for item in advice.for_inputs(frame):
        yield Paragraph(item.sentence)
        if item.code:
            yield Paragraph(item.code, "code")


def _time(row: Any, note: str = "") -> Cell:
    if row.status in FAILURES:
        return Cell(row.status, kind="bad")
    return Cell(timings.time_or_status(row), note, "best" if row.fastest else "")


def _side_by_side(rows: pd.DataFrame, names: Mapping[str, str]) -> Table:
    impls = timings.implementations(rows)

    def cell(row: Any) -> Cell:
        wanted = len(impls) <= _FEW_COLUMNS or is_default(row.impl) or row.origin == "user"
        return _time(row, units.ratio(row.speedup) if wanted and row.impl != row.baseline else "")

    body = []
    for _, case in rows.groupby("case"):
        by_impl = {row.impl: row for _, row in case.iterrows()}
        body.append(
            Row.of(case.label.iloc[0], case.outputs.iloc[0], *(cell(by_impl[impl]) for impl in impls))
        )
    return Table("times", ["workload", "outputs", *(names[impl] for impl in impls)], body, text_columns=2)


def _detailed(rows: pd.DataFrame, names: Mapping[str, str]) -> Table:
    cache_states = ["cold", "cached"] if rows.first_call_cold.notna().any() else []
    device_time = ["device time"] if rows.device_time.notna().any() else []
    header = [
        "case",
        "implementation",
        "median",
        *device_time,
        "spread",
        "vs stock",
        "× floor",
        "memory",
        "first call",
    ]
    rows = rows[rows.impl.isin(timings.implementations(rows))].sort_values(["case", "median"])
    body = [
        Row.of(
            "" if repeated else f"{row.label}, {row.outputs}",
            names[row.impl],
            _time(row),
            *([units.seconds(row.device_time)] if device_time else []),
            units.percent(row.spread),
            units.ratio(row.speedup),
            units.ratio(row["median"] / row.floor if row.floor else None),
            timings.memory(row) if row.status == "ok" else "",
            units.seconds(row.first_call),
            *(units.seconds(row[f"first_call_{state}"]) for state in cache_states),
        )
        for repeated, (_, row) in zip(rows.case.duplicated(), rows.iterrows(), strict=True)
    ]
    return Table("details", header + cache_states, body, text_columns=2)
