"""Turns an operator's families into the ordered list of cases for one implementation on one device."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import Options

from ..settings import Profile
from . import layouts
from .inputs import Drawn
from .model import Case
from .sampler import EVERY_COMBINATION, Sample, Sampler

Family = Callable[[Sampler], Iterable[Sample]]

_BASIC = {"return_inverse": (True, False), "return_counts": (True, False), "sorted": (True, False)}
_EXTRA = {"return_index": 0.5, "equal_nan": 0.5, "maintain_order": 0.3, "size": 0.3}
"""The chance of each further option in a call that takes some."""
_TORCH_ONLY_PROBES = ("autograd", "lazy-negation")
_FIRST_LOOK = 400
_COSTLY = 24


def cases(family: Family, sampler: Sampler, support: Support, library: str, device: str) -> Iterator[Case]:
    """The family's inputs, crossed with the options in `support`, as far as `library` can express them."""
    crossing = _Crossing(sampler, support)
    for sample in family(sampler):
        if sample.probe == "stream" and (device != "cuda" or library == "jax"):
            continue
        if sample.probe in _TORCH_ONLY_PROBES and library != "torch":
            continue
        layout = sample.layout if layouts.expressible(sample.layout, library) else "contiguous"
        if layout != sample.layout and family.__name__ == "layout":
            continue
        for options in dict.fromkeys(crossing.options(sample, family.__name__ == "errors")):
            yield Case(sample.input, options, family.__name__, layout, sample.probe)


class _Crossing:
    def __init__(self, sampler: Sampler, support: Support) -> None:
        self.sampler = sampler
        self.required: dict[str, Any] = dict(support.requires_options or {})
        self.basic = _product({name: both for name, both in _BASIC.items() if name in support.options})
        self.extra = [name for name in _EXTRA if name in support.options]
        self.fills = "fill_value" in support.options

    def options(self, sample: Sample, bad: bool) -> Iterator[Options]:
        for chosen in self._choices(sample):
            yield Options(**{**chosen, **self._sizing(sample, chosen), **self.required}, dim=sample.dim)
        if bad and "size" in self.extra and sample.dim == 0.5:
            yield Options(**self.required, size=-1)

    def _choices(self, sample: Sample) -> Iterator[dict[str, Any]]:
        if sample.calls == EVERY_COMBINATION:
            extras = _product(dict.fromkeys(self.extra, (False, True)))
            yield from ({**basic, **extra} for basic in self.basic for extra in extras)
            return
        if sample.probe == "huge":
            yield from (basic for basic in self.basic if basic.get("sorted", True))
            yield from ({name: True} for name in self.extra if name == "return_index")
            return
        chance, deck = self.sampler.random.random, (sample.dim is None, int(math.log10(_length(sample) + 1)))
        others = range(1, len(self.basic)) or range(1)
        # The first call asks for everything, since that shows the most.
        picks = [0, *(self.sampler.deal(others, deck) for _ in range(sample.calls - 1))]
        if sample.calls >= len(self.basic):
            picks = list(range(len(self.basic)))
        yield from (self.basic[pick] for pick in picks)
        further = sample.calls / 2 if _length(sample) < 30_000 else sample.calls / 5
        for _ in range(int(further + chance()) if self.extra else 0):
            basic = self.basic[self.sampler.deal(range(len(self.basic)), deck)]
            surely = self.sampler.deal(self.extra)
            yield {**basic, **{name: name == surely or chance() < _EXTRA[name] for name in self.extra}}

    def _sizing(self, sample: Sample, chosen: dict[str, Any]) -> dict[str, Any]:
        """A `size` below, at or above the likely number of uniques, and something to fill with."""
        if not chosen.get("size"):
            return {"size": None}
        n, dtype = _length(sample), sample.input.dtype
        k = sample.input.k if isinstance(sample.input, Drawn) else n
        fills: list[float] = [
            0,
            1,
            *([] if dtype == "bool" else [7]),
            *([-1] if dtype.startswith("int") else []),
        ]
        fills += [-1.5, math.inf] if dtype.startswith("float") and "float8" not in dtype else []
        size = self.sampler.random.choice((0, 1, k // 2, max(k - 1, 0), k, k + 1, n, n + 3))
        return {"size": size, "fill_value": self.sampler.random.choice(fills) if self.fills else 0}


def _product(choices: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def _length(sample: Sample) -> int:
    shape = sample.input.shape
    return shape[sample.dim] if sample.dim in range(-len(shape), len(shape)) else math.prod(shape)


def arrange(found: Sequence[Case], profile: Profile, compilation: int, seed: int) -> list[Case]:
    """The cases that `profile` has time for: a cross-section first, then the rest by size."""
    limit = profile.calls[compilation]
    if limit is not None:
        return sorted(_cross_section(found, limit, seed), key=_scale)
    first = set(_cross_section([case for case in found if case.elements < 10**5], _FIRST_LOOK, seed))
    return sorted(found, key=lambda case: (case not in first, _scale(case)))


def fits(case: Case, profile: Profile, compilation: int) -> bool:
    if case.probe == "huge":
        return profile.huge
    slices = 0 if case.mode == "flat" or case.family == "errors" else case.input.shape[case.options.dim or 0]
    if compilation and slices and case.elements > 300 * slices and not profile.huge:
        return False  # compile time grows with the width
    return case.elements <= profile.max_elements and slices <= profile.max_slices


def _scale(case: Case) -> int:
    return case.elements.bit_length() // 3


def ration(found: Sequence[Case], support: Support, seed: int) -> list[Case]:
    """Of the cases that ask for an inverse where `support` calls it costly, only a cross-section."""
    limit = support.costly_inverse
    costly = [
        case for case in found if limit is not None and case.options.return_inverse and case.elements > limit
    ]
    dropped = set(costly) - set(
        _cross_section([case for case in costly if case.elements <= 5000], _COSTLY, seed)
    )
    return [case for case in found if case not in dropped]


def _cross_section(found: Sequence[Case], limit: int, seed: int) -> list[Case]:
    """At most `limit` cases, taken in turn from every family, mode, probe and scale."""
    if len(found) <= limit:
        return list(found)
    shuffled = list(range(len(found)))
    random.Random(seed).shuffle(shuffled)
    strata: dict[tuple[object, ...], list[int]] = {}
    for position in shuffled:
        case = found[position]
        kind = case.input.dtype if case.family == "special" else (case.probe, _scale(case) // 2)
        strata.setdefault((case.family, case.mode, kind), []).append(position)
    turns = (position for turn in itertools.zip_longest(*strata.values()) for position in turn)
    taken = itertools.islice((position for position in turns if position is not None), limit)
    return [found[position] for position in sorted(taken)]
