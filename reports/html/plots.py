"""The figures. In the page they are data URLs, and captions and legends are HTML, so that they can wrap."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from uniqbench.validation.text import printable

from .. import units
from .palette import Look

Looks = Mapping[str, Look]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "uniqbench",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.usetex": False,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
}
_FEW_COMMITS = 40  # beyond this, markers are thinned out and a bitmap is smaller than SVG
_MIN_SPAN = 2  # a time axis spans at least this factor, so that a few percent do not look like a cliff
_GREY = "#555555"
_MARK_COLOURS = {"slower": "#a8290b", "wrong": "#a8290b", "faster": "#0072b2", "unmeasurable": "#777777"}
_TOLERATED = "#e69f00"
_MAX_LABELS = 16
_WIDTH, _HEIGHT = 3.9, 2.8  # in inches, as are the next four
_PLOT_HEIGHT = 2.1  # of a history's axes
_LANE_HEIGHT = 0.15  # of a line of text above a history's plot
_CHARACTER_WIDTH = 0.058  # of that text
_LEFT, _RIGHT = 0.66, 0.12  # the margins beside the axes


class Band(NamedTuple):
    """The commits from `first` to `last` have the defect `label`."""

    first: int
    last: int
    label: str
    alarm: bool


class Mark(NamedTuple):
    """Marks a commit on a plot as slower, faster, wrong or unmeasurable."""

    position: int
    kind: str
    skipped: int = 0
    """How many commits before it share the blame."""
    text: str = ""


@mpl.rc_context(_STYLE)
def sweep(rows: pd.DataFrame, x: str, looks: Looks) -> str:
    """Plots time against `length` or `share`. A dotted line shows the time to move the bytes in and out."""
    axes = _axes(units.seconds)
    for impl, line in rows.sort_values(x).groupby("impl"):
        _draw(axes, line[x], line[["median", "q1", "q3"]].to_numpy(), looks[impl])
    floor = rows.groupby(x).floor.min()
    axes.plot(floor.index, floor, linestyle=":", color=_GREY)
    # Small inputs are thousands of times above their floor: following it down would flatten the times.
    bottom = max(floor.min(), min(rows["median"].min() / 5, floor.max() / 2)) / 3
    axes.set_ylim(bottom, 1.6 * max(rows.q3.max(), floor.max()))
    axes.set_xscale("log")
    axes.set_xlabel("elements or slices" if x == "length" else "share of uniques")
    label = (
        (lambda value: units.count(round(value))) if x == "length" else (lambda value: f"{value * 100:g}%")
    )
    _log_ticks(axes.xaxis, label, axes.get_xlim(), decades=10)
    return _url(axes)


@mpl.rc_context(_STYLE)
def by_outputs(rows: pd.DataFrame, order: Sequence[str], looks: Looks) -> str:
    axes = _axes(units.seconds)
    for impl, line in rows.groupby("impl"):
        values = line.set_index("outputs").reindex(order)
        _draw(axes, np.arange(len(order)), values[["median", "q1", "q3"]].to_numpy(), looks[impl])
    axes.set_xticks(range(len(order)), order)
    axes.set_xlabel("outputs asked for")
    axes.margins(x=0.08)
    return _url(axes)


@mpl.rc_context(_STYLE)
def history(
    series: Mapping[str, Any],
    marks: Sequence[Mark],
    labels: Sequence[str],
    looks: Looks,
    memory: bool = False,
    bands: Sequence[Band] = (),
    dots: Mapping[str, Any] | None = None,
) -> Axes:
    """`series` maps each implementation to an array with a row (value, band low, band high) per commit.

    If the series are fitted lines, `dots` has the times that were measured, and the markers go there.
    """
    axes = _axes(units.size if memory else units.seconds, log=not memory)
    for number, (impl, values) in enumerate(series.items()):
        (measured,) = np.nonzero(np.isfinite(values[:, 0]))
        if dots:
            axes.plot(measured, values[measured, 0], color=looks[impl].colour, linewidth=1.6)
            axes.plot(dots[impl], linestyle="", markersize=3.5, alpha=0.55, **_style(looks[impl]))
        else:
            gap = 1 if len(measured) <= _FEW_COMMITS else len(measured) // 6
            _draw(axes, measured, values[measured], looks[impl], (gap * number // len(series), gap))
    axes.margins(y=0.08)
    steps = []
    for mark in marks:
        colour = _MARK_COLOURS[mark.kind]
        if mark.kind in ("wrong", "unmeasurable"):
            axes.axvspan(mark.position - 0.5, mark.position + 0.5, color=colour, alpha=0.2, linewidth=0)
        else:
            steps.append(mark._replace(text=f"{printable(labels[mark.position])[-11:]} {mark.text}"))
    ends = [end for band in bands for end in (band.first, band.last + 1) if end < len(labels)]
    ticks = _labelled(series, [*(mark.position for mark in (*steps, *marks)), *ends], len(labels))
    texts = [printable(labels[tick])[-11:] for tick in ticks]
    axes.set_xticks(
        ticks, texts, family="monospace", size=7.5, rotation=50, ha="right", rotation_mode="anchor"
    )
    axes.grid(False, axis="x")
    margin = max(0.5, 0.03 * len(labels))
    axes.set_xlim(-margin, len(labels) - 1 + margin)
    step_lanes = _draw_steps(axes, steps)
    band_lanes = _draw_bands(axes, bands, step_lanes)
    height = _HEIGHT + _LANE_HEIGHT * (step_lanes + band_lanes)
    figure: Any = axes.figure
    figure.set_figheight(height)
    axes.set_position((_LEFT / _WIDTH, 0.62 / height, 1 - (_LEFT + _RIGHT) / _WIDTH, _PLOT_HEIGHT / height))
    return axes


@mpl.rc_context(_STYLE)
def history_url(axes: Axes, commit_count: int) -> str:
    return _url(axes, "svg" if commit_count <= _FEW_COMMITS else "png")


@mpl.rc_context(_STYLE)
def with_title_and_legend(axes: Axes, title: str, legend: Looks, footnote: str, kind: str) -> bytes:
    """The contents of an image file, which must be understood without the page around it."""
    figure: Any = axes.figure
    figure.text(0.5, 1, title, ha="center", va="bottom", size=8)
    lines = [Line2D([], [], **_style(look)) for look in legend.values()]
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0.02)}
    box = figure.legend(lines, list(legend), ncols=4, frameon=False, fontsize=8, columnspacing=1, **place)
    figure.add_artist(
        Annotation(footnote, (0.5, 0), xycoords=box, ha="center", va="top", size=7, color=_GREY)
    )
    return _image(axes, kind, bbox_inches="tight")


def _lane(number: float) -> float:
    """The bottom of a lane above a history's plot, in heights of its axes."""
    return 1 + number * _LANE_HEIGHT / _PLOT_HEIGHT


