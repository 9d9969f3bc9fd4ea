"""The covering design: cases that cover the factors' levels, and combinations of them, at every size."""

from __future__ import annotations

import functools
import itertools
import random
from collections.abc import Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

from ..settings import Profile, Target
from . import factors
from .covering import Exclusions, Row, cover, exclusions
from .input_factors import MAX_PAIRED_ELEMENTS, MERGE_NANS, InputFactors, Levels
from .model import Case
from .sampler import COMMON_DTYPES, Sampler
from .scope import Scope

Triple = tuple[str, str, str, Any]
"""A mode, a size class, and a factor with one of its levels."""


class Strength(IntEnum):
    """What is covered within one size class and mode. Each includes the ones before."""

    NOTHING = 0
    LEVELS = 1
    """Every level of every factor."""
    PACKING = 2
    """The pairs in `_PACKING_PAIRS`, with the common dtypes."""
    PAIRS = 3
    """Every pair of `_PAIRED_FACTORS`, with the common dtypes."""
    DTYPE_PAIRS = 4
    """The same pairs, with every dtype."""
    TRIPLES = 5
    """The combinations in `_TRIPLES`."""


class Size(NamedTuple):
    """A range of lengths, in elements or slices, from just past a power of two to a whole tile.

    Calls along a dim get a lower strength: libraries take microseconds a slice, and nanoseconds an element.
    """

    name: str
    min_length: int
    max_length: int
    flat_strength: int
    dim_strength: int


SIZES = (
    Size("2^4", 17, 48, Strength.PAIRS, Strength.PAIRS),
    Size("2^9", 513, 1280, Strength.PAIRS, Strength.DTYPE_PAIRS),
    Size("2^12", 4097, 4608, Strength.DTYPE_PAIRS, Strength.PAIRS),
    Size("2^14", 16_385, 20_480, Strength.LEVELS, Strength.NOTHING),
    Size("2^15", 32_769, 34_816, Strength.PAIRS, Strength.PAIRS),
    Size("2^16", 65_537, 69_632, Strength.PAIRS, Strength.NOTHING),
    Size("2^17", 131_073, 135_168, Strength.TRIPLES, Strength.PACKING),
    Size("2^18", 262_145, 270_336, Strength.DTYPE_PAIRS, Strength.NOTHING),
    Size("2^19", 524_289, 540_672, Strength.LEVELS, Strength.NOTHING),
    Size("2^20", 1_075_200, 1_081_344, Strength.PAIRS, Strength.LEVELS),
    Size("2^22", 4_194_305, 4_325_376, Strength.LEVELS, Strength.NOTHING),
)
_MAX_ELEMENTS = 10**7
_MAX_CHEAP_ELEMENTS = 1_250_000
"""A width that makes the input larger than this is not paired, and is the smallest of its class."""
_MAX_CHEAP_LENGTH = {"flat": 300_000, "dim": 5000}
"""Below this length, a case that sets an option is repeated without it."""
_COSTLY_LENGTH = 10**6
"""From about this length on, each case takes seconds."""
_COSTLY_ATTEMPTS = 8
"""How often the greedy search runs for a costly size. The shortest design wins."""
_PACKING_PAIRS = (
    ("dtype", "width"),
    ("dtype", "values"),
    ("dtype", "special"),
    ("width", "values"),
    ("width", "outputs"),
    ("uniques", "outputs"),
)
_PAIRED_FACTORS = (
    "dtype", "width", "columns", "uniques", "values", "order", "special", "where", "outputs", "option"
)  # fmt: skip
_TRIPLES = (
    ("dtype", "special", "uniques"),
    ("dtype", "special", "values"),
    ("special", "values", "where"),
    ("dtype", "uniques", "outputs"),
    ("layout", "dtype"),
    ("layout", "outputs"),
    ("layout", "option"),
)
_PAIRED_WITH_OWN = ("dtype", "uniques", "order", "special", "outputs")
"""The shared factors that are paired with each of an operator's own."""
_MASKING_FACTORS = ("shape", "layout", "other layout", "outputs", "option")
"""These prefer their first level, since the others can hide a fault or turn a fast path off."""
_KNOWN_TRAPS = (
    {"dtype": "int64", "uniques": "all", "values": "any bits", "order": "shuffled", "special": "near"},
    {"dtype": "int64", "uniques": "thousands", "values": "from zero", "special": "extreme", "where": "late"},
    {"dtype": "int32", "uniques": "a tenth", "values": "around zero", "order": "shuffled", "width": "3"},
    {"dtype": "uint8", "uniques": "hundreds", "values": "any bits", "width": "3"},
    {"dtype": "float32", "uniques": "few", "special": "nan"},
    {"dtype": "float32", "uniques": "hundreds", "values": "up to -0.0", "special": "none"},
    {"dtype": "float64", "uniques": "a quarter", "values": "32 bits", "special": "negative-zero"},
)
"""The inputs on which fast paths most often go wrong. Each is tried in a plain call at every size."""


