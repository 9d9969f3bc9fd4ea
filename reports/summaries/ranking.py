"""The result of `bench --random`: where the first implementation fares worst against the others."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from rich.console import Console

from uniqbench.harness.formats.documents import FAILURES, Timings

from .. import labels, terminal, units
from ..load import timings
from ..markdown import render
from ..table import Paragraph, Row, Table

LOSS = 1.05
"""Taking this many times as long as the best rival is a loss."""
_FIRST = 0.0
_LAST = math.inf
"""Sort keys that stand in for a speed-up: failures come first, and other problems without a ratio last."""


def show(document: Timings, seed: int, console: Console) -> None:
    terminal.show(_blocks(document, seed), console)


def markdown(document: Timings, seed: int) -> str:
    return render(_blocks(document, seed), document)


def _blocks(document: Timings, seed: int) -> Iterator[Table | Paragraph]:
    frame = timings.frame(document)
    names = labels.shorten(frame.impl.unique())
    subject = next(iter(document["implementations"]))
    header = ["--workload", "outputs", "best rival", "its time", names[subject], "speed-up"]
    summaries = []
    for title, rows in timings.by_device(frame):
        ranked = sorted((_row(case, subject, names) for _, case in rows.groupby("case")), key=lambda r: r[0])
        yield Paragraph(f"On {title}, worst first", "title")
        yield Table("ranking", header, [row for _, row in ranked], text_columns=3)
        summaries.append(
            f"On {title}: {names[subject]} {_summary([key for key, _ in ranked])} (--seed {seed})."
        )
    yield from labels.legend(names)
    yield from map(Paragraph, [*timings.notes(frame), *summaries])


def _row(case: pd.DataFrame, subject: str, names: Mapping[str, str]) -> tuple[float, Row]:
    """The key to sort by, and the row."""
    own = case[case.impl == subject].iloc[0]
    own_time = timings.time_or_status(own)
    rivals = case[(case.impl != subject) & case.valid_time.notna()]
    if rivals.empty:
        row = Row.of(own.workload, own.outputs, "none", "", own_time, "")
        return _FIRST if own.status in FAILURES else _LAST, row
    best = rivals.loc[rivals["median"].idxmin()]
    ratio = best.valid_time / own.valid_time
    row = Row.of(
        own.workload,
        own.outputs,
        names[best.impl],
        timings.time_or_status(best),
        own_time,
        units.ratio(ratio),
    )
    if ratio > 0:
        return ratio, row
    return _FIRST if own.status in (*FAILURES, "too slow") else _LAST, row


def _summary(keys: Sequence[float]) -> str:
    ratios = [key for key in keys if _FIRST < key < _LAST]
    if not ratios:
        return "has no ratio to a rival on any problem"
    text = (
        f"is {units.ratio(statistics.geometric_mean(ratios))} as fast as its best rival "
        f"(geometric mean of {units.plural(len(ratios), 'problem')}), "
        f"and over {LOSS - 1:.0%} slower on {sum(ratio * LOSS < 1 for ratio in ratios)}"
    )
    if len(ratios) < len(keys):
        text += f"; {len(keys) - len(ratios)} more had no ratio"
    return text
