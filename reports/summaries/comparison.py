"""The verdicts of `compare`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich.console import Console

from uniqbench.harness.formats.documents import ROLES, ComparedCase, Comparison
from uniqbench.validation.markdown import code

from .. import causes, terminal, units
from ..load.timings import THROTTLED, UNDER_FLOOR
from ..markdown import render
from ..table import Cell, Paragraph, Row, Table

_VERDICTS = ("failed", "slower", "faster", "no change", "too noisy", "skipped", "unfinished")
_KINDS = {"failed": "bad", "slower": "bad", "faster": "best", "too noisy": "known"}


def show(document: Comparison, console: Console) -> None:
    terminal.show(
        [*_blocks(document), *_explanations(document, str), Paragraph(_summary(document), "title")], console
    )


def markdown(document: Comparison) -> str:
    return render(
        [Paragraph(_summary(document), "title"), *_blocks(document), *_explanations(document, code)], document
    )


def _blocks(document: Comparison) -> Iterator[Table | Paragraph]:
    yield Paragraph(f"base: {_side(document['base'])}")
    yield Paragraph(f"new: {_side(document['new'])}")
    yield _table(document)
    yield from map(Paragraph, _problems(document))
    yield Paragraph(_legend(document), "plain")


def _explanations(document: Comparison, quote: Callable[[str], str]) -> Iterator[Table | Paragraph]:
    for cell in document["cells"]:
        if sentence := causes.sentence(cell, quote):
            name = f"{_name(cell)}, {cell['device']}, {cell['outputs']}, {cell['caches']}"
            yield Paragraph(f"{quote(name)}: {sentence}", "plain")
        if causes.shown(cell):
            yield causes.table(cell, "part of a call")


def _side(side: Mapping[str, Any]) -> str:
    text = str(side["spec"])
    if side["commit"]:
        text += f' at {side["commit"][:8]} "{side["subject"]}"'
        if side["dirty"]:
            text += " with uncommitted edits"
    versions = ", ".join(f"{name} {version}" for name, version in side.get("versions", {}).items())
    return f"{text} ({versions})" if versions else text


def _name(cell: ComparedCase) -> str:
    return cell["workload"] + (f" n={units.count(cell['size'])}" if cell["size"] else "")


def _ratio(value: float) -> str:
    return f"{value:.3f}" if 0.1 <= value < 10 else f"{value:.3g}"


def _figures(figures: Mapping[str, Any] | None) -> list[str]:
    if figures is None:
        return [""] * 3
    return [
        units.seconds(figures["base"]),
        units.seconds(figures["new"]),
        _ratio(figures["new"] / figures["base"]),
    ]


def _table(document: Comparison) -> Table:
    on_gpu = any("device_time" in cell for cell in document["cells"])
    header = ["workload", "device", "outputs", "caches", *ROLES, "new/base", "interval"]
    if on_gpu:
        header += ["device base", "device new", "device new/base"]
    rows = []
    for cell in document["cells"]:
        if "wall" in cell:
            figures = [*_figures(cell["wall"]), " to ".join(map(_ratio, cell["wall"]["interval"]))]
        else:
            figures = [*(cell.get("problems", {}).get(role, {}).get("status", "") for role in ROLES), "", ""]
        if on_gpu:
            figures += _figures(cell.get("device_time"))
        verdict = Cell(cell["verdict"], kind=_KINDS.get(cell["verdict"], ""))
        rows.append(Row.of(_name(cell), cell["device"], cell["outputs"], cell["caches"], *figures, verdict))
    return Table("comparison", [*header, "verdict"], rows, text_columns=4)


def _problems(document: Comparison) -> Iterator[str]:
    """Each reason once, with the first cell that it applies to."""
    cells: dict[tuple[str, str, str], list[ComparedCase]] = {}
    for cell in document["cells"]:
        for role, problem in sorted(cell.get("problems", {}).items()):
            cells.setdefault((role, problem["status"], problem["reason"]), []).append(cell)
        for role in cell.get("under_floor", ()):
            cells.setdefault((role, "under the floor", UNDER_FLOOR), []).append(cell)
        for role, samples in cell.get("throttled", {}).items():
            if samples:
                cells.setdefault((role, "doubtful", THROTTLED), []).append(cell)
        if "not_profiled" in cell and "causes" not in cell:
            cells.setdefault(("both", "no device time", cell["not_profiled"]), []).append(cell)
    for (role, status, reason), (first, *rest) in cells.items():
        more = f" and {len(rest)} more" if rest else ""
        yield f"{role}: {status} on {_name(first)} ({first['device']}){more}: {reason}"


def _legend(document: Comparison) -> str:
    settings = document["settings"]
    text = (
        f"Wall times; the intervals hold together with {100 * settings['confidence']:g}% confidence. "
        f"A change within the threshold of {100 * settings['threshold']:g}% counts as none."
    )
    if any("device_time" in cell for cell in document["cells"]):
        text += " Device time is how long the GPU ran kernels and copies, in separate calls."
    if any(cell["verdict"] == "too noisy" for cell in document["cells"]):
        text += (
            " Too noisy means that a larger change is not ruled out: raise --budget or quieten the machine."
        )
    return text


def _summary(document: Comparison) -> str:
    counts = Counter(cell["verdict"] for cell in document["cells"])
    text = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS if counts[verdict])
    cut = "" if document["complete"] else " The run was cut short."
    return f"{units.plural(counts.total(), 'cell')}: {text}.{cut}"
