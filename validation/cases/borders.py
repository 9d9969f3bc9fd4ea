"""Cases aimed at the borders between a kernel's threads, tiles and blocks.

Runs, NaNs and zeros go on every likely cut of one input. A break in a sorted order must be the only one, or a
test for sorted input would notice another. So it goes on a cut that many ways to divide the work share.
"""

from __future__ import annotations

import abc
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from uniqbench.impls.arrays import part_dtype

from ..settings import Profile, Target
from . import cuts, factors, specials
from .covering import Row
from .design import Triple
from .edited import Edited
from .input_factors import InputFactors, Levels
from .inputs import Drawn
from .model import Case
from .sampler import COMMON_DTYPES, Sampler
from .scope import Scope


class Border(abc.ABC):
    """What an input has on and beside its cuts: one level of the factor `border`."""

    special = "none"
    """The level of the factor `special` that the kernel must take, and the dtype must have."""
    orders: ClassVar[tuple[str, ...]] = ("ascending",)
    uniques: ClassVar[tuple[str, ...]] = ("thousands",)
    values: ClassVar[tuple[str, ...]] = ()
    """The levels of the factor `values` that it needs. Empty if any will do."""

    def length(self, aligned: int, sampler: Sampler) -> int:
        """Half of the lengths leave a remainder, so that floor and ceiling division cut differently."""
        return aligned + sampler.deal((0, 0, 5, 23), self)

    @abc.abstractmethod
    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        """`data` is the case's first input."""


@dataclass(frozen=True)
class Pairs(Border):
    """Two special entries, one on each side of a cut."""

    special: str = field()
    where: str
    orders = ("shuffled", "ascending", "runs")
    uniques = ("few", "thousands", "all")

    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        sign = 2 ** (8 * part_dtype(data.dtype).itemsize - 1)
        if self.special == "nan":  # equal bits, and yet different entries
            bits = (int(np.array(np.nan, part_dtype(data.dtype)).view(f"u{sign.bit_length() // 8}")),) * 2
        elif self.special == "extreme":
            bits = _least_and_greatest(data.dtype, "extreme")
        else:
            bits = 0, (1 if self.special == "near" else sign)
        flip = self.special in ("near", "far")
        return replace(case, input=Edited.of(data, cuts.straddle, case.dim, self.where, bits, flip))


@dataclass(frozen=True)
class InOrder(Border):
    """Runs of special entries where a sort puts them, so that a path for sorted input meets them."""

    special: str = field()
    uniques = ("few", "thousands", "all")
    values = ("from zero",)

    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        sign = 2 ** (8 * part_dtype(data.dtype).itemsize - 1)
        first: tuple[int, ...] = ()
        last: tuple[int, ...] = ()
        if self.special == "nan":  # positive ones, which come last by their bits too
            last = tuple(sorted(bits for bits in specials.groups(data.dtype)["nan"] if bits <= sign))[-2:]
        elif self.special == "negative-zero":
            first = sign, 0
        else:
            least, greatest = _least_and_greatest(data.dtype, self.special)
            first, last = (least,), (greatest,)
        return replace(case, input=Edited.of(data, cuts.replace_ends, case.dim, first, last))


def _least_and_greatest(dtype: str, special: str) -> tuple[int, int]:
    """As bit patterns."""
    pool = specials.groups(dtype)[special]
    numbers = specials.from_bits(pool, dtype)
    return pool[numbers.argmin()], pool[numbers.argmax()]


@dataclass(frozen=True)
class RunEnds(Border):
    """Runs that end at these distances from the cuts. If shuffled, they do so once they are sorted."""

    shifts: tuple[int, ...]
    shuffled: bool = False

    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        seed = data.seed if self.shuffled else None
        return replace(case, input=Edited.of(data, cuts.end_runs, case.dim, self.shifts, seed))


@dataclass(frozen=True)
class Segments(Border):
    """Segments that end at these distances from the cuts, amid values that they share."""

    shifts: tuple[int, ...]
    orders = ("shuffled", "ascending", "runs")
    uniques = ("few", "hundreds")

    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        assert own.divide
        return own.divide(case, np.sort(np.add.outer(cuts.likely_cuts(case.length), self.shifts), axis=None))


