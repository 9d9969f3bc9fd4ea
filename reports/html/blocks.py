"""The parts of the page other than tables. Every string is plain text, which the template escapes."""

from __future__ import annotations

import base64
import gzip
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .. import units
from ..load.machines import Setup
from ..load.timings import UNDER_FLOOR
from ..load.verdicts import FindingText
from ..table import Cell, Table, Tags

FILTERS = {"machine": "Machine", "device": "Device", "op": "Operator", "workload": "Workload"}
MARKS = {
    "~": "an unstable time, or one from under three samples or a throttled GPU",
    "!": UNDER_FLOOR,
    "–": "not supported",
    "?": "cannot be measured for this allocator or system",
    "capped": "not tried, since it is known to be too slow at this size",
    "too slow": "not waited for",
    "not run": "left out of the run",
    "unavailable": "cannot run on this machine",
    "pass": "right on every case tried",
    "light pass": "right on every case of a light check, which leaves out most of a full validation",
    "wrong": "gave a wrong answer",
    "crashed": "raised an exception, or its process died",
    "timed out": "gave no answer in time",
    "known defect": "a library's fault that was already on record",
    "warning": "failed only on inputs that autograd tracks or that are lazily negated",
    "excused": "failed only where its baseline did too",
    "unfinished": "the run was cut short",
    "slower": "past the threshold, with an interval that excludes 1",
    "faster": "past the threshold, with an interval that excludes 1",
    "no change": "within the threshold",
    "too noisy": "a change was neither shown nor ruled out",
    "failed": "a wrong answer, a crash or a hang",
    "skipped": "one side does not take this case",
    "measured": "right on every case tried, and timed",
    "build failed": "the build command failed",
    "missing": "the function does not exist there",
}
"""What a cell's text means. Each table explains those that it holds."""
_IN_SECONDS = (
    "time median q1 q3 floor first_call_cold first_call_cached base_time new_time cost best_cost saving"
    " device_time base_device_time new_device_time"
)


def tags_of(row: Any) -> dict[str, str]:
    return {name: str(row[name]) for name in ("device", "op", "workload")}


def commits_of(rows: pd.DataFrame) -> str:
    commits = [commit for commit in rows.commit.unique() if commit]
    return f"commit {', '.join(commits)}" if commits else ""


def case_cell(row: Any, more: str = "") -> Cell:
    """A case's name, over what its input is and which outputs were asked for."""
    return Cell(row.label, units.phrases(row.summary, units.outputs(row), more, gap="; "))


def marks_in(table: Table) -> dict[str, str]:
    """The entries of `MARKS` that the table uses."""
    cells = [cell for row in table.rows for cell in row.cells[1:]]
    texts = {cell.text for cell in cells}
    texts |= {text[:1] for cell in cells for text in (cell.text, cell.note)} & {"~", "!"}
    return {mark: meaning for mark, meaning in MARKS.items() if mark in texts}


def csv_url(data: pd.DataFrame, setup: Setup, source: str) -> str:
    """A data URL of the compressed file, which the page's script unpacks and filters."""
    data = data.rename(columns={name: f"{name}_seconds" for name in _IN_SECONDS.split()})
    data = data.assign(source=source, machine=setup.machine, software=setup.software())
    text = data.map(_not_a_formula).to_csv(index=False, float_format="%.10g", lineterminator="\n")
    packed = gzip.compress(text.encode(errors="replace"), mtime=0)
    return "data:application/gzip;base64," + base64.b64encode(packed).decode()


def _not_a_formula(value: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


@dataclass(frozen=True)
class Figure:
    caption: str
    source: str
    """A data URL."""
    tags: Tags
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    figures: Sequence[Figure]
    legend: Sequence[str]
    """The implementations drawn."""
    folded: str = ""


@dataclass(frozen=True)
class Dot:
    value: float
    hint: str
    impl: str = ""
    """The implementation whose marker is drawn; a plain dot if empty."""
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Line:
    label: Cell
    dots: Sequence[Dot]
    result: Cell
    tags: Tags


@dataclass(frozen=True)
class DotPlot:
    """A line of dots for each case, on a logarithmic axis. As HTML, it reflows and follows filters."""

    title: Cell
    lines: Sequence[Line]
    ticks: Mapping[float, str]
    """Ascending. The first and the last are the ends of the axis."""
    legend: Sequence[str] = ()
    folded: str = ""

    def percent(self, value: float) -> str:
        low, *_, high = self.ticks
        return f"{100 * math.log(min(max(value, low), high) / low, high / low):.1f}%"


@dataclass(frozen=True)
class Bar:
    share: float
    """Of the longest bar in its chart."""
    text: str


@dataclass(frozen=True)
class BarGroup:
    label: str
    before: Bar
    after: Bar
    difference: Cell


@dataclass(frozen=True)
class BarChart:
    title: Cell
    groups: Sequence[BarGroup]
    tags: Tags
    footnote: str = ""


@dataclass(frozen=True)
class Listing:
    """Findings or charts, of which the page shows the first few until the reader asks for more."""

    entries: Sequence[FindingText | BarChart]
    folded: str = ""


Block = Table | Gallery | DotPlot | Listing


@dataclass(frozen=True)
class Panel:
    """Results from one setup."""

    setup: Setup
    blocks: Sequence[Block]
    device: str = ""
    note: str = ""
    title: str = ""
    """The heading. By default, the device and the machine."""
    tags: Tags = field(default_factory=dict)
    id: str = ""
    """By default, an id made from the setup, the section, and the title or the device."""


@dataclass(frozen=True)
class Section:
    id: str
    title: str
    intro: str
    panels: Sequence[Panel]
