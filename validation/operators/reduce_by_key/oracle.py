"""The contract of one reduction, in exact arithmetic. Reproducers quote `legal_range` and `is_legal`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np


def nearest(column: Any, reduce: str, dtype: np.dtype) -> Any:
    """The legal result that is nearest to the exact one, before it is rounded to its dtype."""
    if reduce in ("min", "max") or (reduce == "sum" and dtype.kind in "biu"):
        return legal_range(column, reduce, dtype)[0]
    try:
        total = math.fsum(column)
    except (OverflowError, ValueError):  # past the range of a float, or infinities of both signs
        total = sum(column)
    return total / len(column) if reduce == "mean" else total


def legal_range(column: Any, reduce: str, dtype: np.dtype) -> tuple[Any, Any]:
    """The least and the greatest legal result for one group's numbers."""
    from fractions import Fraction

    is_integer = dtype.kind in "biu"
    if any(v != v for v in column):
        return np.nan, np.nan
    if reduce in ("min", "max"):
        return ((min if reduce == "min" else max)(column),) * 2
    if is_integer and reduce == "sum":
        lowest = 0 if dtype.name == "uint64" else -(2**63)
        return ((sum(column) - lowest) % 2**64 + lowest,) * 2
    accumulator = np.finfo(np.float64 if is_integer or dtype.itemsize == 8 else np.float32)
    unit, tiny, largest = (
        Fraction(float(v)) for v in (accumulator.eps / 2, accumulator.tiny, accumulator.max)
    )
    terms: Any = [Fraction(float(v)) for v in column if abs(v) != np.inf]
    total = sum(terms)
    magnitude = sum(map(abs, terms))
    m = len(column)
    step = min((Fraction(t.numerator & -t.numerator, t.denominator) for t in terms if t), default=tiny)
    exact = step >= tiny and magnitude < step / unit
    error = 0 if exact else (m - 1) * unit * magnitude + 2 * m * tiny
    if reduce == "mean":
        total, error = total / m, (error + 4 * unit * (abs(total) + error)) / m + tiny
    if magnitude * (1 + m * unit) > largest:  # a partial sum may overflow, so any result is legal
        return None, None
    if len(terms) < m:
        return (sum(v for v in column if abs(v) == np.inf),) * 2
    with np.errstate(over="ignore"):
        ends = np.array(
            [float(max(-largest, min(largest, total + side * error))) for side in (-1, 1)],
            accumulator.dtype,
        )
        return tuple(ends.astype(accumulator.dtype if is_integer else dtype).tolist())


def is_legal(result: Any, rows: Any, reduce: str, dtype: np.dtype) -> bool:
    """Whether `result` may be the reduction of a group's `rows` of values."""
    ranges = (legal_range(column, reduce, dtype) for column in zip(*rows, strict=True))
    return all(
        low is None or low <= got <= high or (got != got and low != low)
        for got, (low, high) in zip(result, ranges, strict=True)
    )