@dataclass(frozen=True)
class Break(Border):
    """The one break in a sorted order, `shift` entries after the first of so many equal `parts`."""

    parts: int = 2
    shift: int = 0
    remainder: int = 0
    """Added to a length that the parts divide. With -1, kernels that round up still cut at the break."""
    whole_range: bool = False
    """Whether each side has the whole range. Otherwise the step back is too small for a sample to see."""
    uniques = ("few", "thousands", "a quarter", "all")

    def length(self, aligned: int, sampler: Sampler) -> int:
        return aligned - aligned % (8 * self.parts) + self.remainder

    def cut(self, n: int) -> int:
        return (n - self.remainder) // self.parts + self.shift

    def apply(self, case: Case, data: Drawn, own: InputFactors) -> Case:
        n = case.length
        overlap = n if self.whole_range else n // data.k + 1
        return replace(case, input=Edited.of(data, cuts.restart, case.dim, self.cut(n), overlap))


@dataclass(frozen=True)
class DescendingBreak(Break):
    orders = ("descending",)


@dataclass(frozen=True)
class TileBreak(Break):
    """At the largest power of `base`, which is a multiple of every smaller one."""

    base: int = 2

    def cut(self, n: int) -> int:
        return int(max(self.base**power for power in range(32) if self.base**power < n - 1))


BORDERS: dict[str, Border] = {
    "NaNs at the cuts": Pairs("nan", "at the cuts"),
    "NaNs everywhere": Pairs("nan", "everywhere"),
    "both zeros at the cuts": Pairs("negative-zero", "at the cuts"),
    "both zeros everywhere": Pairs("negative-zero", "everywhere"),
    "twins but for the lowest bit at the cuts": Pairs("near", "at the cuts"),
    "twins but for the highest bit at the cuts": Pairs("far", "at the cuts"),
    "the only extremes at n/2": Pairs("extreme", "at n/2"),
    "NaNs in sorted order": InOrder("nan"),
    "both zeros in sorted order": InOrder("negative-zero"),
    "infinities in sorted order": InOrder("inf"),
    "extremes in sorted order": InOrder("extreme"),
    "runs end before the cuts": RunEnds((-1,)),
    "runs end on the cuts": RunEnds((0,)),
    "runs end after the cuts": RunEnds((1,)),
    "lone entries beside the cuts": RunEnds((-1, 0, 1)),
    "groups end before the cuts": RunEnds((-1,), shuffled=True),
    "groups end on the cuts": RunEnds((0,), shuffled=True),
    "groups end after the cuts": RunEnds((1,), shuffled=True),
    "segments end before the cuts": Segments((-1,)),
    "segments end on the cuts": Segments((0,)),
    "segments end after the cuts": Segments((1,)),
    "empty segments on the cuts": Segments((0, 0, 0)),
    "two sorted halves": Break(whole_range=True),
    "break at n/2": Break(),
    "break before n/2": Break(shift=-1),
    "break after n/2": Break(shift=1),
    "break at n/2, rounded up": Break(remainder=-1),
    "break at n/2, rounded down": Break(remainder=1),
    "break at n/2, descending": DescendingBreak(),
    "break at n/3": Break(parts=3),
    "break at n/3, rounded up": Break(parts=3, remainder=-1),
    "break at n/5": Break(parts=5),
    "break at n/7": Break(parts=7),
    "break at a power of two": TileBreak(base=2),
    "break at a power of ten": TileBreak(base=10),
}
_MAIN_BORDERS = (
    "NaNs at the cuts",
    "NaNs everywhere",
    "both zeros at the cuts",
    "both zeros everywhere",
    "NaNs in sorted order",
    "both zeros in sorted order",
    "runs end after the cuts",
    "segments end on the cuts",
    "break at n/2",
)


class BorderStrength(IntEnum):
    """What is covered within one size class and mode. Each includes the ones before."""

    NOTHING = 0
    MAIN = 1
    """The main borders, with each common dtype."""
    LEVELS = 2
    """Every border."""
    PAIRS = 3
    """Every border with each common dtype, and the main ones with every dtype and with every option."""


_STRENGTHS = {
    ("flat", 9): (BorderStrength.PAIRS, BorderStrength.LEVELS),
    ("flat", 12): (BorderStrength.PAIRS, BorderStrength.PAIRS),
    ("flat", 15): (BorderStrength.PAIRS, BorderStrength.LEVELS),
    ("flat", 17): (BorderStrength.PAIRS, BorderStrength.PAIRS),
    ("flat", 18): (BorderStrength.LEVELS, BorderStrength.LEVELS),
    ("flat", 20): (BorderStrength.LEVELS, BorderStrength.MAIN),
    ("dim", 9): (BorderStrength.PAIRS, BorderStrength.LEVELS),
    ("dim", 12): (BorderStrength.PAIRS, BorderStrength.PAIRS),
    ("dim", 15): (BorderStrength.PAIRS, BorderStrength.LEVELS),
    ("dim", 17): (BorderStrength.LEVELS, BorderStrength.MAIN),
}
"""For a mode and a length past this power of two: the strength in a full profile, and in a shorter one."""
_WIDTHS = (2, 3, 4, 9)
_MAX_CHEAP_ELEMENTS = 150_000
"""Only the narrowest of the widths may make an input larger than this."""