def cases(target: Target, scope: Scope, profile: Profile, seed: int) -> Iterator[Case]:
    sampler = Sampler(f"{seed} factors", scope.dtypes, takes_dim=True, effort=1)
    for mode, size, strength, row in _rows(target, scope, profile, seed, Strength.TRIPLES):
        length = sampler.deal((size.min_length, size.max_length, None, None), mode)
        if length is None:
            length = sampler.random.randint(size.min_length, size.max_length)
        levels = scope.accepted[mode]
        widths = [w for w in levels.get("width", (1,)) if factors.width_class(w) == row.get("width", "1")]
        cheap_widths = [w for w in widths if w * length <= min(_MAX_CHEAP_ELEMENTS, profile.max_elements)]
        case = factors.build(
            target, sampler, row | {"width": sampler.deal(cheap_widths or widths[:1])}, length
        )
        yield replace(case, levels=(("size", size.name), *row.items()))
        # The option may hide a fault, so the same input is tried without it.
        if row["option"] and strength > Strength.LEVELS and size.max_length < _MAX_CHEAP_LENGTH[mode]:
            outputs = dict.fromkeys(levels["outputs"][0], True) | dict(target.support.requires_options or {})
            yield replace(case, options=target.definition.options(case.dim, **outputs))


def triples(case: Case) -> set[Triple]:
    """The triples that the case covers. A case from outside the design covers none."""
    return {(case.mode, case.levels[0][1], *level) for level in case.levels[1:]}


def feasible(target: Target, scope: Scope, profile: Profile) -> set[Triple]:
    """The triples that a run without limits on its cases would reach."""
    rows = _rows(target, scope, Profile(effort=profile.effort), 0, Strength.LEVELS)
    return {(mode, size.name, *level) for mode, size, _, row in rows for level in row.items()}


def _rows(
    target: Target, scope: Scope, profile: Profile, seed: int, max_strength: int
) -> Iterator[tuple[str, Size, int, Row]]:
    max_elements = min(_MAX_ELEMENTS, profile.max_elements)
    own = target.definition.input_factors
    for (mode, levels), size in itertools.product(scope.accepted.items(), SIZES):
        if strength := min(_strength(size, mode, scope, profile), max_strength):
            for row in _design(tuple(levels.items()), own, size, strength, max_elements, seed):
                yield mode, size, strength, row


def _strength(size: Size, mode: str, scope: Scope, profile: Profile) -> int:
    if size.max_length > profile.max_length(mode) or size.name in profile.skipped_sizes:
        return Strength.NOTHING
    strength = size.flat_strength if mode == "flat" else size.dim_strength
    has_spare_time = scope.one_mode and (mode == "flat" or size.max_length < _COSTLY_LENGTH)
    if profile.effort > 1 or has_spare_time:
        strength += 1
    if profile.paired_sizes is None:
        return strength
    return min(strength, Strength.PAIRS if (mode, size.name) in profile.paired_sizes else Strength.LEVELS)


