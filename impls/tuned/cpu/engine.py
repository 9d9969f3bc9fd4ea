"""Surveys a matrix, asks the planner, and runs the strategy."""

from __future__ import annotations

from ...contract import Array
from ..plan import LIMITS, Facts, choose, hash_budget
from . import bitmap, dense, hashing, runs, short, sorting
from .matrix import Groups, Matrix, Wants
from .survey import estimate_distinct, survey

_LIMITS = LIMITS["cpu"]


def group(matrix: Matrix, wants: Wants, force: str | None = None) -> Groups:
    """The uniques of a matrix with at least one row, in ascending order."""
    if force is None and matrix.rows <= _LIMITS.small_rows:
        return sorting.group_few(matrix, wants)
    if force is None and short.suits(matrix, wants) and (groups := short.group(matrix)):
        return groups
    layout, facts, strategy = _examine(matrix, wants, force)
    if strategy == "runs":
        return runs.group(matrix, wants)
    if strategy == "dense":
        return dense.group(matrix, layout, facts.bins, wants)
    if strategy == "bitmap":
        return bitmap.group(matrix, layout, facts.bins, wants)
    if strategy == "hash" and (groups := hashing.group(matrix, layout, facts, wants, force == "hash")):
        return groups
    return sorting.group(matrix, layout, facts.bins, facts.exact, wants)


def strategy(matrix: Matrix, wants: Wants) -> str:
    if matrix.rows <= _LIMITS.small_rows or (short.suits(matrix, wants) and short.group(matrix)):
        return "small"
    return _examine(matrix, wants, None)[2]


def _examine(matrix: Matrix, wants: Wants, force: str | None) -> tuple[Array, Facts, str]:
    """The uniques are estimated only where that can change the choice."""
    layout, facts = survey(matrix, wants.inverse or wants.first)
    choice = choose(facts, "cpu", force)
    if choice == "hash" or (choice == "sort" != force and matrix.rows >= _LIMITS.hash_rows):
        distinct = estimate_distinct(matrix, hash_budget(facts, _LIMITS))
        facts = Facts(*facts[:5], distinct, facts.positions)
        choice = choose(facts, "cpu", force)
    return layout, facts, choice
