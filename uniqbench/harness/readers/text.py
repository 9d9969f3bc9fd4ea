"""Reads a table of numbers from CSV or other text, and says what it leaves out."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from uniqbench.impls.contract import Array

from . import layout
from .cells import INTEGER, NUMBER, BadCell, matches, to_numbers
from .layout import SPACES, TextLayout
from .options import LoadedArray, ReadOptions, Unreadable, check_fits

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**18
_BYTES_PER_CELL = 12  # a string's offset while it is read, then its number
_EMPTY = '^(""|[\\s,;|\ufeff\x1a])*$'
_COMMENT, _SPREADSHEET_ERROR = r"^\s*(#|%|//|sep=.$)", r"^\s*#(N/A|[A-Z/0]+[!?])"


def read(path: Path, options: ReadOptions) -> LoadedArray:
    check_fits(size := path.stat().st_size)
    lines = _read_lines(path, options.encoding)
    if options.separator and len(options.separator.encode()) > 1:  # the parsers split on one byte only
        lines = compute.replace_substring(lines, options.separator, "\t")
        options = replace(options, separator="\t")
    empty = matches(lines, _EMPTY)
    comments = matches(lines, _COMMENT) & ~matches(lines, _SPREADSHEET_ERROR)
    lines = compute.replace_substring_regex(lines, r'(\d)\s+#[^"]*$', r"\1")
    table = _find_layout(lines, empty | comments, options)
    if not NUMBER.match(table.rows[0].cells[0] or "0"):  # the first column is text, so #fff is a cell
        comments &= ~matches(lines, r"^\s*[#%]\w")
        table = _find_layout(lines, empty | comments, options)
    check_fits(2 * size + len(lines) * table.width * _BYTES_PER_CELL)

    start = table.rows[0].line - 1
    if table.width == 1:  # pandas writes a lone missing value as ""
        start = table.header.line if table.header else start
        empty[start:] &= ~matches(lines[start:], '^""$')
    line_numbers, *cells = _tokenise(lines[start:], (empty | comments)[start:], start + 1, table)
    names = table.header.cells if table.header else _commented_names(lines, table)
    used = [i for i in range(table.width) if (names and names[i]) or compute.max(cells[i]).as_py()]
    first_value = options.row_labels or next((i for i, name in enumerate(names) if name), 0)
    columns = options.pick_columns(table.width, names) or [i for i in used if i >= first_value]
    if not columns:
        raise Unreadable(f"has {table.width} columns, and --row-labels leaves none")
    try:
        chunks = [chunk for i in columns for chunk in cells[i].chunks]
        array = to_numbers(pa.chunked_array(chunks).combine_chunks(), options.decimal, table.separator)
    except BadCell as bad:
        position, problem = bad.args
        column, row = columns[position // len(line_numbers)], position % len(line_numbers)
        if len(columns) > 1 and "--" not in problem:
            problem += "; --column picks columns"
        if row == 0 and bad.args[1] == "is not a number":
            problem += f"; if this line is not data, pass {'' if names else '--header or '}--skip-rows"
        where = f"line {line_numbers[row]}, column {names[column] if names else column!r}"
        raise Unreadable(f"{where}: {cells[column][row].as_py()[:40]!r} {problem}") from None

    skipped = [
        _describe("title", table.titles),
        _describe("header", [table.header.line] if table.header else []),
        _describe("comments", np.flatnonzero(comments) + 1),
        _describe("empty rows", np.flatnonzero(empty) + 1),
        _describe("row labels", [i for i in used if i < first_value and not options.columns], "column"),
    ]
    notes = [f"skipped the {', '.join(filter(None, skipped))}"] if any(skipped) else []
    first_row = [cells[i][0].as_py() for i in columns]
    if not names and options.header is None and _may_be_names(first_row, array):
        notes.append(f"line {start + 1} is read as data: pass --header if it names the columns")
    if len(columns) > 1:
        array = array.reshape(len(columns), -1).T.copy()
    return LoadedArray(array, "; ".join(notes))


def _read_lines(path: Path, encoding: str | None) -> Any:
    try:
        if "\0" in (text := path.read_text(encoding or "utf-8").removeprefix("\ufeff")):
            raise UnicodeError("it holds NUL bytes")
    except UnicodeError as error:
        raise Unreadable(
            f"neither a supported binary format nor {encoding or 'UTF-8'} text ({error}); "
            "if it is text, pass --encoding, such as cp1252 or utf-16"
        ) from None
    return compute.split_pattern(pa.scalar(text.rstrip("\n"), pa.large_string()), "\n").values


def _find_layout(lines: Any, ignored: Any, options: ReadOptions) -> TextLayout:
    kept = options.skip_rows + np.flatnonzero(~ignored[options.skip_rows :])[:_SAMPLE_LINES]
    sample = lines.take(kept)
    count = max(10, np.searchsorted(np.cumsum(compute.binary_length(sample)), _SAMPLE_CHARACTERS))
    return layout.find(dict(zip((kept + 1).tolist(), sample[:count].to_pylist(), strict=False)), options)


def _commented_names(lines: Any, table: TextLayout) -> list[str]:
    """The column names in a comment right above the data, where numpy.savetxt writes them."""
    first = table.rows[0].line - 1
    if not first or not (above := lines[first - 1].as_py()).startswith(("#", "%")):
        return []
    (row,) = layout.split({0: above.lstrip("#% ")}, table.separator)
    return row.cells if len(row.cells) == table.width and all(row.cells) else []


def _may_be_names(cells: list[str], array: Array) -> bool:
    """Whether the first row's cells are distinct integers above floats, or years, or 0, 1, ..."""
    integers = all(map(INTEGER.fullmatch, cells)) and len(set(cells)) == len(cells)
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return integers and (array.dtype.kind == "f" or years or layout.is_counting(cells))


