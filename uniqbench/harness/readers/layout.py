"""Finds the table in the first lines of a text file: its separator, header, row labels and first row."""

from __future__ import annotations

import csv
import re
from collections import Counter
from typing import NamedTuple

from .cells import INTEGER, NUMBER, could_be_data
from .options import ReadOptions, Unreadable

SPACES = " "
_ONE_COLUMN = "\x1f"  # a separator that never occurs


class TextRow(NamedTuple):
    line: int
    cells: list[str]


class TextLayout(NamedTuple):
    separator: str
    width: int
    titles: list[int]  # line numbers
    header: TextRow | None  # has an empty name for each column of row labels
    rows: list[TextRow]  # the first rows of data


def find(lines: dict[int, str], options: ReadOptions) -> TextLayout:
    """`lines` maps line numbers to text, without comments and empty rows."""
    separator = options.separator or _find_separator(lines, options.decimal)
    rows = split(lines, separator)
    widths = Counter(len(row.cells) for row in rows if any(map(NUMBER.fullmatch, row.cells)))
    width = max(widths, key=widths.__getitem__, default=0)
    start = _find_first_row(rows if width else [], width)
    table = TextLayout(separator, width, [row.line for row in rows[:start]], None, rows[start:])
    if options.header is False:
        return table
    above = rows[start - 1] if start else None
    if (separator, width, options.row_labels) == (",", 2, 0) and _may_be_decimal_commas(table.rows, above):
        if not (options.decimal or options.header):
            raise Unreadable(
                f"ambiguous: line {rows[start].line} may be one number or two; pass --decimal , for one, "
                "--decimal . for two, or --row-labels 1 for an index and a value"
            )
    elif above and (header := _text_header(above, table, lines, options)):
        return table._replace(titles=table.titles[:-1], header=header)
    if not (options.header or _numbers_are_names(table)):
        return table
    line, names = table.rows[0]
    if len(table.rows) == 1:
        raise Unreadable("has a header and no rows")
    return table._replace(header=TextRow(line, [""] * (width - len(names)) + names), rows=table.rows[1:])


def split(lines: dict[int, str], separator: str) -> list[TextRow]:
    """Uses the csv module, since pyarrow cannot read rows whose widths vary."""
    texts = (" ".join(line.split()) if separator == SPACES else line for line in lines.values())
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    line_numbers, rows = list(lines), []
    while (position := reader.line_num) < len(lines):
        rows.append(TextRow(line_numbers[position], [cell.strip() for cell in next(reader)]))
    return rows


def _find_separator(lines: dict[int, str], decimal: str | None) -> str:
    """The separator that gives the most rows with a number, and then the most rows of numbers only."""
    starts = {number: line[:500] for number, line in lines.items()}

    def score(separator: str) -> tuple[int, int]:
        rows = [row.cells for row in split(starts, separator)]
        if separator in (",", _ONE_COLUMN):  # here 1 234 is two values, and not a number with thousands
            rows = [[cell.replace(" ", ":") for cell in cells] for cells in rows]
        else:
            rows = [cells for cells in rows if len(cells) > 1]
        is_number = [[bool(NUMBER.fullmatch(cell)) for cell in cells if cell] for cells in rows]
        return sum(map(any, is_number)), sum(all(row) for row in is_number if row)

    # The first of equal scores wins. With decimal commas, a line such as 1,5 is one value.
    last = (_ONE_COLUMN, SPACES, ",") if decimal == "," else (",", SPACES)
    return max(("\t", ";", "|", *last), key=score)


def _find_first_row(rows: list[TextRow], width: int) -> int:
    """Where the data starts. A line that may be a damaged row counts as data, so that it is refused."""
    header_line = -1
    for position, (line, cells) in enumerate(rows):
        is_data = [could_be_data(cell) for cell in cells if cell]
        fits = len(is_data) <= width <= len(cells)
        # A line such as Year,2024 is a title if it is followed by a header.
        before_numbers = any(map(NUMBER.fullmatch, rows[min(position + 1, len(rows) - 1)].cells))
        if all(is_data) or (fits and any(is_data) and (is_data[0] or before_numbers)):
            return position
        # Text right under a header is a damaged row, unless that header may be a title of several words.
        under_title = " " in "".join(rows[position - 1].cells) and not re.fullmatch(r"\S*\d\S*", cells[-1])
        if line == header_line + 1 and not under_title:
            return position
        header_line = line if fits and not any(is_data) and (len(is_data) > 1 or cells[-1]) else -1
    raise Unreadable("holds no table of numbers; if its separator is unusual, such as ::, pass --separator")


