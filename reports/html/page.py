"""The report: one HTML file that needs no network and no server."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from uniqbench.harness.formats import store
from uniqbench.harness.machine import model_name
from uniqbench.impls import registry

from .. import conclusions, labels, units
from ..load.asv import Timeline
from ..load.collection import Collection
from ..load.timings import is_stock
from ..table import Table, Tags
from . import comparisons, correctness, history, palette, sources, speed
from .blocks import FILTERS, Panel, Section, csv_url, marks_in
from .plots import Looks

_ORIGINS = {"ours": "from uniqbench", "library": "a library", "user": "yours"}
_BREAKS = re.compile(r"(?<=/)(?=\w)|(?<=[:,])(?=[^\W\d])")  # where a long SPEC or workload may wrap
_HOW_TO_MEASURE = {
    "wrong": (
        "No validation was run here, beyond a check of each answer that was timed. To validate a kernel:",
        "uniqbench validate kernel.py:unique",
    ),
    "fastest": ("No implementations were ranked here. To rank a kernel:", "uniqbench run kernel.py:unique"),
    "changed": (
        "Regressions were not measured here. To find the commit that made a kernel slower, "
        "or to check an edit against the last commit:",
        "uniqbench track kernel.py:unique HEAD~20..HEAD\n"
        "uniqbench compare kernel.py:unique@HEAD kernel.py:unique",
    ),
}
"""What a card says, and the commands that it gives, if no result bears on its topic."""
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
    brief = bool(own)  # beside the user's results, the reference results keep to their main sections
    timelines = [own.timelines(), [] if brief else both[1].timelines()]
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
    templates.filters |= {"tags_attribute": _tags_attribute, "pieces": _BREAKS.split}
    page = templates.get_template("page.html").render(
        marker=_MARKER,
        own=_part("yours", "", both[0], timelines[0], looks, about),
        reference=_part("reference", "reference-", both[1], timelines[1], looks, about, brief),
        brief=brief,
        note=own.benches[0].document.get("note", "") if own.benches else "",
        reference_links=_reference_links(both[1]),
        titles=conclusions.TITLES,
        how_to_measure=_HOW_TO_MEASURE,
        warnings=[
            f"Skipped {p.parent.name}/{p.name}: {why}" for found in both for p, why in found.skipped.items()
        ],
        filters=FILTERS,
        looks=looks,
        labels=short_names,
        about=about,
        marks_in=marks_in,
        csv_url=csv_url,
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
    brief: bool = False,
) -> _Part | None:
    if not found:
        return None
    timed = speed.sections(found.timings(), looks, brief)
    sections = [
        history.section(found.newest_histories(), looks, ours=source == "reference"),
        *timed[: speed.LEADING_SECTIONS],
        comparisons.section(found.changes()),
        correctness.section(found.verdicts(), looks, about),
        *timed[speed.LEADING_SECTIONS :],
        history.asv_section(timelines, looks),
        sources.section(found.runs(), timelines),
    ]
    machines = list(dict.fromkeys(panel.setup.machine for panel in sections[-1].panels))
    return _Part(source, prefix, machines, conclusions.draw(found), [s for s in sections if s.panels])


def _reference_links(reference: Collection) -> dict[str, str]:
    """For the first screen: each link's text and target. Of several results that fit, it has the newest."""
    links: dict[str, str] = {}
    for run in sorted(reference.newest_histories(), key=lambda run: run.history.get("device", "")):
        on_seed = any(name.startswith("seed_") for name in run.history["workloads"])
        subject = "15320×2" if on_seed else run.history["spec"]
        device = units.device(run.history.get("device", "cpu"))
        links.setdefault(f"the history of {subject} across its commits, on {device}", run.anchor())
    for run in reference.benches:
        on_gpu = run.table[run.table.device == "cuda"]
        if on_gpu.valid_time.notna().any():
            gpu = model_name(run.setup.hardware.get("gpu") or "")
            links.setdefault(f"its speed on a GPU ({gpu})", run.setup.anchor("overview", "cuda"))
    return links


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


def _tags_attribute(tags: Tags, machine: str, device: str) -> str:
    """JSON for an attribute in single quotes, where the double ones need no escape."""
    given = {"machine": machine, "device": device, **tags}
    choices = {name: ["", v] if isinstance(v, str) else list(v) for name, v in given.items() if v}
    return htmlsafe_json_dumps(choices, separators=(",", ":"))
