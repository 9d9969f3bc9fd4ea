"""Renders tables and paragraphs as Markdown. Any text that could be read as markup goes in a code span."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from uniqbench.harness.formats.documents import RunDocument
from uniqbench.validation.markdown import code

from .load import machines
from .table import Cell, Paragraph, Table

_INERT = re.compile(r"([A-Za-z0-9 µ×–−+~!%,/()]|[.](?=\d)|-(?=[a-z]))*")
"""Words and figures, in which GitHub finds no markup, mention or address."""


def render(blocks: Iterable[Table | Paragraph], run: RunDocument) -> str:
    """The blocks, then the machine that measured them."""
    texts = map(_block, blocks)
    parts = [
        ("\n" if is_list else "\n\n").join(group)
        for is_list, group in itertools.groupby(texts, lambda text: text.startswith("- "))
    ]
    machine = machines.title(run["provenance"]["hardware"])
    return "\n\n".join([*parts, f"Measured on {code(machine)}."]) + "\n"


def _block(block: Table | Paragraph) -> str:
    if isinstance(block, Table):
        return _table(block)
    if block.kind == "title":
        return f"**{block.text}**"
    return block.text if block.kind == "plain" else f"- {code(block.text)}"


def _table(table: Table) -> str:
    rule = ["---" if position < table.text_columns else "--:" for position in range(len(table.header))]
    lines = [list(map(_escaped, table.header)), rule]
    for row in table.rows:
        lines.append([_cell(cell, is_name=position == 0) for position, cell in enumerate(row.cells)])
    cells = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _cell(cell: Cell, is_name: bool) -> str:
    text = code(cell.text) if is_name or cell.kind == "prose" else _escaped(cell.text)
    if cell.note:
        text += f" ({_escaped(cell.note)})"
    return f"**{text}**" if text and cell.kind in ("best", "bad") else text


def _escaped(text: str) -> str:
    return text.replace("~", r"\~") if _INERT.fullmatch(text) else code(text)
