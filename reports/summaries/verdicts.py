"""The verdicts of `validate`. Its bug report in Markdown is written by `validation.markdown`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from operator import itemgetter

from rich.console import Console
from rich.text import Text

from uniqbench.harness.formats.documents import VerdictRow, Verdicts
from uniqbench.validation import text
from uniqbench.validation.cases.model import MODES

from .. import labels, terminal
from ..table import Cell, Paragraph, Row, Table

_KINDS = {"pass": "pass", "known_defect": "known", "warning": "known", "excused": "known"}
_MAX_REPRODUCERS = 8


def show(document: Verdicts, console: Console) -> None:
    """The findings, then the matrix, the notes and the verdict."""
    failing = text.failing(document)
    for position, finding in enumerate(failing):
        console.print(terminal.line(text.headline(finding), "bad"), soft_wrap=True)
        console.print(Text(text.details(finding, position < _MAX_REPRODUCERS) + "\n"), soft_wrap=True)
    if len(failing) > _MAX_REPRODUCERS:
        console.print(Text("--json has the other reproducers.\n"))
    terminal.show(_blocks(document), console)


def _blocks(document: Verdicts) -> Iterator[Table | Paragraph]:
    names = labels.shorten(row["implementation"] for row in document["matrix"])
    body = []
    for (impl, device, op), rows in itertools.groupby(
        document["matrix"], itemgetter("implementation", "device", "op")
    ):
        by_mode = {row["mode"]: _cell(row) for row in rows}
        body.append(Row.of(names[impl], device, op, *(by_mode.get(mode, "") for mode in MODES)))
    header = ["implementation", "device", "operator", *MODES]
    yield Table("verdicts", header, body, text_columns=len(header))
    yield from labels.legend(names)
    for finding in document["findings"]:
        if finding["outcome"] == "warning" and finding not in text.failing(document):
            yield Paragraph(f"{text.headline(finding)} {finding['when']}: {finding['detail']}")
    yield from map(Paragraph, text.notes(document))
    yield Paragraph(text.summary(document), "title")


def _cell(row: VerdictRow) -> Cell:
    kind = "skip" if row["reason"] else _KINDS.get(row["outcome"], "bad")
    return Cell(text.label(row["outcome"]), kind=kind)