@functools.cache
def _design(
    accepted: tuple[tuple[str, Any], ...],
    own: InputFactors,
    size: Size,
    strength: int,
    max_elements: float,
    seed: int,
) -> list[Row]:
    """The rows for one size and mode. `accepted` holds the items of `Levels`, so that it can be hashed."""
    rng = random.Random(f"{seed} {size.name}")
    levels = dict(accepted)
    levels["uniques"] = [
        name
        for name in factors.UNIQUES
        if 0 < factors.unique_range(name, size.min_length)[0] <= size.min_length
    ]
    paired = {factor: levels[factor] for factor in _PAIRED_FACTORS if factor in levels}

    def own_levels(limit: float) -> Levels:
        max_per_entry = max(1, min(limit, max_elements) // size.max_length)
        return {
            factor: tuple(level for level in values if own.elements_per_entry(factor, level) <= max_per_entry)
            for factor, values in accepted
            if factor not in factors.SHARED
        }

    levels |= own_levels(max_elements)
    if not all(levels.values()):  # the kernel takes only inputs that are too wide for this size
        return []
    plain = {factor: levels[factor][0] for factor in _MASKING_FACTORS if factor in levels}
    preferred = {*plain.items(), *((factor, levels[factor][0]) for factor in own.masking)}
    if widths := levels.get("width"):

        def width_classes(limit: float) -> list[str]:
            fitting = [width for width in widths if width * size.max_length <= min(limit, max_elements)]
            return list(dict.fromkeys(map(factors.width_class, fitting)))

        levels["width"] = width_classes(max_elements)
        paired["width"] = width_classes(_MAX_CHEAP_ELEMENTS)
        narrow = width_classes(3 * size.max_length)[-2:] or levels["width"][:1]
        preferred |= {("width", name) for name in narrow}
        if narrow:
            plain["width"] = narrow[0]
    wanted = list(_combinations(levels, paired, strength))
    if strength >= Strength.PAIRS:
        wanted += _own_pairs(levels, own_levels(MAX_PAIRED_ELEMENTS), own, strength)
        wanted += own.combinations(levels, size.max_length)
        wanted += _special_keys(paired)
    wanted.sort(key=lambda row: (-len(row), rng.random()))
    traps = [plain | {f: v for f, v in trap.items() if v in levels.get(f, ())} for trap in _KNOWN_TRAPS]
    traps += [plain | trap for trap in own.traps]
    excluded = _exclusions(accepted, own, size.max_length)
    attempts = _COSTLY_ATTEMPTS if strength == Strength.LEVELS and size.min_length > _COSTLY_LENGTH else 1
    return min(
        (list(cover(levels, traps + wanted, excluded, preferred, rng)) for _ in range(attempts)), key=len
    )


@functools.cache
def _exclusions(accepted: tuple[tuple[str, Any], ...], own: InputFactors, max_length: int) -> Exclusions:
    levels = dict(accepted)
    if "width" in levels:
        levels["width"] = tuple(factors.WIDTH_CLASSES)
    return exclusions(
        levels, lambda row: factors.has_conflict(row, max_length) or own.has_conflict(row, max_length)
    )


def _combinations(levels: Levels, paired: Levels, strength: int) -> Iterator[Row]:
    """The combinations of levels that `strength` asks for. `paired` has the levels cheap enough to pair."""
    common_dtypes = _common(levels["dtype"], COMMON_DTYPES)
    common = {**paired, "dtype": common_dtypes}
    groups = [{factor: values} for factor, values in levels.items()]
    if strength >= Strength.PACKING:
        groups += [{factor: common[factor] for factor in pair if factor in common} for pair in _PACKING_PAIRS]
        integers = tuple(dtype for dtype in common_dtypes if "int" in dtype)
        # Only a near value goes with every range of integers, since a far one would change the range.
        groups.append({"dtype": integers, "values": levels["values"], "special": ("near",)})
    if strength >= Strength.PAIRS:
        among = paired if strength >= Strength.DTYPE_PAIRS else common
        groups += [{factor: among[factor] for factor in pair} for pair in itertools.combinations(among, 2)]
        groups.append({"dtype": levels["dtype"], "special": ("extreme", "nan")})
    if strength >= Strength.TRIPLES:
        groups += [{factor: common.get(factor, levels[factor]) for factor in group} for group in _TRIPLES]
    for group in groups:
        yield from _crossed(group)


def _special_keys(paired: Levels) -> Iterator[Row]:
    """Keys that every path must treat apart, with each level of the factors that choose the path."""
    dtypes = _common(paired["dtype"], COMMON_DTYPES)
    if MERGE_NANS in paired["option"]:
        merged = {"special": "nan", "option": MERGE_NANS, "where": "throughout"}
        for factor in ("uniques", "width", "dtype"):
            yield from (merged | {factor: level} for level in paired.get(factor, ()))
        yield from (merged | {"dtype": dtype, "width": "2"} for dtype in dtypes if "width" in paired)
    for dtype, uniques in itertools.product(dtypes, ("few", "a quarter")):
        yield {"dtype": dtype, "uniques": uniques, "values": "up to -0.0", "special": "none"}
    # Few keys in a wide range go to a hash table, which marks its empty slots with an extreme value.
    for dtype, uniques in itertools.product(dtypes, ("few", "hundreds")):
        yield {"dtype": dtype, "uniques": uniques, "values": "any bits", "special": "extreme"}


def _own_pairs(levels: Levels, cheap: Levels, own: InputFactors, strength: int) -> Iterator[Row]:
    """Pairs with one of the operator's own factors. `cheap` has their levels that can be paired."""
    common = own.common if strength < Strength.DTYPE_PAIRS else {}
    paired = {factor: _common(values, common.get(factor, ())) for factor, values in cheap.items()}
    shared = {factor: levels[factor] for factor in _PAIRED_WITH_OWN}
    shared["dtype"] = _common(levels["dtype"], COMMON_DTYPES)
    if strength >= Strength.DTYPE_PAIRS and "other layout" in levels:
        shared["other layout"] = levels["other layout"]
    for pair in itertools.combinations(paired, 2):
        yield from _crossed({factor: paired[factor] for factor in pair})
    for factor, other in itertools.product(paired, shared):
        yield from _crossed({factor: paired[factor], other: shared[other]})


def _common(levels: tuple[Any, ...], common: tuple[Any, ...]) -> tuple[Any, ...]:
    """Those of the levels that are common, or all of them if none is."""
    return tuple(level for level in levels if level in common) or levels


def _crossed(group: Levels) -> Iterator[Row]:
    for values in itertools.product(*group.values()):
        yield dict(zip(group, values, strict=True))
