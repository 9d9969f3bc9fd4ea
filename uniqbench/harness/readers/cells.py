"""Turns the cells of a text table, as one Arrow array of strings, into numbers without changing any."""

from __future__ import annotations

import contextlib
import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from uniqbench.impls.contract import Array

MISSING = ("", "na", "n/a", "#n/a", "null", "none", "<na>")
NUMBER = re.compile(
    r"[-+−]?((\d+([.,'’_\u00a0\u202f]\d+| \d{3})*\.?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)|true|false", re.I
)
"""A cell that is a number under some convention."""
INTEGER = re.compile(r"^-?\d+$")
_DAMAGED_NUMBER = re.compile(r"(?![^\W\d])\S*\d\S*|#\S+[!?]")  # such as <0.1, 3fa9 or #REF!
_FLOAT = r"^-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_SPACERS = "'’_ \u00a0\u202f"


class BadCell(Exception):
    """Its arguments are the cell's position and what is wrong with it, such as `is not a number`."""


def to_numbers(cells: Any, decimal: str | None, separator: str) -> Array:
    """bool, int64, uint64 or float64: the first that holds every cell."""
    if _first(cells, INTEGER.pattern, matching=False) is None:
        return _integers(cells)
    cells = compute.utf8_lower(cells)
    if _first(cells, "^(true|false)$", matching=False) is None:
        return np.asarray(compute.equal(cells, "true"))
    cells = compute.replace_substring_regex(compute.replace_substring(cells, "−", "-"), r"^\+([^-])", r"\1")
    cells = _with_decimal_point(cells, decimal or _decimal_mark(cells, separator))
    missing = compute.is_in(cells, pa.array(MISSING, cells.type))
    cells = compute.if_else(missing, pa.scalar(None, cells.type), cells)
    if (position := _first(cells, _FLOAT, matching=False)) is not None:
        raise BadCell(position, "is not a number")
    if _first(cells, INTEGER.pattern, matching=False) is not None:
        return _floats(cells)
    if cells.null_count:
        raise BadCell(compute.index(missing, True).as_py(), "is a missing value, which integers cannot hold")
    return _integers(cells)


def could_be_data(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or _DAMAGED_NUMBER.fullmatch(cell)) or cell.lower() in MISSING


def matches(cells: Any, pattern: str) -> Array:
    return np.asarray(compute.match_substring_regex(cells, pattern))


def _first(cells: Any, pattern: str, matching: bool = True) -> int | None:
    position: int = compute.index(compute.match_substring_regex(cells, pattern), matching).as_py()
    return None if position < 0 else position


def _decimal_mark(cells: Any, separator: str) -> str:
    """The decimal mark of an unambiguous cell, such as 0,5 or 1.234,5, but not 1,234."""
    ambiguous = compute.match_substring_regex(cells, r"^-?[1-9]\d{0,2}[.,]\d{3}$")
    unambiguous = compute.if_else(ambiguous, pa.scalar(None, cells.type), cells)
    for mark, other in (".,", ",."):
        pattern = rf"^-?([\d{other}{_SPACERS}]*[{mark}]\d+(e.*)?|\d+([{other}]\d{{3}}){{2,}})$"
        if _first(unambiguous, pattern) is not None:
            return mark
    # Countries that separate cells with semicolons write a thousand as 1.000.
    doubtful = _first(cells, r"^-?\d+[.,]\d{3}$" if separator == ";" else r"^-?\d+,\d{3}$")
    if doubtful is not None:
        raise BadCell(doubtful, "is ambiguous: a fraction or thousands? Pass --decimal , or --decimal .")
    return "."


def _with_decimal_point(cells: Any, mark: str) -> Any:
    """Removes thousands separators, and turns a decimal comma into a point."""
    other = "," if mark == "." else "."
    spacer = f"[{other}{_SPACERS}]"
    grouped = compute.match_substring_regex(cells, rf"^-?[1-9]\d{{0,2}}({spacer}\d{{3}})+([{mark}]\d*)?$")
    if compute.any(grouped).as_py():
        cells = compute.if_else(grouped, compute.replace_substring_regex(cells, spacer, ""), cells)
    if (position := _first(cells, rf"^-?\d*[{other}]\d+(e[-+]?\d+)?$")) is not None:
        raise BadCell(position, f"is not a number where the decimal mark is {mark!r}")
    return compute.replace_substring(cells, ",", ".") if mark == "," else cells


def _integers(cells: Any) -> Array:
    for dtype in ("int64", "uint64"):
        with contextlib.suppress(pa.ArrowInvalid):
            return np.asarray(cells.cast(dtype))
    sizes = np.abs(np.asarray(cells.cast("float64")))
    raise BadCell(int(sizes.argmax()), "does not fit in int64, and the table does not fit in uint64")


def _floats(cells: Any) -> Array:
    """float64, unless that changes a large number's digits: then integers, if every cell is whole."""
    numbers = np.asarray(cells.cast("float64"))
    large = np.flatnonzero(np.abs(numbers) >= 2**53)
    for position, text in zip(large.tolist(), cells.take(large).to_pylist(), strict=True):
        if np.isinf(numbers[position]) and "inf" not in text:
            raise BadCell(position, "does not fit in float64")
        # Only a change in a digit that was written counts as rounding, so 1e+23 is accepted.
        written, stored = Decimal(text), Decimal(numbers[position])
        if "inf" not in text and abs(written - stored) >= 10 ** max(0, int(written.as_tuple().exponent)):
            whole = compute.replace_substring_regex(cells, r"\.0*$", "")
            if cells.null_count or _first(whole, INTEGER.pattern, matching=False) is not None:
                raise BadCell(position, "would be rounded in the float64 that this table needs")
            return _integers(whole)
    return numbers
