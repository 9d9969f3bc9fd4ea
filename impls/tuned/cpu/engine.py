"""Surveys a matrix, asks the planner, and runs the strategy."""

from __future__ import annotations

from ...contract import Array
from ..plan import LIMITS, Facts, choose, direct_table
from . import bitmap, dense, hashing, runs, sorting
from .matrix import Groups, Matrix, Wants
from .survey import estimate_distinct, survey

_LIMITS = LIMITS["cpu"]


def group(matrix: Matrix, wants: Wants, force: str | None = None) -> Groups:
    """The uniques of a matrix with at least one row, in ascending order."""
    if force is None and matrix.rows <= _LIMITS.small_rows:
        return sorting.group_few(matrix, wants)
    layout, facts = _examine(matrix, wants, force)
    strategy = choose(facts, "cpu", force)
    if strategy == "runs":
        return runs.group(matrix, wants)
    if strategy == "dense":
        return dense.group(matrix, layout, facts.bins, wants)
    if strategy == "bitmap":
        return bitmap.group(matrix, layout, facts.bins, wants)
    if strategy == "hash" and (groups := hashing.group(matrix, layout, facts, wants, force == "hash")):
        return groups
    return sorting.group(matrix, layout, facts, wants)


def strategy(matrix: Matrix, wants: Wants) -> str:
    return "small" if matrix.rows <= _LIMITS.small_rows else choose(_examine(matrix, wants, None)[1], "cpu")


def _examine(matrix: Matrix, wants: Wants, force: str | None) -> tuple[Array, Facts]:
    layout, facts = survey(matrix, wants.inverse or wants.first)
    could_hash = matrix.rows >= _LIMITS.hash_rows and not (facts.ordered or direct_table(facts, _LIMITS))
    if could_hash or force == "hash":
        facts = Facts(*facts[:5], estimate_distinct(matrix), facts.positions)
    return layout, facts