def _text_header(
    above: TextRow, table: TextLayout, lines: dict[int, str], options: ReadOptions
) -> TextRow | None:
    """The line above the data with a name for each column, or None if it is a title."""
    line, names = above
    named = _filled_width(names)
    used = min(table.width, max(_filled_width(row.cells) for row in table.rows))
    if used <= named <= table.width or (1 < named <= table.width == used <= len(names)):
        return TextRow(line, (names + [""] * table.width)[: table.width])
    first = table.rows[0]
    if named > used or len(names) >= table.width or line + 1 < first.line or not first.cells[0]:
        return None
    # The line is too short for the table: a title, or a header with no name for the row labels.
    labels = [row.cells[0] for row in table.rows]
    distinct = len(set(labels)) == len(labels) and not _has_fractions(labels)
    written_by_r = (
        (is_counting(labels, start=1) and (table.separator, table.width) != (",", 2))
        or re.fullmatch(r'".*[^"]', lines[first.line].strip())  # only the label is quoted
        or (table.separator == "\t" and named > 1)
        or not any(map(NUMBER.fullmatch, labels))
    )
    missing = used - named
    if missing == options.row_labels or (missing == 1 and distinct and written_by_r):
        return TextRow(line, ([""] * missing + names + [""] * table.width)[: table.width])
    like_names = lines[line].startswith(" ") if table.separator == SPACES else named > 1
    if like_names or (missing == 1 and distinct):
        raise Unreadable(
            f"ambiguous: line {line} has names for {named} of {used} columns; pass --row-labels {missing} "
            f"if it is a header and each row starts with an index, or --skip-rows {line} if it is a title"
        )
    return None


def _numbers_are_names(table: TextLayout) -> bool:
    """Whether the first row of numbers is a header as pandas writes it."""
    (line, first), below = table.rows[0], table.rows[1:]
    levels = next((i for i, cell in enumerate(first) if cell), 0)
    if not levels:
        cells = [cell for row in below for cell in row.cells]
        floats = table.separator != SPACES and not any(map(INTEGER.fullmatch, cells))
        return floats and is_counting(first) and any(re.search(r"\.(0|\d{7,})$", cell) for cell in cells)
    labels = [row.cells[0] for row in below]
    default_names, fractions = is_counting(first[levels:]), _has_fractions(labels)
    if not any(labels) or (fractions and not default_names):
        return False
    if not fractions and (default_names or is_counting(labels) or not any(map(could_be_data, labels))):
        return True
    raise Unreadable(
        f"ambiguous: line {line} starts with an empty cell; pass --header if it is a header "
        "and the first column is an index, or --no-header if that cell is a missing value"
    )


def _may_be_decimal_commas(rows: list[TextRow], above: TextRow | None) -> bool:
    """Whether all rows look like 1,5, and either a single name is right above them or one is like 1,05."""
    text = "".join(f"\n{','.join(row.cells)}" for row in rows if len(row.cells) == 2)
    if not re.fullmatch(r"(\n-?\d+,\d+)+", text) or (above and len(above.cells) > 1):
        return False
    under_one_name = above is not None and above.line + 1 == rows[0].line
    return under_one_name or bool(re.search(r",0\d", text) and not re.search(r"\n0\d", text))


def is_counting(cells: list[str], start: int = 0) -> bool:
    return cells == [str(start + n) for n in range(len(cells))]


def _filled_width(cells: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


def _has_fractions(cells: list[str]) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d*(e[-+]?\d+)?", cell, re.IGNORECASE) for cell in cells)