def _draw_steps(axes: Axes, steps: Sequence[Mark]) -> int:
    """Labels each step above the plot, in the lowest lane that has room. Returns the number of lanes."""
    first, last = axes.get_xlim()
    middle = (first + last) / 2
    character = _CHARACTER_WIDTH * (last - first) / (_WIDTH - _LEFT - _RIGHT)  # its width in commits
    taken: list[tuple[int, float, float]] = []  # each label's lane and ends
    # Labels point inwards, and the inner ones get the lower lanes, so that few lines cross a label.
    for step in sorted(steps, key=lambda step: abs(step.position - middle)):
        inwards = 1 if step.position < middle else -1
        left, right = sorted((step.position, step.position + inwards * (len(step.text) + 1) * character))
        busy = {lane for lane, start, end in taken if start < right and left < end}
        lane = min(set(range(len(busy) + 1)) - busy)
        taken.append((lane, left, right))
        style: Any = {"color": _MARK_COLOURS[step.kind], "transform": axes.get_xaxis_transform()}
        axes.plot((step.position,) * 2, (0, _lane(lane + 0.9)), "--", linewidth=0.8, clip_on=False, **style)
        box = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}
        x, side = step.position + inwards * character / 2, "left" if inwards > 0 else "right"
        axes.text(x, _lane(lane + 0.25), step.text, size=7.5, ha=side, bbox=box, **style)
        if step.skipped:  # a bar over the commits that share the blame
            axes.plot((step.position - step.skipped, step.position), (0.99, 0.99), linewidth=3, **style)
    return len({lane for lane, _, _ in taken})