def _tokenise(lines: Any, ignored: Any, first_line: int, table: TextLayout) -> list[Any]:
    """Columns of strings, of which the first holds each row's line number."""
    separator, width, escaped = table.separator, table.width, re.escape(table.separator)
    odd_quotes = np.asarray(compute.count_substring(lines, '"')) % 2 == 1
    closes_quote = odd_quotes & (np.cumsum(odd_quotes) % 2 == 0)  # kept even if it looks like a comment
    kept = np.flatnonzero(~ignored | closes_quote)
    lines = lines.take(kept)
    if separator == SPACES:
        lines = compute.replace_substring_regex(compute.utf8_trim_whitespace(lines), r"\s+", " ")
    lines = compute.replace_substring_regex(lines, f'(^|{escaped}) +"', r'\1"')
    if width <= 1000 and matches(lines, f"{escaped} *$").any():  # drops empty cells past the last column
        whole_row = f'^((?:[^{escaped}"]*{escaped}){{{width - 1}}}[^{escaped}"]*)'
        lines = compute.replace_substring_regex(lines, f"{whole_row}[{escaped} ]*$", r"\1")
    parts = (pa.array(kept + first_line), pa.scalar(separator), lines, pa.scalar("\n"), pa.scalar(""))
    body = compute.binary_join_element_wise(*(part.cast(pa.large_string()) for part in parts)).buffers()[2]
    names = [str(n) for n in range(width + 1)]
    ragged: list[Any] = []

    def set_aside(invalid_row: Any) -> str:
        ragged.append(invalid_row)
        return "skip"

    # A quote that is never closed swallows the added last row, which is how it is detected.
    columns = csv.read_csv(
        pa.BufferReader(body.to_pybytes() + f"end{separator * width}\n".encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(body) + width + 9, 2**28)),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).columns
    if ragged:
        found, line = ragged[0].actual_columns - 1, ragged[0].text.partition(separator)[0]
        problem = f"ragged: line {line} has {found} column{'' if found == 1 else 's'}, and the table {width}"
        if separator == "," and {found, width} == {1, 2}:
            problem += "; if its commas are decimal marks, pass --decimal ,"
        if line == str(first_line):
            problem += f"; if that line is not data, pass --skip-rows {line}"
        raise Unreadable(f"truncated or {problem}" if found < width else problem)
    if (last := columns[0][-1].as_py()) != "end":
        raise Unreadable(f"truncated: line {last} opens a quote that is never closed")
    return [compute.utf8_trim_whitespace(column[:-1]) for column in columns]


def _describe(what: str, places: Any, unit: str = "line") -> str:
    """Such as `title (lines 1, 2)`; empty if there are no places."""
    if len(places) <= 1:
        return f"{what} ({unit} {places[0]})" if len(places) else ""
    more = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
    return f"{what} ({unit}s {', '.join(map(str, places[:3]))}{more})"
