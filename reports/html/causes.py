"""The picture of why a case changed in speed: each cause's time before and after."""

from __future__ import annotations

from collections.abc import Iterator

from uniqbench.harness.formats.documents import ComparedCase, History

from .. import blame, causes, units
from ..table import Cell, Tags
from .blocks import Bar, BarChart, BarGroup

_MAX_FILES = 12


def chart(cell: ComparedCase, title: str, tags: Tags, footnote: str = "") -> BarChart:
    found = causes.shown(cell)
    longest = max((max(cause["base"], cause["new"]) for cause in found), default=0.0) or 1.0
    groups = [
        BarGroup(
            cause["name"],
            Bar(cause["base"] / longest, causes.amount(cause, "base")),
            Bar(cause["new"] / longest, causes.amount(cause, "new")),
            Cell(causes.difference(cause), kind="slower" if cause["new"] > cause["base"] else "faster"),
        )
        for cause in found
    ]
    return BarChart(Cell(title, causes.sentence(cell)), groups, tags, footnote)


def of_history(document: History) -> Iterator[BarChart]:
    """One for each confirmed change that was profiled."""
    commits = {commit["commit"]: commit for commit in document["commits"]}
    for change in blame.confirmed(document):
        if "causes" in change:
            workload, size = change["workload"], blame.size_and_interval(change)[0]
            title = f"Why {workload} became {size} at {commits[change['commit']]['label']}"
            yield chart(
                change["evidence"], title, {"workload": workload}, _files(change.get("changed_files", []))
            )


def _files(names: list[str]) -> str:
    more = f" and {units.plural(len(names) - _MAX_FILES, 'other')}" if len(names) > _MAX_FILES else ""
    return f"Changed files: {', '.join(names[:_MAX_FILES])}{more}" if names else ""
