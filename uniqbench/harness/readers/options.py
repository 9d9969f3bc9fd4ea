"""The options, result and errors that all readers share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..machine import free_memory

_COPIES = 4  # the array, an implementation's copy of it, the outputs and working memory
_NAMES_SHOWN = 8


class Unreadable(Exception):
    """Why a file cannot be used, without the file's name."""


class LoadedArray(NamedTuple):
    array: Any
    note: str = ""  # what the file holds that the array does not, in one line


@dataclass(frozen=True)
class ReadOptions:
    """Which part of a file to read, and how. Each field is named after its command-line option."""

    key: str | None = None
    columns: tuple[str, ...] = ()
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip_rows: int = 0
    row_labels: int = 0

    def pick_key(self, keys: Sequence[str]) -> str:
        if not keys:
            raise Unreadable("holds no array")
        if self.key is None and len(keys) > 1:
            raise Unreadable(f"holds {len(keys)} arrays; pick one with --key: {listed(keys)}")
        if self.key is not None and self.key not in keys:
            raise Unreadable(f"has no array {self.key!r}; it holds {listed(keys)}")
        return keys[0] if self.key is None else self.key

    def pick_columns(self, width: int, names: Sequence[str] = ()) -> list[int]:
        """The positions of the columns asked for. A name wins over a position."""
        positions = []
        for column in self.columns:
            if names.count(column) > 1:
                raise Unreadable(f"has several columns named {column!r}; give --column a position")
            if column in names:
                positions.append(names.index(column))
            elif column.isdecimal() and int(column) < width:
                positions.append(int(column))
            else:
                known = f": {listed(names)}" if names else ""
                raise Unreadable(f"has no column {column!r}; its columns are 0 to {width - 1}{known}")
        return positions


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + (", ..." if len(names) > _NAMES_SHOWN else "")


def check_fits(size: float) -> None:
    """Refuses data of `size` bytes that would leave no room to work on it."""
    if size * _COPIES > (free := free_memory()):
        raise Unreadable(
            f"too large: {size / 1e9:,.3g} GB of data needs about {_COPIES} times that in memory, "
            f"and {free / 1e9:,.3g} GB is free"
        )
