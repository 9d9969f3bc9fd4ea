"""Numbers as people read them. A missing number is an empty string."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from uniqbench.impls.contract import OPERATORS
from uniqbench.validation.text import plural as plural


def _missing(value: float | None) -> bool:
    return value is None or math.isnan(value)


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def _scaled(value: float | None, units: Sequence[tuple[float, str]]) -> str:
    if value is None or _missing(value):
        return ""
    scale, unit = next((pair for pair in units if value >= 0.9995 * pair[0]), units[-1])
    return f"{_digits(value / scale)} {unit}"


def seconds(value: float | None) -> str:
    return _scaled(value, ((1, "s"), (1e-3, "ms"), (1e-6, "µs")))


def size(value: float | None) -> str:
    return _scaled(value, ((1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")))


def ratio(value: float | None) -> str:
    if value is None or _missing(value):
        return ""
    if value < 0.1:
        return f"{value:.1g}×"
    decimals = 0 if value >= 9.95 else 1 if value >= 1.995 else 2
    return f"{value:,.{decimals}f}×"


def percent(value: float | None) -> str:
    return "" if _missing(value) else f"{value:.0%}"


def count(value: int) -> str:
    """A power of ten as 10⁶, any other count with separators."""
    exponent = str(len(str(value)) - 1)
    if value >= 1000 and value == 10 ** int(exponent):
        return "10" + exponent.translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{value:,}"


def case(stored: Mapping[str, Any]) -> str:
    """Such as `labels 10⁶ unsorted`."""
    length = f" {count(stored['size'])}" if stored["size"] else ""
    return f"{stored['workload']}{length}{'' if stored['sorted'] else ' unsorted'}"


def outputs(case: Any) -> str:
    """Which outputs a case asks for; empty where its operator is not known to offer a choice."""
    name = case["outputs"]
    op = OPERATORS.get(case["op"])
    if name == "values":
        # "values only" would mislead for an operator with an input of that name, such as reduce_by_key.
        return "values only" if op and op.optional_outputs and "values" not in op.inputs else ""
    return "with inverse and counts" if name == "both" else f"with {name}"


def operator(name: str) -> str:
    """What a built-in operator returns."""
    return OPERATORS[name].summary if name in OPERATORS else ""


def phrases(*parts: str, gap: str = ", ") -> str:
    """Joins the parts that are not empty."""
    return gap.join(filter(None, parts))


def commit(sha: str, dirty: bool | None) -> str:
    """The short hash, with + if the tree had uncommitted edits."""
    return f"{sha[:8]}+" if dirty else sha[:8]


def device(name: str) -> str:
    return {"cpu": "the CPU", "cuda": "the GPU"}.get(name, name)


def case_in_words(row: Any) -> str:
    """Such as `labels 10⁶, with inverse and counts, on the CPU`."""
    return phrases(row["label"], outputs(row), f"on {device(row['device'])}")
