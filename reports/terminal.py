"""Renders tables and paragraphs in a terminal. No text is read as markup or as an escape sequence."""

from __future__ import annotations

from collections.abc import Iterable

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from uniqbench.validation.text import printable

from .table import Paragraph, Table

_STYLES = {
    "title": "bold",
    "best": "bold green",
    "pass": "green",
    "bad": "bold red",
    "known": "yellow",
    "skip": "dim",
}


def show(blocks: Iterable[Table | Paragraph], console: Console) -> None:
    for block in blocks:
        if isinstance(block, Table):
            _show_table(block, console)
        else:
            indent = "    " if block.kind == "code" else ""
            console.print(line(indent + block.text, block.kind), soft_wrap=True)


def line(text: str, kind: str = "") -> Text:
    return Text(printable(" ".join(text.splitlines())), _STYLES.get(kind, ""))


def _show_table(table: Table, console: Console) -> None:
    grid = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    columns = []
    for position, name in enumerate(table.header):
        cells = [row.cells[position] for row in table.rows]
        grid.add_column(line(name), justify="left" if position < table.text_columns else "right")
        columns.append([line(cell.text, cell.kind) for cell in cells])
        if any(cell.note for cell in cells):  # notes get their own column, so that figures stay aligned
            grid.add_column()
            columns.append([line(f"({cell.note})" if cell.note else "") for cell in cells])
    for row in zip(*columns, strict=True):
        grid.add_row(*row)
    # At full width, since a table squeezed into the window loses digits.
    grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    Console(file=console.file, width=grid.width).print(grid, "")
