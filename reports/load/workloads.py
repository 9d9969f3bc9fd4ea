"""What a stored case's input is, in words."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from .. import units


def summary(case: Mapping[str, Any]) -> str:
    """The stored summary; else that of the built-in workload of this name; else the shape and dtype."""
    if case.get("summary"):
        return str(case["summary"])
    if case.get("group") != "input" and case["workload"] in _built_in():
        return _built_in()[case["workload"]]
    if "shape" not in case:
        return ""
    along = "" if case["dim"] is None else f", in slices along dim {case['dim']}"
    return f"{'×'.join(map(units.count, case['shape']))} {case.get('dtype', '')}{along}"


@functools.cache
def _built_in() -> dict[str, str]:
    from uniqbench.validation import operators

    return {w.name: w.summary for op in operators.built_in() for w in operators.get(op).workloads}
