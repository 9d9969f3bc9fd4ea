"""The report's correctness matrix, and the findings that its cells open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from .. import units
from ..load import verdicts
from ..load.machines import Setup
from ..table import Cell, Row, Table
from .blocks import Block, Listing, Panel, Section, commits_of
from .plots import Looks


def section(tables: Mapping[Setup, pd.DataFrame], looks: Looks, about: Mapping[str, str]) -> Section:
    panels = [
        Panel(setup, list(_blocks(rows, looks, about)), device, _note(rows))
        for setup, table in tables.items()
        for device, rows in table.groupby("device")
    ]
    intro = (
        "Every answer is checked against an independent oracle and the operator's laws: exactly, or within a "
        "derived bound for a sum of floats. “Along a dim” compares whole slices, such as rows. A failing "
        "cell opens to a minimal input and a script that reproduces it. Validation has inputs of its own, "
        "so the Workload filter does not apply here."
    )
    return Section("correctness", "Correctness", intro, panels)


def _note(rows: pd.DataFrame) -> str:
    return units.phrases(f"profile: {' and '.join(rows.profile.unique())}", commits_of(rows), gap="; ")


def _blocks(rows: pd.DataFrame, looks: Looks, about: Mapping[str, str]) -> Iterator[Block]:
    findings = {item.id: item for found in rows.findings for item in found}
    columns = list(dict.fromkeys(zip(rows.op, rows["mode"], strict=True)))
    body = []
    for impl in looks:
        own = {(row.op, row.mode): row for row in rows[rows.impl == impl].itertuples()}
        if any(row.outcome != "unsupported" for row in own.values()):
            cells = (_cell(own[column]) if column in own else Cell("") for column in columns)
            ops = {"op": ["", *(op for op, _ in own)]}
            body.append(Row([Cell(impl, about.get(impl, "")), *cells], ops))
    header = ["implementation", *(f"{op} along a dim" if mode == "dim" else op for op, mode in columns)]
    if body:
        yield Table(
            "correctness",
            header,
            body,
            rows.drop(columns=["findings", "light"]),
            ops=["", *(op for op, _ in columns)],
        )
    if failures := [finding for finding in findings.values() if finding.kind == "bad"]:
        yield Listing(failures)
    if others := [finding for finding in findings.values() if finding.kind != "bad"]:
        yield Listing(others, "Known defects, warnings and excused failures")


def _cell(row: Any) -> Cell:
    if row.reason:
        return Cell("–" if row.outcome == "unsupported" else row.outcome, kind="skip", hint=row.reason)
    if row.outcome == verdicts.PASS:
        cases = units.plural(row.cases, "case")
        return Cell("light pass", cases, "light") if row.light else Cell(row.outcome, cases, "pass")
    kind = "bad" if row.outcome in verdicts.FAILURES else "known"
    link = row.findings[0].id if row.findings else ""
    return Cell(row.outcome, f"{row.failed or row.cases:,} of {row.judged:,}", kind, link=link)