def _draw_bands(axes: Axes, bands: Sequence[Band], first_lane: int) -> int:
    """Gives each defect a lane above the plot. Returns the number of lanes."""
    names = list(dict.fromkeys(band.label for band in bands))
    lanes = {name: first_lane + number for number, name in enumerate(reversed(names))}
    for band in bands:
        colour = _MARK_COLOURS["wrong"] if band.alarm else _TOLERATED
        bottom, top = _lane(lanes[band.label] + 0.1), _lane(lanes[band.label] + 0.95)
        style: Any = {"color": colour, "alpha": 0.35, "linewidth": 0, "clip_on": False}
        axes.axvspan(band.first - 0.5, band.last + 0.5, bottom, top, **style)
    for name, lane in lanes.items():
        axes.text(-0.205, _lane(lane + 0.3), printable(name), size=7.5, transform=axes.transAxes)
    return len(lanes)


def _labelled(series: Mapping[str, Any], marked: Sequence[int], count: int) -> list[int]:
    """The commits that get a label, while there is room: marked ones, the ends, then the largest jumps."""
    jumps = np.full(count, -1.0)  # stays negative at a commit with no time
    for values in series.values():
        (measured,) = np.nonzero(values[:, 0] > 0)
        jumps[measured[1:]] = np.maximum(jumps[measured[1:]], np.abs(np.diff(np.log(values[measured, 0]))))
    chosen: list[int] = []
    timed = [position for position in np.argsort(-jumps, kind="stable") if jumps[position] >= 0]
    for position in [*marked, count - 1, 0, *timed]:
        if all(abs(position - other) >= count / _MAX_LABELS for other in chosen):
            chosen.append(int(position))
    return sorted(chosen)


def _axes(label: Callable[[float], str], log: bool = True) -> Axes:
    axes = Figure(figsize=(_WIDTH, _HEIGHT)).add_axes((0.17, 0.16, 0.8, 0.81))
    axes.set_yscale("log" if log else "linear")
    axes.yaxis.set_major_formatter(lambda value, _: label(value))
    return axes


def _draw(axes: Axes, x: Any, values: Any, look: Look, marked: tuple[int, int] = (0, 1)) -> None:
    """`marked` is the first point that gets a marker, and the gap to the next."""
    axes.fill_between(x, values[:, 1], values[:, 2], color=look.colour, alpha=0.18, linewidth=0)
    axes.plot(x, values[:, 0], markevery=marked, **_style(look), **({} if marked[1] == 1 else _thinned(look)))


def _style(look: Look) -> dict[str, Any]:
    face = "white" if look.hollow else look.colour
    return {"color": look.colour, "marker": look.marker, "markerfacecolor": face}


def _thinned(look: Look) -> dict[str, Any]:
    """Large, outlined markers, which stand out from a noisy line."""
    return {"linewidth": 0.6, "markersize": 7.5, "markeredgecolor": look.colour if look.hollow else "white"}


def _log_ticks(
    axis: Any, label: Callable[[float], str], limits: tuple[float, float], decades: float = 150
) -> None:
    """Past a span of `decades`, only powers of ten are marked."""
    span = limits[1] / limits[0]
    subs = (1,) if span > decades else (1, 2, 5) if span > 8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(ticker.LogLocator(subs=subs, numticks=9) if span > 2.5 else ticker.MaxNLocator(4))
    axis.set_major_formatter(lambda value, _: label(value))
    axis.set_minor_locator(ticker.NullLocator())


def _url(axes: Axes, kind: str = "svg") -> str:
    subtype = "svg+xml" if kind == "svg" else kind
    return f"data:image/{subtype};base64,{base64.b64encode(_image(axes, kind)).decode()}"


def _image(axes: Axes, kind: str, bbox_inches: str | None = None) -> bytes:
    if axes.get_yscale() == "log":
        low, high = axes.get_ylim()
        widening = max(1, _MIN_SPAN * low / high) ** 0.5
        _log_ticks(axes.yaxis, units.seconds, axes.set_ylim(low / widening, high * widening))
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1e6))
    image = io.BytesIO()
    figure: Any = axes.figure
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type")) if kind == "svg" else None
    figure.savefig(image, format=kind, dpi=200, metadata=metadata, bbox_inches=bbox_inches)
    return image.getvalue()
