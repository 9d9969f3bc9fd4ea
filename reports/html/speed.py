"""The report's sections on timings."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd

from uniqbench.harness.formats.documents import FAILURES
from uniqbench.impls.registry import DEFAULT

from .. import units
from ..load import timings
from ..load.machines import Setup
from ..table import Cell, Row, Table
from . import overview, plots
from .blocks import Block, Figure, Gallery, Panel, Section, case_cell, commits_of, tags_of
from .plots import Looks

LEADING_SECTIONS = 3
"""How many of the sections come before those on comparisons and correctness."""
_SEED_TABLE = ("seed_rows", "seed_flat")
_HEAT_EDGES = (1.1, 2, 5, 20)
_NOT_RUN = Cell("not run", kind="skip", hint="the run that timed this case did not include it")
_CSV_KEYS = ["date", "commit", "device", "op", "workload", "size", "outputs", "sorted"]
_CSV_TIMES = ["median", "q1", "q3", "samples", "baseline", "speedup", "floor", "under_floor"]


def sections(tables: Mapping[Setup, pd.DataFrame], looks: Looks, brief: bool = False) -> list[Section]:
    """`brief` leaves out the sections that follow the speed-ups."""

    def section(
        id: str, title: str, intro: str, build: Callable[[pd.DataFrame, Looks], Iterator[Block]]
    ) -> Section:
        panels = []
        for setup, table in tables.items():
            for device, rows in table.groupby("device"):
                anchors = [setup.anchor("case", case) for case in rows.case]
                if blocks := list(build(rows.assign(anchor=anchors), looks)):
                    panels.append(Panel(setup, blocks, device, commits_of(rows)))
        return Section(id, title, intro, panels)

    leading = [
        section(
            "overview",
            "Speed at a glance",
            "Each line is one input, and each marker one implementation that answered it correctly. The "
            "fastest stock library in the run is 1×. Besides the values, a call may return the inverse "
            "(where each element went) and the counts (how often each value occurs).",
            overview.dot_plots,
        ),
        section(
            "seed",
            "The 15320×2 table",
            "Median times on the input of pytorch/pytorch#18648, where asking for the inverse once turned "
            "237 µs into 548 ms. Bold is the fastest.",
            _seed_table,
        ),
        section(
            "sites",
            "Call sites",
            "The lines of the recorded program, by the time that they would save. Each saved input counts "
            "for the calls of its line that were nearest to it in size, so the totals are estimates.",
            overview.call_sites,
        ),
        section(
            "speedups",
            "Speed-ups",
            "Speed over the best stock library in the same run, then the median time. Blue is faster, orange "
            "slower, bold the fastest.",
            _heat_map,
        ),
    ]
    if brief:
        return leading
    return [
        *leading,
        section(
            "outputs",
            "Cost of inverse and counts",
            "Median time, with the quartiles as a band, as more outputs are asked for. “Both” is the "
            "inverse and the counts.",
            _outputs,
        ),
        section(
            "scaling",
            "Scaling",
            "Median time, with the quartiles as a band. The dotted line is the floor: the time to move the "
            "bytes in and out at the device's measured copy bandwidth. Data that fits in a cache can beat "
            "it.",
            _scaling,
        ),
        section(
            "memory",
            "Memory",
            "Peak working memory beyond the input and the outputs, in all and per element or slice. On the "
            f"CPU, the allocations of {DEFAULT} are counted; for the others it is read from resident pages, "
            "which can be several MB off. It is unknown where an allocator may have reused pages unseen.",
            _memory,
        ),
        section(
            "first",
            "First calls",
            "A new process's first call with empty compiler caches, then the same once they are filled.",
            _first_calls,
        ),
    ]


def _grid(
    name: str,
    rows: pd.DataFrame,
    looks: Looks,
    cell: Callable[[Any], Cell],
    columns: list[str],
    folded: str = "",
    title: Cell | None = None,
) -> Iterator[Table]:
    """A row for each case and a column for each implementation."""
    present = timings.implementations(rows)
    if not (names := [impl for impl in looks if impl in present]):
        return
    body = []
    for case in timings.by_case(rows):
        first = case[0]
        by_impl = {row.impl: row for row in case}
        cells = [_or_status(by_impl[impl], cell) if impl in by_impl else _NOT_RUN for impl in names]
        anchor = first.anchor if name.startswith("speedups") else ""  # the conclusions link to these tables
        body.append(Row([case_cell(first, first.run_note), *cells], tags_of(first), anchor))
    data = rows[[*_CSV_KEYS, "impl", "status", "reason", *columns]]
    yield Table(name, ["workload", *names], body, data, folded, title)


def _grids_by_family(
    name: str, rows: pd.DataFrame, looks: Looks, cell: Callable[[Any], Cell], columns: list[str]
) -> Iterator[Table]:
    """For each operator, a table of its headline cases and a folded one of the others."""
    main = timings.headline(rows)
    for rank, family in enumerate(timings.families(rows)):
        stem = f"{name}-{family.title}" if rank else name
        if family.generated:
            yield from _grid(stem, family.rows, looks, cell, columns, family.title if rank else "")
            continue
        title = Cell(family.op, units.operator(family.op))
        is_main = family.rows.index.isin(main.index) | ~family.rows.index.isin(main.index).any()
        yield from _grid(stem, family.rows[is_main], looks, cell, columns, title=title)
        folded = f"{family.op}: other sizes, outputs, shares of uniques and runs"
        yield from _grid(f"{stem}-other", family.rows[~is_main], looks, cell, columns, folded)


def _or_status(row: Any, cell: Callable[[Any], Cell]) -> Cell:
    if row.status == "ok":
        return cell(row)
    return Cell(
        timings.time_or_status(row), kind="bad" if row.status in FAILURES else "skip", hint=row.reason
    )


def _hint(row: Any) -> str:
    quartiles = f"{units.seconds(row.q1)} to {units.seconds(row.q3)}"
    floor = f"; {units.ratio(row['median'] / row.floor)} the bandwidth floor" if row.floor else ""
    return f"quartiles {quartiles} over {row.samples} samples{floor}"


def _heat(row: Any) -> Cell:
    time = timings.time_or_status(row)
    bold = " best" if row.fastest else ""
    if row.under_floor:
        return Cell(time, kind="known", hint=_hint(row))
    if math.isnan(row.speedup):
        return Cell(time, "no baseline", bold, _hint(row))
    level = sum(max(row.speedup, 1 / row.speedup) >= edge for edge in _HEAT_EDGES)
    return Cell(
        units.ratio(row.speedup), time, f"{'up' if row.speedup > 1 else 'down'}{level}{bold}", _hint(row)
    )


def _heat_map(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    return _grids_by_family("speedups", rows, looks, _heat, _CSV_TIMES)


def _seed_table(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    """Runs that timed different implementations get a table each. The one with the most cases is in view."""

    def cell(row: Any) -> Cell:
        return Cell(timings.time_or_status(row), kind="best up1" if row.fastest else "", hint=_hint(row))

    seed = rows[(rows.group == "seed") & rows.workload.isin(_SEED_TABLE)]
    line_ups = seed.groupby("case").impl.transform(lambda names: ", ".join(sorted(names)))
    tables = [own.assign(run_note="") for _, own in seed.groupby(line_ups)]
    tables.sort(key=lambda own: (own.case.nunique(), own.date.max()), reverse=True)
    for rank, own in enumerate(tables):
        about = units.phrases(own.date.max()[:10], commits_of(own))
        folded = f"A run with other implementations ({about})" if rank else ""
        yield from _grid("15320x2", own, looks, cell, _CSV_TIMES, folded)


def _gallery(figures: list[tuple[str, pd.DataFrame, str]], looks: Looks) -> Iterator[Gallery]:
    captions = Counter(caption for caption, _, _ in figures)
    figures = [
        (f"{caption}, {commits_of(rows)}".rstrip(", ") if captions[caption] > 1 else caption, rows, source)
        for caption, rows, source in figures
    ]
    if figures:
        drawn = {impl for _, rows, _ in figures for impl in rows.impl}
        items = [_figure(caption, rows, source) for caption, rows, source in figures]
        yield Gallery(items, [impl for impl in looks if impl in drawn])


def _figure(caption: str, rows: pd.DataFrame, source: str) -> Figure:
    first = rows.iloc[0]
    tags = {**tags_of(first), "workload": ["", *rows.workload.unique()]}
    return Figure(caption, source, tags, first.summary if rows.summary.nunique() == 1 else "")


def _timed(rows: pd.DataFrame, by: list[str], varying: str) -> Iterator[pd.DataFrame]:
    """The groups of timed rows, each from one commit, in which `varying` takes several values."""
    for _, group in rows[rows.status == "ok"].groupby([*by, "sorted", "commit"], sort=False, dropna=False):
        if group[varying].nunique() > 1:
            yield group.drop_duplicates(["impl", varying])


def _outputs(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    """One plot for each workload, at its headline size if that has several outputs."""
    figures = []
    usual = set(timings.headline(rows).label)
    groups = list(_timed(rows[rows.group != "share"], ["op", "label"], "outputs"))
    covered = {group.workload.iloc[0] for group in groups if group.label.iloc[0] in usual}
    for group in groups:
        if group.workload.iloc[0] in covered and group.label.iloc[0] not in usual:
            continue
        order = list(group.sort_values("output_rank").outputs.unique())
        figures.append((group.label.iloc[0], group, plots.by_outputs(group, order, looks)))
    yield from _gallery(figures, looks)


def _scaling(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    figures = []
    for group in _timed(rows[rows.group == "share"], ["size", "outputs"], "share"):
        first = group.iloc[0]
        caption = units.phrases(f"{units.count(int(first['size']))} random 64-bit keys", units.outputs(first))
        figures.append((caption, group, plots.sweep(group, "share", looks)))
    sweeps = _timed(rows[rows.group != "share"], ["workload", "outputs"], "size")
    for group in sorted(sweeps, key=lambda group: (-group.output_rank.iloc[0], group.impl.nunique() == 1)):
        caption = units.phrases(group.workload.iloc[0], units.outputs(group.iloc[0]))
        figures.append((caption, group, plots.sweep(group, "length", looks)))
    yield from _gallery(figures, looks)


def _memory(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    def cell(row: Any) -> Cell:
        text = timings.memory(row)
        if text != units.size(row.working_bytes):  # a phrase such as "unknown", so no figure per element
            return Cell(text, kind="skip" if math.isnan(row.working_bytes) else "")
        return Cell(text, f"{row.working_bytes / max(row.length, 1):.1f} B")

    if rows.working_bytes.notna().any():
        columns = ["length", "bytes_in", "bytes_out", "working_bytes"]
        yield from _grids_by_family("memory", rows, looks, cell, columns)


def _first_calls(rows: pd.DataFrame, looks: Looks) -> Iterator[Block]:
    def cell(row: Any) -> Cell:
        return Cell(units.seconds(row.first_call_cold), units.seconds(row.first_call_cached))

    columns = ["first_call_cold", "first_call_cached"]
    yield from _grid("first-calls", rows[rows.first_call_cold.notna()], looks, cell, columns)