def cases(target: Target, scope: Scope, profile: Profile, seed: int) -> Iterator[Case]:
    sampler = Sampler(f"{seed} borders", scope.dtypes, takes_dim=True, effort=1)
    own = target.definition.input_factors
    for (mode, power), (full, short) in _STRENGTHS.items():
        # n/2 is then a cut for 2, 4, 6, 8, 12, 16, 18, 24, 32... threads, however they round.
        aligned = 9 * 2 ** (power - 3)
        if mode not in scope.accepted or aligned > profile.max_length(mode):
            continue
        levels = scope.accepted[mode]
        for name, fixed in _combinations(levels, own, full if profile.is_full else short, sampler):
            border = BORDERS[name]
            n = border.length(aligned, sampler)
            row = _row(border, fixed, levels, own, n, sampler)
            case = factors.build(target, sampler, row, n)
            assert isinstance(case.input, Drawn)
            case = border.apply(case, case.input, own)
            yield replace(case, family="borders", levels=(("size", f"2^{power}"), ("border", name)))


def feasible(target: Target, scope: Scope) -> set[Triple]:
    """The triples that a run without limits on its cases would reach."""
    return {
        (mode, f"2^{power}", "border", name)
        for mode, power in _STRENGTHS
        if mode in scope.accepted
        for name in BORDERS
        if _dtypes(BORDERS[name], scope.accepted[mode], target.definition.input_factors)
    }


def _dtypes(border: Border, levels: Levels, own: InputFactors) -> list[str]:
    """Those in which the kernel can be given this border."""
    takes_offsets = own.divide is not None and levels["shape"][0] == (1, None)
    if border.special not in levels["special"] or (isinstance(border, Segments) and not takes_offsets):
        return []
    return [
        dtype
        for dtype in levels["dtype"]
        if not factors.has_conflict({"dtype": dtype, "special": border.special}, 1)
    ]


def _combinations(
    levels: Levels, own: InputFactors, strength: BorderStrength, sampler: Sampler
) -> Iterator[tuple[str, Row]]:
    """The borders that `strength` asks for, each with the levels that it is to meet."""
    for name, border in BORDERS.items():
        if not (dtypes := _dtypes(border, levels, own)):
            continue
        common = [dtype for dtype in dtypes if dtype in COMMON_DTYPES] or dtypes
        is_main = name in _MAIN_BORDERS
        if is_main and strength >= BorderStrength.PAIRS:
            yield from ((name, {"dtype": dtype}) for dtype in dtypes)
            for option in levels["option"][1:]:
                yield name, {"dtype": sampler.deal(common, name), "option": option}
        elif is_main or strength >= BorderStrength.PAIRS:
            yield from ((name, {"dtype": dtype}) for dtype in common)
        elif strength >= BorderStrength.LEVELS:
            yield name, {"dtype": sampler.deal(common, name)}


def _row(border: Border, fixed: Row, levels: Levels, own: InputFactors, n: int, sampler: Sampler) -> Row:
    """A plain call. Each border takes the levels that choose a kernel's path in turn."""
    dtype = fixed["dtype"]
    widths = [width for width in levels.get("width", ()) if width in _WIDTHS] or levels.get("width", (1,))[:1]
    ranges = [v for v in levels["values"] if not factors.has_conflict({"dtype": dtype, "values": v}, n)]
    choices: dict[str, Any] = {
        "order": border.orders,
        "uniques": border.uniques,
        "values": [values for values in ranges if values in border.values] or ranges,
        "outputs": levels["outputs"],
        "width": [width for width in widths if width * n <= _MAX_CHEAP_ELEMENTS] or widths[:1],
        "columns": levels.get("columns", ()),
        **{factor: [v for v in values if v in levels[factor]] for factor, values in own.at_borders.items()},
    }
    plain = {factor: values[0] for factor, values in levels.items()}
    dealt = {factor: sampler.deal(values, border) for factor, values in choices.items() if values}
    return plain | dealt | fixed
