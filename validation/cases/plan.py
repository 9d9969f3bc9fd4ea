"""Turns an operator's families into the ordered list of cases for one implementation on one device."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from uniqbench.impls.arrays import LIBRARIES
from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import REAL_DTYPES

from .. import defects
from ..settings import PROFILES, Profile, Settings, Target
from . import borders, design, layouts
from .model import INPUT_TAGS, Case
from .sampler import WIDTHS, Family, Sampler
from .scope import Scope

_TORCH_ONLY_PROBES = ("autograd", "lazy-negation")
_FIRST_PASS_CASES = 400
_FIRST_PASS_ELEMENTS = 10**5
"""A full run starts with a cross-section of smaller inputs than this, so that most faults show early."""
_COSTLY_INVERSE_CASES = 24
_COSTLY_INVERSE_ELEMENTS = 5000
"""How many cases, and how large, an implementation gets where it declares its inverse costly."""
_MAX_ELEMENTS_OUT_OF_SCOPE = 300
_MAX_COMPILED_WIDTH = 300
"""The widest slices for a backend that compiles, since compile time grows with the width."""
_DESIGNED = ("factors", "borders")
"""The families whose size a profile sets by their strength, and which its budget therefore leaves whole."""
_ELEMENTS_PER_SMALL_CALL = 20_000
"""This many elements cost about as much as the fixed part of a call and its checks."""
_REPEATING_PROBE_COST = 5


def dtypes_for(target: Target, settings: Settings) -> list[str]:
    """A user's function gets the real dtypes and any named in the filters. Others get all they declare."""
    wanted = settings.filters.dtypes
    declared = target.support.dtypes
    offered = (*REAL_DTYPES, *wanted.only) if target.implementation.origin == "user" else declared
    return [dtype for dtype in declared if dtype in offered and wanted.admits(dtype)]


def cases_for(target: Target, settings: Settings, scope: Scope) -> list[Case]:
    profile = PROFILES[settings.profile]
    max_cases = getattr(profile.max_cases, target.compilation)

    def in_scope(case: Case) -> bool:
        # A scope learnt from a few calls may be too narrow, so a full run still tries small cases outside it.
        is_full = profile.is_full and max_cases is None
        return (is_full and case.elements <= _MAX_ELEMENTS_OUT_OF_SCOPE) or scope.admits(case)

    cases = [
        case
        for case in _all_cases(target, scope, settings)
        if _fits(case, profile, target) and in_scope(case) and wanted_case(case, target, settings)
    ]
    cases = _limit_costly_inverses(cases, target.support, settings.seed)
    cases = _within_budget(cases, profile.family_budget, settings.seed)
    witnesses = [
        defect.witness
        for defect in defects.known_for(target)
        if defect.witness.input.dtype in scope.dtypes and wanted_case(defect.witness, target, settings)
    ]
    return witnesses + _arrange(cases, max_cases, settings.seed)


def feasible(target: Target, scope: Scope, profile: Profile) -> set[design.Triple]:
    """The triples that a run without limits on its cases would reach."""
    return design.feasible(target, scope, profile) | borders.feasible(target, scope)


def _all_cases(target: Target, scope: Scope, settings: Settings) -> Iterator[Case]:
    """Each family has its own random stream, so leaving one out changes no other."""
    if not scope.dtypes:
        return
    profile = PROFILES[settings.profile]
    seed = settings.seed
    tags = settings.filters.tags

    def is_wanted(family: str) -> bool:
        return family not in tags.skip and (not tags.only or not tags.only.isdisjoint((family, *INPUT_TAGS)))

    if is_wanted("factors"):
        yield from design.cases(target, scope, profile, seed)
    if is_wanted("borders"):
        yield from borders.cases(target, scope, profile, seed)
    widths = scope.accepted.get("dim", {}).get("width", WIDTHS)
    for family in target.definition.families:
        if not is_wanted(family.__name__):
            continue
        sampler = Sampler(
            f"{seed} {family.__name__}",
            scope.dtypes,
            target.definition.takes_dim,
            profile.effort,
            widths,
            rows_only="flat" not in scope.accepted,
        )
        yield from _family_cases(family, sampler, target)


def wanted_case(case: Case, target: Target, settings: Settings) -> bool:
    modes = settings.filters.modes
    tags = settings.filters.tags
    if not modes.admits(case.mode) or (case.mode == "dim" and "dim" not in target.support.options):
        return False
    if target.conventions.refusal(case.input.shape, case.dim):
        return False
    if not tags:
        return True
    if not tags.skip.isdisjoint(case.tags(set())):  # first the tags that need no input built
        return False
    return tags.admits(*case.tags(tags.only | tags.skip))


def to_sanitize(cases: Sequence[Case], limit: int, max_elements: int, seed: int) -> list[Case]:
    """A cross-section of the plain calls, by size."""
    plain = [case for case in cases if case.probe == "once" and 0 < case.elements <= max_elements]
    return sorted(_balanced(plain, limit, seed), key=lambda case: case.elements)


