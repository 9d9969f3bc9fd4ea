"""The report: one HTML file that needs no network and no server."""

from __future__ import annotations

import base64
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from uniqbench.harness.formats import store
from uniqbench.impls import registry

from .. import conclusions, labels
from ..load.asv import Timeline
from ..load.collection import Collection
from ..load.timings import is_stock
from ..table import Table, Tags
from . import comparisons, correctness, history, palette, sources, speed
from .blocks import FILTERS, Panel, Section, marks_in, to_csv
from .plots import Looks

_ORIGINS = {"ours": "from uniqbench", "library": "a library", "user": "yours"}
_BREAKS = re.compile(r"(?<=[/:,])(?=\w)")  # where a long SPEC or workload may wrap
_MARKER = '<meta name="generator" content="uniqbench">'


def target(folder: Path) -> Path:
    """Where the report goes. Raises FileExistsError rather than replace a page that is not a report."""
    path = folder / "index.html"
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, not a folder")
    if path.exists():
        with path.open("rb") as file:
            if _MARKER.encode() not in file.read(1000):
                raise FileExistsError(
                    f"{path} is not a uniqbench report, so it is left alone; choose another --out"
                )
    return path


def write(own: Collection, folder: Path, reference: Collection | None = None) -> Path:
    path = target(folder)
    store.write_text(path, render(own, reference))
    return path


@dataclass(frozen=True)
class _Part:
    """The user's results, or the reference results. Nothing in one is drawn from the other."""

    source: str
    prefix: str
    """Starts each of its ids and file names."""
    machines: list[str]
    conclusions: dict[str, list[conclusions.Conclusion]]
    sections: list[Section]


def render(own: Collection, reference: Collection | None = None) -> str:
    both = own, Collection() if reference is None else reference
    timelines = [found.timelines() for found in both]
    names = {name for found in both for run in found.runs() for name in run.table.get("impl", ()) if name}
    names |= {key.impl for found in timelines for timeline in found for key in timeline.series}
    looks = palette.assign(names)
    short_names = labels.shorten(names)
    about = _descriptions(both, short_names)
    files = Counter[str]()

    def file_name(part: _Part, panel: Panel, table: Table) -> str:
        stem = re.sub(
            r"[^a-z0-9]+", "-", f"{part.prefix}{table.name} {panel.device} {panel.setup.machine}".lower()
        )
        files[stem] += 1
        return f"{stem}.csv" if files[stem] == 1 else f"{stem}-{files[stem]}.csv"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"csv_url": _csv_url, "tags_json": _tags_json, "pieces": _BREAKS.split}
    page = templates.get_template("page.html").render(
        marker=_MARKER,
        own=_part("yours", "", both[0], timelines[0], looks, about),
        reference=_part("reference", "reference-", both[1], timelines[1], looks, about),
        warnings=[
            f"Skipped {p.parent.name}/{p.name}: {why}" for found in both for p, why in found.skipped.items()
        ],
        filters=FILTERS,
        devices={"cpu": "CPU", "cuda": "GPU"},
        looks=looks,
        labels=short_names,
        about=about,
        marks_in=marks_in,
        to_csv=to_csv,
        file_name=file_name,
    )
    return page.lstrip()


def _part(
    source: str,
    prefix: str,
    found: Collection,
    timelines: Sequence[Timeline],
    looks: Looks,
    about: dict[str, str],
) -> _Part | None:
    if not found:
        return None
    timed = speed.sections(found.timings(), looks)
    sections = [
        history.section(found.newest_histories(), looks),
        *timed[: speed.LEADING_SECTIONS],
        comparisons.section(found.changes()),
        correctness.section(found.verdicts(), looks, about),
        *timed[speed.LEADING_SECTIONS :],
        history.asv_section(timelines, looks),
        sources.section(found.runs(), timelines),
    ]
    machines = list(dict.fromkeys(panel.setup.machine for panel in sections[-1].panels))
    return _Part(source, prefix, machines, conclusions.draw(found), [s for s in sections if s.panels])


def _descriptions(collections: Sequence[Collection], short_names: Mapping[str, str]) -> dict[str, str]:
    """What each implementation is: as the newest run stored it, or else as the registry has it."""
    stored: dict[str, tuple[str, str]] = {}
    for run in reversed([run for found in collections for run in found.runs()]):
        entries = run.document.get("implementations", {})
        entries = entries if isinstance(entries, dict) else {entry["name"]: entry for entry in entries}
        stored |= {name: (entry["origin"], entry.get("summary", "")) for name, entry in entries.items()}
        if run.kind == "history" and not registry.is_built_in(run.document["spec"]):
            stored.setdefault(run.document["spec"], ("user", "the one that was tracked"))
    for name in filter(registry.is_built_in, short_names.keys() - stored.keys()):
        stored[name] = registry.get(name).origin, registry.get(name).summary
    about = {}
    for name in short_names.keys() & stored.keys():
        origin, summary = stored[name]
        source = "a stock library" if is_stock(name, origin) else _ORIGINS.get(origin, origin)
        if short_names[name] != name:
            source += f" ({name})"
        about[name] = f"{source}: {summary.removeprefix('ours: ')}"
    return about


def _tags_json(tags: Tags, machine: str, device: str) -> str:
    given = {"machine": machine, "device": device, **tags}
    return json.dumps({name: ["", v] if isinstance(v, str) else list(v) for name, v in given.items() if v})


def _csv_url(text: str) -> str:
    return "data:text/csv;charset=utf-8;base64," + base64.b64encode(text.encode(errors="replace")).decode()
