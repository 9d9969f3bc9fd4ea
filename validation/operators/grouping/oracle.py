"""Helpers for the grouping operators' oracles, in plain Python that no implementation shares.

An entry is a tuple of numbers: one element, or a slice along the dim in row-major order.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from uniqbench.impls.contract import Options, Result

Entry = tuple[Any, ...]


def key(entry: Entry) -> tuple[tuple[bool, Any, Any], ...]:
    """Orders numbers by (real, imaginary), and puts every NaN, tied, above them."""
    return tuple((True, 0, 0) if number != number else (False, number.real, number.imag) for number in entry)


def equal(left: Entry, right: Entry) -> bool:
    return all(a == b for a, b in zip(left, right, strict=True))


def describe(entries: Sequence[Entry], groups: Sequence[Sequence[int]]) -> Result:
    """Every output, given the positions that each unique stands for."""
    rank = {position: number for number, group in enumerate(groups) for position in group}
    return Result(
        [entries[group[0]] for group in groups],
        [rank[position] for position in range(len(entries))],
        [len(group) for group in groups],
        [group[0] for group in groups],
        len(groups),
        [position for group in groups for position in group],
    )


def disagreement(expected: Result, got: Result, options: Options, nan_last: bool) -> str | None:
    """How `got`, in lists, departs from the oracle's answer by more than the contract allows."""
    if got.total is not None and got.total != expected.total:
        return "the true count differs"
    holds_nan = any(not equal(entry, entry) for entry in expected.values)
    any_order = not options.maintain_order and (not options.sorted or (holds_nan and not nan_last))
    if options.size is not None and (any_order or not nan_last or not expected.total):
        return None  # several sets of uniques may be kept, which only the laws can check
    wanted = list(map(key, expected.values))
    found = list(map(key, got.values))
    if any_order and expected.counts is not None:
        counts = (expected.counts, got.counts) if got.counts is not None else (itertools.repeat(0),) * 2
        same = Counter(zip(wanted, counts[0], strict=False)) == Counter(zip(found, counts[1], strict=False))
        return None if same else "the values or their counts differ"
    if wanted != found:
        return "the values differ"
    others = (name for name in ("inverse", "counts", "first", "order") if getattr(got, name) is not None)
    different = (name for name in others if getattr(got, name) != getattr(expected, name))
    return next((f"the output `{name}` differs" for name in different), None)
