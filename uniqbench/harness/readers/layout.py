"""Finds the table in the first lines of a text file: its separator, header, row labels and first row."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from .cells import MISSING, NUMBER
from .options import ReadOptions, Unreadable

SPACES, _NONE = " ", "\x1f"
_NUMBER_LIKE = re.compile(r"(?![^\W\d])\S*\d\S*|#\S+[!?]")  # such as <0.1, 3fa9 or a spreadsheet's #REF!


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    first: Row
    width: int
    titles: list[int]
    header: Row | None  # with an empty name for each column of row labels


def find(lines: dict[int, str], options: ReadOptions) -> Layout:
    """`lines` are by number, and hold no comments and no empty rows."""
    # Where commas are decimal marks, a line such as 1,5 is one value.
    separators = ("\t", ";", "|", *((_NONE, SPACES, ",") if options.decimal == "," else (",", SPACES)))
    starts = {number: line[:500] for number, line in lines.items()}
    separator = max(separators, key=lambda each: _score(split(starts, each), each))
    rows = split(lines, separator)
    if not (numbered := [cells for _, cells in rows if any(map(NUMBER.fullmatch, cells))]):
        raise Unreadable("holds no table of numbers")
    width = Counter(map(len, numbered)).most_common(1)[0][0]
    columns = list(zip(*(cells for cells in numbered if len(cells) == width), strict=True))
    counts = [sum(map(bool, map(NUMBER.fullmatch, column))) for column in columns]
    numeric = [i for i, count in enumerate(counts) if 2 * count >= min(len(columns[0]), max(counts) + 1)]
    start = _first_row(rows, width, numeric)
    quoted = re.fullmatch(r'".*[^"]', lines[rows[start].line].strip())  # its first cell, and not its last
    above = _header(rows[start - 1], rows[start:], width, separator, bool(quoted)) if start else None
    if not above and (options.header or _numbers_are_names(rows[start].cells, rows[start + 1 :], separator)):
        above, start = rows[start], start + 1
    if start == len(rows):
        raise Unreadable("has a header and no rows")
    if separator == "," and width == 2 and options.decimal is None and not above:
        _check_commas_separate(rows, start)
    return Layout(separator, rows[start], width, [row.line for row in rows[: start - bool(above)]], above)


def split(lines: dict[int, str], separator: str) -> list[Row]:
    """pyarrow reads the rows of data, but cannot read titles, whose widths vary."""
    texts = (" ".join(line.split()) if separator == SPACES else line for line in lines.values())
    reader, numbers, rows = csv.reader(texts, delimiter=separator, skipinitialspace=True), list(lines), []
    while (position := reader.line_num) < len(numbers):
        rows.append(Row(numbers[position], [cell.strip() for cell in next(reader)]))
    return rows


def _score(rows: Sequence[Row], separator: str) -> tuple[int, int]:
    """How many rows have a number in them, and how many have nothing else."""
    joins = separator in (",", _NONE)  # they may leave a line whole, but 1 234 is then two values
    filled = (filter(None, cells) for _, cells in rows if joins or len(cells) > 1)
    numbers = [[bool(NUMBER.fullmatch(c)) and not (joins and " " in c) for c in cells] for cells in filled]
    return sum(map(any, numbers)), sum(all(row) for row in numbers if row)


def _first_row(rows: Sequence[Row], width: int, numeric: list[int]) -> int:
    """Where the data starts. What could be a damaged row counts as data, to be refused with its line."""
    has_header = False
    for position, (line, cells) in enumerate(rows):
        own, filled = [cells[i] for i in numeric if i < len(cells)], [cell for cell in cells if cell]
        full = len(own) == len(numeric) and len(filled) <= width and any(own) and all(own[1:])
        if all(map(_could_be_data, filled)) or (full and _could_be_data(own[0] or own[-1])):
            return position
        # Of two rows of text, the first is a title only if it has spaces and the second is no code like b01c.
        after_title = " " in "".join(rows[position - 1].cells) and not re.fullmatch(r"\S*\d\S*", "".join(own))
        if has_header and rows[position - 1].line == line - 1 and not after_title:
            return position
        if full and any(map(_could_be_data, filter(None, own))):
            below = rows[position + 1].cells if position + 1 < len(rows) else []
            if any(map(NUMBER.fullmatch, below)) or not below:  # otherwise a title such as Year,2024
                return position
            full = False
        has_header = full
    raise Unreadable("holds no table of numbers")


def _could_be_data(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _NUMBER_LIKE.fullmatch(cell)) or cell.lower() in MISSING


def _header(above: Row, rows: Sequence[Row], width: int, separator: str, quoted: bool) -> Row | None:
    """`above` with a name for each column, unless it is a title."""
    line, names = above
    named, used = _filled(names), min(width, max(_filled(row.cells) for row in rows))
    if named <= width and (named >= used or (named > 1 and len(names) >= width == used)):
        return Row(line, (names + [""] * width)[:width])
    if named != used - 1 or len(names) >= width or line + 1 < rows[0].line:
        return None
    # R leaves out the name of its row labels. They are 1, 2, ... unless the rows were named or filtered.
    labels = [row.cells[0] for row in rows]
    counted = is_counting(["0", *labels]) and (separator, width) != (",", 2)
    likely = quoted or (separator == "\t" and named > 1) or not any(map(NUMBER.fullmatch, labels))
    labelled = counted or (likely and _are_labels(rows, 1))
    return Row(line, ["", *names, *[""] * width][:width]) if labelled else None


def _filled(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _are_labels(rows: Sequence[Row], levels: int) -> bool:
    """Whether the first columns tell the rows apart, and hold no fractions."""
    labels = {tuple(row.cells[:levels]) for row in rows}
    return len(labels) == len(rows) and not any(re.fullmatch(r"(-?\d*\.\d*)?", c) for r in labels for c in r)


def _numbers_are_names(first: list[str], below: Sequence[Row], separator: str) -> bool:
    """Only on the signs that pandas wrote them: an index, or floats below that are spelt as Python does."""
    cells = [cell for row in below for cell in row.cells]
    whole = [cell.lstrip("-").isdecimal() for cell in cells]
    if levels := next((i for i, cell in enumerate(first) if cell), 0):
        counted = is_counting(first[levels:]) or is_counting([row.cells[0] for row in below])
        return bool(below) and _are_labels(below, levels) and (counted or not all(whole))
    floats = separator != SPACES and not any(whole)
    return floats and is_counting(first) and any(re.search(r"\.(0|\d{7,})$", cell) for cell in cells)


def is_counting(cells: list[str]) -> bool:
    """Whether they are 0, 1, ..., as pandas names columns."""
    return cells == [str(n) for n in range(len(cells))]


def _check_commas_separate(rows: Sequence[Row], start: int) -> None:
    """Rows such as 1,5 are pairs, unless a lone name above them or a cell such as 1,05 says otherwise."""
    texts = [",".join(cells) for _, cells in rows[start:] if len(cells) == 2]
    left, right = (any(re.search(zero, text) for text in texts) for zero in (r"^0\d", r",0\d"))
    one_name = start and len(rows[start - 1].cells) == 1 and rows[start - 1].line + 1 == rows[start].line
    if all(re.fullmatch(r"-?\d+,\d+", text) for text in texts) and (one_name or (right and not left)):
        raise Unreadable(
            f"ambiguous: line {rows[start].line} is {texts[0]!r}, which may be one number or two; "
            "pass --decimal , for one or --decimal . for two"
        )
