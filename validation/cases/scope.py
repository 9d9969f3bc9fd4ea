"""Learns from small calls what a narrow kernel takes, so that the cases can be spent there."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from ..settings import Target
from . import factors
from .covering import Row
from .input_factors import InputFactors, Levels
from .model import MODES, Case
from .sampler import COMMON_DTYPES, Sampler

_PROBED_FACTORS = (
    "dtype", "shape", "width", "layout", "other layout", "values", "special", "outputs", "option"
)  # fmt: skip
_SHORT_LENGTH = 12
_ALIGNED_LENGTH = 1024
"""For a kernel that takes only whole tiles."""


@dataclass(frozen=True)
class Scope:
    """The levels of each factor that a target accepts and refuses."""

    accepted: Mapping[str, Levels]
    """By mode. A mode that the target refuses altogether is left out."""
    refused: Mapping[tuple[str, str], tuple[Any, ...]] = field(default_factory=dict)
    """By mode and factor."""
    one_mode: bool = False
    """True if the kernel supports one mode only, which then gets the whole budget."""

    @classmethod
    def declared(cls, target: Target, dtypes: Sequence[str], skipped: Set[str] = frozenset()) -> Scope:
        if not dtypes:
            return cls({})
        modes = MODES if "dim" in target.support.options else ("flat",)
        return cls({mode: factors.declared_levels(target, dtypes, mode, skipped) for mode in modes})

    @property
    def dtypes(self) -> list[str]:
        return list(dict.fromkeys(dtype for levels in self.accepted.values() for dtype in levels["dtype"]))

    def admits(self, case: Case) -> bool:
        """If the target refused some levels of a factor, the untried levels count as refused too."""
        if case.mode not in self.accepted:
            return False
        valid = case.family != "errors"
        levels: Row = {"dtype": case.input.dtype, "layout": case.layout}
        levels |= {"shape": (len(case.input.shape), case.dim), "width": _width(case) if valid else None}
        accepted = self.accepted[case.mode]
        return all(value in accepted[f] for f, value in levels.items() if (case.mode, f) in self.refused)

    def limits(self, mode: str) -> Iterator[str]:
        """What was refused, in words."""
        for (where, factor), refused in self.refused.items():
            if where == mode:
                accepted = self.accepted[mode][factor]
                verb, levels = (
                    ("takes only", accepted) if len(accepted) < len(refused) else ("does not take", refused)
                )
                listed = ", ".join(_spell(factor, level) for level in levels)
                yield f"{verb} {listed}" if factor == "dtype" else f"{verb} {factor} {listed}"


def _width(case: Case) -> int:
    """The number of elements in a slice."""
    if case.dim is None:
        return 1
    shape = list(case.input.shape)
    del shape[case.dim]
    return math.prod(shape)


def _spell(factor: str, level: Any) -> str:
    if factor == "shape":
        return f"{level[0]}-d" + ("" if level[1] is None else f" along dim {level[1]}")
    if factor in ("outputs", "option"):
        return ("+" if factor == "outputs" else "=").join(map(str, level)) or "none"
    return str(level)


def learn(target: Target, declared: Scope, accepts: Callable[[Case], bool]) -> Scope:
    """Finds one call in each mode that the target `accepts`, then changes one factor at a time.

    If it accepts no call at all, the factors do not explain why, and the declared scope is returned.
    """
    sampler = Sampler("scope", declared.dtypes, takes_dim=True, effort=1)
    own = target.definition.input_factors
    accepted = {}
    refused = {}

    def accepts_row(row: Row) -> bool:
        return accepts(factors.build(target, sampler, row, row["n"]))

    for mode, levels in declared.accepted.items():
        if (base := next(filter(accepts_row, _plain_calls(levels, own)), None)) is None:
            continue
        known = dict(levels)
        for factor in [factor for factor in (*_PROBED_FACTORS, *own.probed) if factor in levels]:
            calls = {level: list(_calls_with(base, factor, level, known)) for level in levels[factor]}
            if rejected := tuple(
                level for level, rows in calls.items() if rows and not any(map(accepts_row, rows))
            ):
                refused[mode, factor] = rejected
                # A kernel that refuses at random may have refused every level, so one is always kept.
                known[factor] = tuple(x for x in levels[factor] if x not in rejected) or (base[factor],)
        accepted[mode] = known
    if not accepted:
        return declared
    return Scope(accepted, refused, one_mode=target.definition.takes_dim and len(accepted) == 1)


def _plain_calls(levels: Levels, own: InputFactors) -> Iterator[Row]:
    """Small calls, in the order in which a narrow kernel is most likely to accept them."""
    plain = {factor: values[0] for factor, values in levels.items()}
    plain |= {"uniques": "few", "where": "start", "n": _SHORT_LENGTH}
    widths = levels.get("width", (1,))
    dtypes = levels["dtype"]
    for choices in (
        {"dtype": dtypes, "width": widths[:4], "n": (_SHORT_LENGTH, _ALIGNED_LENGTH)},
        {"dtype": dtypes[:4], "width": widths[1:3] or widths, "shape": levels["shape"][1:]},
        {"dtype": dtypes[:4], "width": widths[1:3] or widths, "outputs": levels["outputs"][1:]},
        {"dtype": dtypes[:4], "width": widths[4:]},
        {"dtype": dtypes[:4], **{factor: levels[factor][:6] for factor in own.probed[:2]}},
    ):
        for values in itertools.product(*choices.values()):
            yield plain | dict(zip(choices, values, strict=True))


def _calls_with(base: Row, factor: str, level: Any, known: Levels) -> Iterator[Row]:
    """The base call with this level, in several dtypes: a limit in one dtype need not hold for the others."""
    depends_on_dtype = factor in ("values", "special")
    dtypes = (
        base["dtype"],
        *(dtype for dtype in known["dtype"] if depends_on_dtype or dtype in COMMON_DTYPES),
    )
    for dtype in [level] if factor == "dtype" else dict.fromkeys(dtypes):
        if not (depends_on_dtype and factors.has_conflict({"dtype": dtype, factor: level}, base["n"])):
            yield base | {"dtype": dtype, factor: level}
