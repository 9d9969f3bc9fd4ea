"""Reads a table of numbers from CSV or other text, and says what it leaves out."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from . import layout
from .cells import NUMBER, BadCell, matches, to_numbers
from .layout import SPACES, Layout
from .options import LoadedArray, ReadOptions, Unreadable, check_fits

_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**18
_BYTES_PER_CELL = 12  # a string's offset while it is read, then its number
_EMPTY = '^(""|[\\s,;|\ufeff\x1a])*$'
_COMMENT, _SPREADSHEET_ERROR = r"^\s*(#|%|//|sep=.$)", r"^\s*#(N/A|[A-Z/0]+[!?])"


def read(path: Path, options: ReadOptions) -> LoadedArray:
    check_fits(size := path.stat().st_size)
    lines = _lines(path, options.encoding)
    empty = matches(lines, _EMPTY)
    comments = matches(lines, _COMMENT) & ~matches(lines, _SPREADSHEET_ERROR)
    lines = compute.replace_substring_regex(lines, r'(\d)\s+#[^"]*$', r"\1")
    table = _find(lines, empty | comments, options)
    if not NUMBER.match(table.first.cells[0] or "0"):  # among labels, #fff is one too
        comments &= ~matches(lines, r"^\s*[#%]\w")
        table = _find(lines, empty | comments, options)
    check_fits(2 * size + len(lines) * table.width * _BYTES_PER_CELL)
    names = table.header.cells if table.header else _commented_names(lines, table)
    start = table.first.line - 1
    if table.width == 1:  # pandas writes a lone missing value as ""
        start = table.header.line if table.header else start
        empty[start:] &= ~matches(lines[start:], '^""$')
    numbers, *cells = _tokenise(lines[start:], (empty | comments)[start:], start + 1, table)
    used = [i for i in range(table.width) if (names and names[i]) or compute.max(cells[i]).as_py()]
    labels = [i for i in used if any(names) and not any(names[: i + 1])]
    columns = options.pick_columns(table.width, names) or used[len(labels) :]
    try:
        chunks = [chunk for i in columns for chunk in cells[i].chunks]
        array = to_numbers(pa.chunked_array(chunks), options.decimal, table.separator)
    except BadCell as bad:
        (column, row), problem = divmod(bad.args[0], len(numbers)), bad.args[1]
        i = columns[column]
        where = f"line {numbers[row]}, column {names[i] if names else i!r}"
        hint = "; --column picks columns" * (len(columns) > 1 and "--" not in problem)
        if row == 0 and problem.startswith(("is not a number", "is a missing")) and "mark" not in problem:
            hint += "; put # before a line that is no data" if names else "; pass --header for a row of names"
        raise Unreadable(f"{where}: {cells[i][row].as_py()[:40]!r} {problem}{hint}") from None
    margins = np.r_[: start + 1, int(numbers[-1].as_py()) : len(lines)]  # where a blank line is no row
    empty[margins] &= matches(lines.take(margins), '[,;|"\t]')
    skipped = [
        _described("title", table.titles),
        _described("header", [table.header.line] if table.header else []),
        _described("comments", np.flatnonzero(comments) + 1),
        _described("empty rows", np.flatnonzero(empty) + 1),
        _described("row labels", [] if options.columns else labels, "column"),
    ]
    notes = [f"skipped the {', '.join(filter(None, skipped))}"] * any(skipped)
    if not names and layout.is_counting(table.first.cells):
        notes.append(f"line {start + 1} is read as data: pass --header if pandas numbered the columns")
    return LoadedArray(
        array if len(columns) == 1 else array.reshape(len(columns), -1).T.copy(), "; ".join(notes)
    )


def _lines(path: Path, encoding: str | None) -> Any:
    try:
        if "\0" in (text := path.read_text(encoding or "utf-8").removeprefix("\ufeff")):
            raise UnicodeError("it holds NUL bytes")
    except UnicodeError as error:
        raise Unreadable(
            f"not .npy, .npz, .pt, .safetensors, Parquet or {encoding or 'UTF-8'} text ({error}); "
            "pass --encoding, such as cp1252 or utf-16, or unpack a compressed file"
        ) from None
    return compute.split_pattern(pa.scalar(text, pa.large_string()), "\n").values


def _find(lines: Any, ignored: Any, options: ReadOptions) -> Layout:
    kept = np.flatnonzero(~ignored)[:_HEAD_LINES]
    texts = lines.take(kept)
    count = max(10, np.searchsorted(np.cumsum(compute.binary_length(texts)), _HEAD_CHARACTERS))
    return layout.find(dict(zip((kept + 1).tolist(), texts[:count].to_pylist(), strict=False)), options)


def _commented_names(lines: Any, table: Layout) -> list[str]:
    """numpy.savetxt writes its header as a comment."""
    above = lines[table.first.line - 2].as_py() if table.first.line > 1 else ""
    (row,) = layout.split({0: above.lstrip("#% ") * above.startswith(("#", "%"))}, table.separator)
    return row.cells if len(row.cells) == table.width and all(row.cells) else []


def _tokenise(lines: Any, ignored: Any, first_line: int, table: Layout) -> list[Any]:
    """Columns of strings. Each line's number is put before it, and so comes back as the first column."""
    separator, width, gap = table.separator, table.width, re.escape(table.separator)
    quotes = np.asarray(compute.count_substring(lines, '"')) % 2
    closing = (quotes == 1) & (np.cumsum(quotes) % 2 == 0)  # the last line of a quoted cell is no comment
    kept = np.flatnonzero(~ignored | closing)
    lines = lines.take(kept)
    if separator == SPACES:
        lines = compute.replace_substring_regex(compute.utf8_trim_whitespace(lines), r"\s+", " ")
    lines = compute.replace_substring_regex(lines, f'(^|{gap}) +"', r'\1"')
    if width <= 1000 and matches(lines, f"{gap} *$").any():  # drops empty cells past the last column
        whole_row = f'^((?:[^{gap}"]*{gap}){{{width - 1}}}[^{gap}"]*)'
        lines = compute.replace_substring_regex(lines, f"{whole_row}[{gap} ]*$", r"\1")
    parts = (pa.array(kept + first_line), lines, pa.scalar(separator), pa.scalar("\n"), pa.scalar(""))
    number, row, between, end, nothing = (part.cast(pa.large_string()) for part in parts)
    body = compute.binary_join_element_wise(number, between, row, end, nothing).buffers()[2]
    names, ragged = [str(n) for n in range(width + 1)], list[Any]()

    def set_aside(invalid: Any) -> str:
        ragged.append(invalid)
        return "skip"

    columns = csv.read_csv(
        pa.BufferReader(body.to_pybytes() + f"end{separator * width}\n".encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=min(len(body) + width + 9, 2**28)),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    ).columns
    if ragged:
        found, line = ragged[0].actual_columns - 1, ragged[0].text.partition(separator)[0]
        commas = separator == "," and {found, width} == {1, 2}
        raise Unreadable(
            f"{'truncated or ' * (found < width)}ragged: line {line} has {found} column{'s' * (found != 1)} "
            f"where the table has {width}" + "; if its commas are decimal marks, pass --decimal ," * commas
        )
    if (last := columns[0][-1].as_py()) != "end":
        raise Unreadable(f"truncated: line {last} opens a quote that is never closed")
    return [compute.utf8_trim_whitespace(column[:-1]) for column in columns]


def _described(what: str, places: Any, unit: str = "line") -> str:
    """Such as `title (lines 1, 2)`; empty if there is none."""
    more = f" and {len(places) - 3:,} more" * (len(places) > 3)
    listed = f"{unit}{'s' * (len(places) > 1)} {', '.join(map(str, places[:3]))}{more}"
    return f"{what} ({listed})" if len(places) else ""
