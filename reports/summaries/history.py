"""What `track` found."""

from __future__ import annotations

from rich.console import Console

from uniqbench.harness.formats.documents import Commit, History
from uniqbench.validation.markdown import code

from .. import blame, causes, terminal, units
from ..markdown import render
from ..table import Cell, Paragraph, Row, Table

_MAX_COMMITS = 100  # GitHub refuses a comment of over 65,536 characters


def show(document: History) -> None:
    console = Console()
    console.print(terminal.line(f"{blame.title(document)}:", "title"), soft_wrap=True)
    for item in blame.statements(document):
        console.print(terminal.line(f"  {item.text}", "bad" if item.alarm else ""), soft_wrap=True)


def markdown(document: History) -> str:
    blocks: list[Table | Paragraph] = [Paragraph(f"### {blame.title(document, code)}", "plain")]
    for item in blame.statements(document, code):
        label = f"**{item.label}:** " if item.alarm else ""
        blocks.append(Paragraph(f"- {label}{item.text}", "plain"))
    for change in blame.confirmed(document):
        if causes.shown(change["evidence"]):
            blocks.append(causes.table(change["evidence"], f"{change['workload']} at {change['commit'][:8]}"))
    tried = [commit for commit in document["commits"] if commit["status"] != blame.NOT_MEASURED]
    if tried:
        header = [document["axis"], "subject", "status", *document["workloads"]]
        rows = [_row(document, commit) for commit in tried[-_MAX_COMMITS:]]
        blocks.append(Table("history", header, rows, text_columns=3))
    legend = (
        "Lower quartiles of the times. Bold marks a change that a paired comparison confirmed; other "
        "differences may be noise."
    )
    if len(tried) > _MAX_COMMITS:
        legend = f"The last {_MAX_COMMITS} of {len(tried):,} are listed. {legend}"
    return render([*blocks, Paragraph(legend, "plain")], document)


def _row(document: History, commit: Commit) -> Row:
    times = commit["times"]
    kinds = {
        change["workload"]: "bad" if change["ratio"] > 1 else "best"
        for change in blame.confirmed(document)
        if change["commit"] == commit["commit"]
    }
    cells = [
        Cell(units.seconds(times.get(workload, {}).get(document["spec"])), kind=kinds.get(workload, ""))
        for workload in document["workloads"]
    ]
    return Row.of(
        commit["label"], Cell((commit["subject"] or "")[:72], kind="prose"), commit["status"], *cells
    )
