"""The table model. `terminal.py`, `markdown.py` and `html/templates/blocks.html` render it.

Every string in a table is plain text, which each renderer escapes for its own medium.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd

Tags = Mapping[str, str | Sequence[str]]
"""For some of the page's filters, the choices under which an element shows; "" is the choice "all".

A single value stands for itself and "". A filter never hides an element that does not name it.
"""


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    """Secondary text: a second line in HTML, and in parentheses elsewhere."""
    kind: str = ""
    """A class of the page's style sheet. The other renderers know some, such as "best" and "bad"."""
    hint: str = ""
    """HTML only: a tooltip."""
    link: str = ""
    """HTML only: the id of the element that a click opens."""


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    tags: Tags = field(default_factory=dict)
    id: str = ""

    @classmethod
    def of(cls, *cells: str | Cell) -> Row:
        return cls([Cell(cell) if isinstance(cell, str) else cell for cell in cells])


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its CSV file."""
    header: Sequence[str]
    rows: Sequence[Row]
    data: pd.DataFrame | None = None
    """HTML only: the unrounded figures, for the CSV file."""
    folded: str = ""
    """HTML only: if set, the table starts closed under this line."""
    title: Cell | None = None
    """HTML only: a heading over the table."""
    ops: Sequence[str] = ()
    """HTML only: for each column, the operator that the filter knows it by, if any."""
    text_columns: int = 1
    """How many leading columns are aligned left in a terminal and in Markdown. The rest are aligned right."""


@dataclass(frozen=True)
class Paragraph:
    """Text between tables. Markdown escapes a "note" and "code", but takes the other kinds as they are."""

    text: str
    kind: Literal["title", "plain", "note", "code"] = "note"