def _family_cases(family: Family, sampler: Sampler, target: Target) -> Iterator[Case]:
    """The family's inputs, crossed with the target's options, as far as its library can express them."""
    definition = target.definition
    library = target.library
    support = target.support
    for sample in family(sampler):
        if sample.probe == "stream" and (target.device != "cuda" or LIBRARIES[library].immutable):
            continue
        if sample.probe in _TORCH_ONLY_PROBES and library != "torch":
            continue
        layout = sample.layout if layouts.expressible(sample.layout, library) else "contiguous"
        if layout != sample.layout and family.__name__ == "layout":
            continue
        if sample.dim is not None and not definition.takes_dim:
            continue
        others = definition.other_inputs(sample.input, sample.dim) if sample.others is None else sample.others
        sets = definition.option_sets(sample, sampler, support)
        chosen = (definition.resolve_options(each, sample, sampler, support) for each in sets)
        for options in dict.fromkeys(
            definition.options(**{"dim": sample.dim, **each, **(support.requires_options or {})})
            for each in chosen
        ):
            yield Case(sample.input, options, family.__name__, layout, sample.probe, others=others)


def _arrange(cases: Sequence[Case], max_cases: int | None, seed: int) -> list[Case]:
    """At most `max_cases`, by size. Without a limit, a cross-section comes first, and then the rest."""
    if max_cases is not None:
        return sorted(_balanced(cases, max_cases, seed), key=_size_class)
    small = [case for case in cases if case.elements < _FIRST_PASS_ELEMENTS]
    first_pass = set(_cross_section(small, _FIRST_PASS_CASES, seed))
    return sorted(cases, key=lambda case: (case not in first_pass, _size_class(case)))


def _fits(case: Case, profile: Profile, target: Target) -> bool:
    if case.probe == "huge":  # its answer is compared with the oracle's, which leaves no choice open
        return profile.huge and not target.conventions.changes_answers
    slices = 0 if case.mode == "flat" or case.family == "errors" else case.input.shape[case.dim]
    too_wide = slices > 0 and case.elements > _MAX_COMPILED_WIDTH * slices
    if too_wide and target.compilation != "never" and not profile.huge:
        return False
    length = case.length if case.mode == "flat" else slices
    return case.elements <= profile.max_elements and length <= profile.max_length(case.mode)


def _size_class(case: Case) -> int:
    return case.elements.bit_length() // 3


def _limit_costly_inverses(cases: Sequence[Case], support: Support, seed: int) -> list[Case]:
    """Keeps only a cross-section of the cases that ask for an inverse that `support` declares costly."""
    limit = support.costly_inverse
    costly = [
        case
        for case in cases
        if limit is not None and getattr(case.options, "return_inverse", False) and case.elements > limit
    ]
    affordable = [case for case in costly if case.elements <= _COSTLY_INVERSE_ELEMENTS]
    dropped = set(costly) - set(_cross_section(affordable, _COSTLY_INVERSE_CASES, seed))
    return [case for case in cases if case not in dropped]


def _within_budget(cases: Sequence[Case], budget: float, seed: int) -> list[Case]:
    """All the designed cases, and a cross-section of the others that costs at most `budget`."""
    if math.isinf(budget):
        return list(cases)
    others = _cross_section([case for case in cases if case.family not in _DESIGNED], budget, seed, _cost)
    return [*(case for case in cases if case.family in _DESIGNED), *others]


def _cost(case: Case) -> float:
    """Roughly how many small calls take as long. It is never timed, so that the seed alone decides a plan."""
    once = 1 + sum(math.prod(recipe.shape) for recipe in case.inputs) / _ELEMENTS_PER_SMALL_CALL
    return once if case.probe == "once" else _REPEATING_PROBE_COST * once


def _balanced(cases: Sequence[Case], limit: int, seed: int) -> list[Case]:
    """A cross-section, half of it from the covering array."""
    covering = _cross_section([case for case in cases if case.family == "factors"], limit // 2, seed)
    others = [case for case in cases if case.family != "factors"]
    return _cross_section(others, limit - len(covering), seed) + covering


def _cross_section(
    cases: Sequence[Case], budget: float, seed: int, cost: Callable[[Case], float] = lambda case: 1
) -> list[Case]:
    """Shares the budget equally among the strata: every family, mode, probe and size class.

    Within a stratum, each input is tried once before any is tried with other options.
    """
    shuffled = list(range(len(cases)))
    random.Random(seed).shuffle(shuffled)
    calls: Counter[object] = Counter()
    turn = {}
    for position in shuffled:
        calls[cases[position].inputs] += 1
        turn[position] = calls[cases[position].inputs]

    spent: dict[object, float] = {}
    share_needed = {}
    for position in sorted(turn, key=turn.__getitem__):
        stratum = _stratum(cases[position])
        spent[stratum] = spent.get(stratum, 0) + cost(cases[position])
        share_needed[position] = spent[stratum]

    taken = []
    for position in sorted(share_needed, key=share_needed.__getitem__):
        budget -= cost(cases[position])
        if budget < 0:
            break
        taken.append(position)
    return [cases[position] for position in sorted(taken)]


def _stratum(case: Case) -> tuple[object, ...]:
    kind = case.input.dtype if case.family == "special" else (case.probe, _size_class(case) // 2)
    return case.family, case.mode, kind
