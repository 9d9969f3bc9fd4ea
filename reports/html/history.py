"""The report's plots of times across commits, whether `uniqbench track` or plain asv stored them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from uniqbench.validation.text import printable

from .. import blame, levels, units
from ..labels import shorten
from ..load.asv import Timeline
from ..load.collection import Run
from ..table import Tags
from . import causes, history_tables, palette, plots
from .blocks import Block, Figure, Gallery, Listing, Panel, Section, tags_of
from .plots import Band, Looks, Mark


class _Plot(NamedTuple):
    caption: str
    note: str
    tags: Tags
    series: dict[str, Any]
    """See `plots.history`."""
    marks: Sequence[Mark] = ()
    bands: Sequence[Band] = ()
    dots: dict[str, Any] | None = None


def _gallery(found: Sequence[_Plot], labels: Sequence[str], looks: Looks, memory: bool = False) -> Gallery:
    """`labels` has one for each commit."""
    figures = []
    for plot in found:
        axes = plots.history(plot.series, plot.marks, labels, looks, memory, plot.bands, plot.dots)
        figures.append(Figure(plot.caption, plots.history_url(axes, len(labels)), plot.tags, plot.note))
    legend = [name for name in looks if any(name in plot.series for plot in found)]
    return Gallery(figures, legend, "Peak working memory" if memory else "")


def section(runs: Sequence[Run], looks: Looks, ours: bool = False) -> Section:
    """`ours` is true for the reference results, whose commits are uniqbench's own."""
    panels = [
        Panel(
            run.setup,
            list(_tracked_blocks(run, looks)),
            title=_title(run, ours),
            tags=run.tags(),
            id=run.anchor(),
        )
        for run in runs
    ]
    intro = (
        "Time by commit, oldest first. Each marker is one commit's time, which the machine's load can move. "
        "A line is fitted through the markers, and steps only where timing both sides in turns confirmed a "
        "change. The tables of changes give the times of those later comparisons: under another load they "
        "differ from the plot's, but their ratio holds."
    )
    if not all(run.history.get("complete", True) for run in runs):
        intro += " In a run that was cut short, the line just joins the markers."
    if any(blame.defects(run.history) for run in runs):
        intro += (
            " Each defect has a band above the plot: red if it still stands, and amber if it is mended or "
            "excused. Red shading marks a wrong answer on the plot's own workload."
        )
    intro += (
        " Grey shading marks a commit that could not run, and a bar on top spans commits that share a change."
    )
    return Section("history", "History", intro, panels)


def image(run: Run, workload: str | None, kind: str) -> bytes:
    """One workload's plot, by default the first, as a PNG or SVG file. Raises ValueError if it has none."""
    looks = palette.assign(run.table.impl)
    found = {plot.caption: plot for plot in _tracked_plots(run, looks)}
    if not found:
        raise ValueError(f"{run.path} holds no times")
    if workload and workload not in found:
        raise ValueError(f"{run.path} has no times for {workload!r}, only for {', '.join(map(repr, found))}")
    plot = found[workload or next(iter(found))]
    labels = [commit["label"] for commit in run.history["commits"]]
    axes = plots.history(plot.series, plot.marks, labels, looks, bands=plot.bands, dots=plot.dots)
    title = (_title(run, ours=False), f"{plot.caption}: {plot.note}", run.setup.machine)
    legend = {printable(short): looks[name] for name, short in shorten(plot.series).items()}
    footnote = "Markers are measured times. A line steps only at a confirmed change."
    if not run.history.get("complete", True):
        footnote = "The run was cut short, so a step may be noise."
    if any(mark.skipped for mark in plot.marks):
        footnote += "\nA bar on top spans the commits that share a change."
    return plots.with_title_and_legend(axes, "\n".join(map(printable, title)), legend, footnote, kind)


def _title(run: Run, ours: bool) -> str:
    title = blame.title(run.history)
    if ours:
        title += " of uniqbench itself"
    if device := run.history.get("device"):
        title += f", on {units.device(device)}"
    return title


def _tracked_blocks(run: Run, looks: Looks) -> Iterator[Block]:
    document = run.history
    if found := list(_tracked_plots(run, looks)):
        yield _gallery(found, [commit["label"] for commit in document["commits"]], looks)
    if blame.defects(document):
        yield history_tables.defects(run)
    if changes := blame.confirmed(document):
        yield history_tables.changes(run, changes, confirmed=True)
    if charts := list(causes.of_history(document)):
        yield Listing(charts)
    failures, links = history_tables.failures(run)
    if failures:
        yield Listing(failures)
    if table := history_tables.commits(run, links):
        yield table
    if document["dismissed"]:
        yield history_tables.changes(run, document["dismissed"], confirmed=False)


def _tracked_plots(run: Run, looks: Looks) -> Iterator[_Plot]:
    document, commits = run.history, run.history["commits"]
    position = {commit["commit"]: n for n, commit in enumerate(commits)}
    bands = [
        Band(
            position[defect["commits"][0]],
            position[defect["commits"][-1]],
            f"{number} {history_tables.defect_name(defect)}",
            alarm=not defect["mended"] and not defect["excused"],
        )
        for number, defect in blame.numbered(document)
    ]
    for workload, rows in run.table.dropna(subset="time").groupby("workload", sort=False):
        stored = {impl: np.full(len(commits), np.nan) for impl in looks if impl in set(rows.impl)}
        for row in rows.itertuples():
            stored[row.impl][row.position] = row.time
        lines = levels.fitted(document, workload, stored)
        series = {impl: np.column_stack([line] * 3) for impl, line in lines.items()}
        untimed = [
            Mark(n, "wrong" if blame.ran(commit) else "unmeasurable")
            for n, commit in enumerate(commits)
            if commit["status"] not in (blame.MEASURED, blame.NOT_MEASURED)
            and document["spec"] not in commit["times"].get(workload, {})
        ]
        steps = [
            Mark(
                position[found["commit"]],
                "slower" if found["ratio"] > 1 else "faster",
                len(found["skipped"]),
                blame.size_and_interval(found)[0],
            )
            for found in blame.confirmed(document)
            if found["workload"] == workload and found["commit"] in position
        ]
        yield _Plot(
            workload,
            document["workloads"].get(workload, ""),
            {"workload": workload},
            series,
            steps + untimed,
            bands,
            stored,
        )


def asv_section(timelines: Sequence[Timeline], looks: Looks) -> Section:
    panels = [
        Panel(
            timeline.setup,
            list(_asv_blocks(timeline, looks)),
            note=units.plural(len(timeline.commits), "commit"),
            tags=timeline.tags(),
        )
        for timeline in timelines
    ]
    intro = (
        "The median at each commit that asv measured, with the quartiles as a band. Commits in between are "
        "not shown, and a step may be noise: “uniqbench track” confirms a step and finds its commit."
    )
    return Section("asv", "asv's measurements", intro, panels)


def _asv_blocks(timeline: Timeline, looks: Looks) -> Iterator[Block]:
    labels = [commit[:8] for commit in timeline.commits.commit]
    for metric in ("time", "memory"):
        found = [
            _Plot(case.label(), timeline.describe(case), tags_of(case._asdict()), series)
            for case, series in timeline.cases().items()
            if case.metric == metric
        ]
        if found and len(labels) > 1:
            yield _gallery(found, labels, looks, memory=metric == "memory")
    if measured := {key.impl for key in timeline.series}:
        yield history_tables.asv_latest(timeline, [name for name in looks if name in measured])
    yield history_tables.asv_commits(timeline)
