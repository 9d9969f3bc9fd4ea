"""The contract in plain Python: lists, tuples and dicts, sharing no code with any implementation.

An entry is a tuple of numbers: one element, or a slice along the dim in row-major order.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from uniqbench.impls.contract import Options, Result

Entry = tuple[Any, ...]


def _key(entry: Entry) -> tuple[tuple[bool, Any, Any], ...]:
    """Orders numbers by (real, imaginary), and puts every NaN, tied, above them."""
    return tuple((True, 0, 0) if number != number else (False, number.real, number.imag) for number in entry)


def _equal(left: Entry, right: Entry) -> bool:
    return all(a == b for a, b in zip(left, right, strict=True))


def _describe(entries: Sequence[Entry], groups: Sequence[Sequence[int]]) -> Result:
    """Every output, given the positions that each unique stands for."""
    rank = {position: number for number, group in enumerate(groups) for position in group}
    return Result(
        [entries[group[0]] for group in groups],
        [rank[position] for position in range(len(entries))],
        [len(group) for group in groups],
        [group[0] for group in groups],
        len(groups),
    )


def unique(entries: Sequence[Entry], options: Options) -> Result:
    members: dict[Any, list[int]] = {}
    for position, entry in enumerate(entries):
        alone = not options.equal_nan and not _equal(entry, entry)
        members.setdefault((_key(entry), position if alone else 0), []).append(position)
    answer = _describe(
        entries, [members[key] for key in (members if options.maintain_order else sorted(members))]
    )
    if options.size is None:
        return answer
    size, width = options.size, len(entries[0]) if entries else 1

    def fit(outputs: Any, filler: Any) -> list[Any]:
        return [*outputs, *[filler] * size][:size]

    values = fit(answer.values, (options.fill_value,) * width)
    return answer._replace(values=values, counts=fit(answer.counts, 0), first=fit(answer.first, 0))


def unique_consecutive(entries: Sequence[Entry], options: Options) -> Result:
    runs: list[list[int]] = []
    for position, entry in enumerate(entries):
        if not runs or not _equal(entries[position - 1], entry):
            runs.append([])
        runs[-1].append(position)
    return _describe(entries, runs)


def frac(entries: Sequence[Entry], options: Options) -> Result:
    return Result([(math.nan if not math.isfinite(x) else math.fmod(x, 1.0) + 0.0,) for (x,) in entries])


def disagreement(expected: Result, got: Result, options: Options, nan_last: bool) -> str | None:
    """How `got`, in lists, departs from the oracle's answer by more than the contract allows."""
    if got.total is not None and got.total != expected.total:
        return "the true count differs"
    holds_nan = any(not _equal(entry, entry) for entry in expected.values)
    free = not options.maintain_order and (not options.sorted or (holds_nan and not nan_last))
    if options.size is not None and (free or not nan_last or not expected.total):
        return None  # which uniques survive the cut is open: the laws have checked that
    wanted, found = list(map(_key, expected.values)), list(map(_key, got.values))
    if free and expected.counts is not None:
        counts = (expected.counts, got.counts) if got.counts is not None else (itertools.repeat(0),) * 2
        same = Counter(zip(wanted, counts[0], strict=False)) == Counter(zip(found, counts[1], strict=False))
        return None if same else "the values or their counts differ"
    if wanted != found:
        return "the values differ"
    others = (name for name in ("inverse", "counts", "first") if getattr(got, name) is not None)
    return next(
        (f"the {name} differ" for name in others if getattr(got, name) != getattr(expected, name)), None
    )
