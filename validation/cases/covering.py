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
Exclusions = Mapping[Level, Mapping[str, set[Any]]]
"""For each level, the values of other factors that it rules out."""
_Domains = dict[str, Sequence[Any]]


def exclusions(levels: Mapping[str, Sequence[Any]], has_conflict: Callable[[Row], bool]) -> Exclusions:
    excluded: dict[Level, defaultdict[str, set[Any]]] = {
        (factor, value): defaultdict(set) for factor, values in levels.items() for value in values
    }
    for factor, other in itertools.combinations(levels, 2):
        for value, other_value in itertools.product(levels[factor], levels[other]):
            if has_conflict({factor: value, other: other_value}):
                excluded[factor, value][other].add(other_value)
                excluded[other, other_value][factor].add(value)
    return excluded


def cover(
    levels: Mapping[str, Sequence[Any]],
    wanted: Iterable[Row],
    excluded: Exclusions,
    preferred: Collection[Level],
    rng: random.Random,
) -> Iterator[Row]:
    """Greedy: each row starts from a combination still wanted, and adds the levels that cover most others.

    No row has two levels that exclude each other. A combination is left out only if no such row can hold it.
    Between levels that cover equally many, a `preferred` one wins.
    """
    combinations = [
        dict(items)
        for items in dict.fromkeys(frozenset(row.items()) for row in wanted)
        if all(value in levels.get(factor, ()) for factor, value in items)
    ]
    # Each of these sets of combinations is an integer, with one bit for each combination.
    with_level: defaultdict[Level, int] = defaultdict(int)
    with_factor: defaultdict[str, int] = defaultdict(int)
    for position, combination in enumerate(combinations):
        for factor, value in combination.items():
            with_level[factor, value] |= 1 << position
            with_factor[factor] |= 1 << position
    uncovered = (1 << len(combinations)) - 1

    def complete(chosen: Row, compatible: int, domains: _Domains) -> tuple[Row, int] | None:
        """Adds a level from each of the `domains` by backtracking, or returns None if it cannot.

        `compatible` holds the uncovered combinations that agree with `chosen`. It is returned with the row.
        """
        if not domains:
            return chosen, compatible
        factor = min(domains, key=lambda name: len(domains[name]))
        others = {name: values for name, values in domains.items() if name != factor}
        decided = compatible
        for name in others:
            decided &= ~with_factor[name]

        def score(value: Any) -> tuple[float, ...]:
            level = factor, value
            covered = (decided & with_level[level]).bit_count()
            return covered, level in preferred, (uncovered & with_level[level]).bit_count(), rng.random()

        for value in sorted(domains[factor], key=score, reverse=True):
            narrowed = {
                name: [each for each in others[name] if each not in ruled_out]
                for name, ruled_out in excluded[factor, value].items()
                if name in others
            }
            agreeing = compatible & (with_level[factor, value] | ~with_factor[factor])
            if all(narrowed.values()) and (
                found := complete(chosen | {factor: value}, agreeing, others | narrowed)
            ):
                return found
        return None

    for position, start in enumerate(combinations):
        if not uncovered >> position & 1:
            continue
        domains = {factor: [start[factor]] if factor in start else levels[factor] for factor in levels}
        if found := complete({}, uncovered, domains):
            row, covered = found
            uncovered &= ~covered
            yield dict(sorted(row.items()))
        uncovered &= ~(1 << position)
