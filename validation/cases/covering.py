"""Builds a covering array: few rows that between them hold every wanted combination of levels."""

from __future__ import annotations

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

Level = tuple[str, Any]
"""A factor, and one of its values."""
Row = dict[str, Any]
_Domains = dict[str, list[Level]]


def cover(
    levels: Mapping[str, Sequence[Any]],
    wanted: Iterable[Row],
    has_conflict: Callable[[Row], bool],
    preferred: Collection[Level],
    rng: random.Random,
) -> Iterator[Row]:
    """Greedy: each row starts from a combination still wanted, and adds the levels that cover most others.

    No row has two levels that conflict. A combination is left out only if no such row can hold it.
    Between levels that cover equally many, a `preferred` one wins.
    """
    every = [(factor, value) for factor, values in levels.items() for value in values]
    excluded: defaultdict[Level, set[Level]] = defaultdict(set)
    for one, other in itertools.combinations(every, 2):
        if one[0] != other[0] and has_conflict(dict([one, other])):
            excluded[one].add(other)
            excluded[other].add(one)
    combinations = [frozenset(row.items()) for row in wanted]
    uncovered = {level: {each for each in combinations if level in each} for level in every}

    def complete(chosen: frozenset[Level], domains: _Domains) -> frozenset[Level] | None:
        """Adds one level from each of the `domains` to `chosen`, by backtracking. None if it cannot."""

        def score(level: Level) -> tuple[float, ...]:
            covered = sum(map((chosen | {level}).issuperset, uncovered[level]))
            return covered, level in preferred, len(uncovered[level]), rng.random()

        if not domains:
            return chosen
        factor = min(domains, key=lambda name: len(domains[name]))
        for level in sorted(domains[factor], key=score, reverse=True):
            conflicting = excluded[level]
            rest = {
                f: [x for x in values if x not in conflicting] for f, values in domains.items() if f != factor
            }
            if all(rest.values()) and (row := complete(chosen | {level}, rest)):
                return row
        return None

    for start in combinations:
        if not all(start in uncovered.get(level, ()) for level in start):
            continue
        fixed = dict(start)
        row = complete(
            frozenset(), {f: [(f, v) for v in ([fixed[f]] if f in fixed else levels[f])] for f in levels}
        )
        for level in row or start:
            uncovered[level] -= {each for each in uncovered[level] if each <= row} if row else {start}
        if row:
            yield dict(sorted(row, key=lambda level: level[0]))
