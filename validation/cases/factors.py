"""The factor model: what kernels switch algorithm on, and cases that cover its combinations at every size."""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from uniqbench.impls.arrays import finfo, numpy_dtype, part_dtype

from ..settings import Profile, Target
from . import layouts, palettes, patterns, specials
from .covering import Row, cover
from .model import Case
from .sampler import FAVOURITES, WIDTHS, Sample, Sampler

if TYPE_CHECKING:
    from .scope import Scope

Levels = Mapping[str, tuple[Any, ...]]
"""For each factor, its levels, the plainest first."""
Triple = tuple[str, str, str, Any]
"""A mode, a size class, and a factor with one of its levels."""


class Strength(IntEnum):
    """What is covered within one size class and mode. Each includes the ones before."""

    NOTHING = 0
    LEVELS = 1
    PACKING = 2
    """The pairs in `_PACKING`, with the favourite dtypes."""
    PAIRS = 3
    """Every pair of `_PAIRED`, likewise."""
    DTYPE_PAIRS = 4
    TRIPLES = 5
    """Those of `_TRIPLES`."""


class Size(NamedTuple):
    """Numbers of elements, or of slices. Each range runs from just past a power of two to a whole tile."""

    name: str
    least: int
    most: int
    flat: int
    dim: int
    """The strength in each mode. Libraries take microseconds for a slice, and nanoseconds for an element."""


SIZES = (
    Size("2^4", 17, 48, Strength.PAIRS, Strength.PAIRS),
    Size("2^9", 513, 1280, Strength.PAIRS, Strength.DTYPE_PAIRS),
    Size("2^12", 4097, 4608, Strength.DTYPE_PAIRS, Strength.PAIRS),
    Size("2^14", 16_385, 20_480, Strength.PAIRS, Strength.NOTHING),
    Size("2^15", 32_769, 34_816, Strength.PAIRS, Strength.PAIRS),
    Size("2^16", 65_537, 69_632, Strength.PAIRS, Strength.NOTHING),
    Size("2^17", 131_073, 135_168, Strength.TRIPLES, Strength.PACKING),
    Size("2^18", 262_145, 270_336, Strength.DTYPE_PAIRS, Strength.NOTHING),
    Size("2^19", 524_289, 540_672, Strength.LEVELS, Strength.NOTHING),
    Size("2^20", 1_075_200, 1_081_344, Strength.PAIRS, Strength.LEVELS),
    Size("2^22", 4_194_305, 4_325_376, Strength.LEVELS, Strength.NOTHING),
)
WIDTH_CLASSES = {"1": 1, "2": 2, "3": 3, "4": 4, "5-8": 8, "9-16": 16, "17-64": 64, "65+": math.inf}
MOST_ELEMENTS = 10**7
_CHEAP_ELEMENTS = 1_250_000
"""Wider inputs are not paired, and get the least width of their class."""
_TRIES = 8
"""Of the greedy search, where each row that it saves is worth seconds."""
_SHAPES = {
    "flat": ((1, None), (2, None), (3, None), (4, None)),
    "dim": ((2, 0), (2, 1), (2, -1), (3, 0), (3, 1), (3, -1), (1, 0)),
}
"""A rank and a dim."""
_UNIQUES = ("one", "few", "hundreds", "thousands", "a tenth", "a quarter", "all")
_VALUES = ("from zero", "around zero", "far from zero", "gaps", "32 bits", "48 bits", "high bits", "any bits")
_ORDERS = ("shuffled", "ascending", "descending", "runs", "zipf", "late_variety", "periodic")
_SPECIALS = ("none", "near", "far", "extreme", *specials.CONTENT_TAGS)
_PLACES = ("nowhere", "start", "throughout", "late", "end")
_PACKING = (
    *(("dtype", "width"), ("dtype", "values"), ("dtype", "special"), ("width", "values")),
    *(("width", "outputs"), ("uniques", "outputs")),
)
_PAIRED = ("dtype", "width", "columns", "uniques", "values", "order", "special", "where", "outputs", "option")
_TRIPLES = (
    *(("dtype", "special", "uniques"), ("dtype", "special", "values"), ("special", "values", "where")),
    *(("dtype", "uniques", "outputs"), ("layout", "dtype"), ("layout", "outputs"), ("layout", "option")),
)
_PLAIN = ("shape", "layout", "outputs", "option")
"""The factors whose other levels can hide a fault, or turn a fast path off."""
_CLASSICS = (
    {"dtype": "int64", "uniques": "all", "values": "any bits", "order": "shuffled", "special": "near"},
    {"dtype": "int64", "uniques": "thousands", "values": "from zero", "special": "extreme", "where": "late"},
    {"dtype": "int32", "uniques": "a tenth", "values": "around zero", "order": "shuffled", "width": "3"},
    {"dtype": "uint8", "uniques": "hundreds", "values": "any bits", "width": "3"},
    {"dtype": "float32", "uniques": "few", "special": "nan"},
    {"dtype": "float64", "uniques": "a quarter", "values": "32 bits", "special": "negative-zero"},
)
"""What most often leaves a fast path, tried in a plain call at every size."""


def offered(target: Target, dtypes: Sequence[str], mode: str, skipped: Set[str]) -> Levels:
    """The levels that the target's declaration and the `skipped` tags leave. Widths are still exact."""
    definition, support = target.definition, target.support
    free = support.options - (support.requires_options or {}).keys()
    every = [o for o in definition.operator.optional_outputs.values() if o in free]
    outputs = [o for o in definition.switches if o in every]
    together = [c for n in range(len(outputs), -1, -1) for c in itertools.combinations(outputs, n)]
    if rare := [o for o in definition.rare_options if o in every and o not in definition.option_values]:
        together.append((*outputs, *rare))
    others = [o for o in (*definition.switches, *definition.rare_options) if o in free and o not in outputs]
    defaults = definition.operator.options_type._field_defaults
    views = [
        v
        for v in layouts.VIEWS
        if v not in layouts.SELF_OVERLAPPING and layouts.expressible(v, target.library)
    ]
    widths = (target.conventions.width,) if target.conventions.width else WIDTHS
    return {
        "dtype": tuple(sorted(dtypes, key=(*FAVOURITES, *dtypes).index)),
        "shape": tuple(s for s in _SHAPES[mode] if mode == "dim" or s[0] in definition.flat_ranks),
        **({"width": widths, "columns": ("all", "first", "last")} if mode == "dim" else {}),
        "uniques": _UNIQUES,
        "values": _VALUES,
        "order": _ORDERS,
        "special": tuple(special for special in _SPECIALS if special not in skipped),
        "where": _PLACES,
        "layout": ("contiguous", *views * ("view" not in skipped)),
        "outputs": tuple(together),
        "option": ((), *((o, v) for o in others for v in definition.option_values.get(o, [not defaults[o]]))),
    }


def clash(size: Size, row: Row) -> bool:
    """Whether two of the row's levels rule each other out, or would make one of them meaningless."""
    dtype, uniques, order, special = map(row.get, ("dtype", "uniques", "order", "special"))
    width, where, rank = row.get("width"), row.get("where"), row.get("shape", (None,))[0]
    return bool(
        (dtype and uniques and _counts(uniques, size.most)[0] > _capacity(dtype))
        or (dtype and row.get("values", _VALUES[0]) not in _values_of(dtype))
        or (dtype and special and special not in _specials_of(dtype))
        or (special and where and (special == "none") != (where == "nowhere"))
        or (special == "none" and width and WIDTH_CLASSES[width] > 8)  # wide slices must nearly match
        or (uniques == "one" and order not in (None, "shuffled"))
        or (uniques == "all" and order not in (None, *_ORDERS[:3]))
        or (width == "1" and row.get("columns", "all") != "all")
        or (rank == 1 and (width not in (None, "1") or row.get("layout") in ("transposed", "padded")))
        or (rank == 3 and width in ("1", "2", "3"))  # so that a slice has two dims of its own
        or (rank in (1, 2) and row.get("layout") == "channels-last")
    )


def _counts(uniques: str, n: int) -> tuple[int, int]:
    """The least and the most uniques among `n` entries."""
    ranges = (1, 1), (2, 16), (17, 513), (514, 8193), (n // 32, n // 8), (n // 4, n // 2), (n, n)
    return ranges[_UNIQUES.index(uniques)]


@functools.cache
def _capacity(dtype: str) -> int:
    """How many distinct values `palettes.counted` can make in every range."""
    part = part_dtype(dtype)
    if dtype == "bool":
        return 2
    return int(2 ** (8 * part.itemsize - 1 if part.kind in "iu" else finfo(part).nmant + 1))


@functools.cache
def _values_of(dtype: str) -> Sequence[str]:
    part = part_dtype(dtype)
    lacks = {
        "gaps": part.kind not in "iu" or part.itemsize < 4,
        "32 bits": part.itemsize < 8,
        "48 bits": part.kind not in "iu" or part.itemsize < 8,
        "high bits": part.kind not in "iu",
        "around zero": part.kind == "u",
    }
    return _VALUES[:1] if dtype == "bool" else [values for values in _VALUES if not lacks.get(values)]


def _specials_of(dtype: str) -> Sequence[str]:
    return _SPECIALS[:2] if dtype == "bool" else (*_SPECIALS[:3], *specials.groups(dtype))


def _class_of(width: int) -> str:
    return next(name for name, most in WIDTH_CLASSES.items() if width <= most)


@functools.cache
def _design(
    taken: tuple[tuple[str, Any], ...], size: Size, strength: int, cap: float, seed: int
) -> list[Row]:
    levels, rng = dict(taken), random.Random(f"{seed} {size.name}")
    levels["uniques"] = [name for name in _UNIQUES if 0 < _counts(name, size.least)[0] <= size.least]
    paired = {factor: levels[factor] for factor in _PAIRED if factor in levels}
    plain = {factor: levels[factor][0] for factor in _PLAIN}
    preferred = set(plain.items())
    if widths := levels.get("width"):
        levels["width"], paired["width"], short = (
            list(dict.fromkeys(_class_of(width) for width in widths if width * size.most <= limit))
            for limit in (cap, min(cap, _CHEAP_ELEMENTS), min(cap, 3 * size.most))
        )
        narrow = short[-2:] or levels["width"][:1]
        preferred |= {("width", name) for name in narrow}
        plain |= {"width": narrow[0]} if narrow else {}
    favourites = [dtype for dtype in levels["dtype"] if dtype in FAVOURITES] or levels["dtype"]
    usual = paired | {"dtype": favourites}
    groups = [{factor: values} for factor, values in levels.items()]
    if strength >= Strength.PACKING:
        groups += [{factor: usual[factor] for factor in pair if factor in usual} for pair in _PACKING]
        integers = [dtype for dtype in favourites if "int" in dtype]  # a far value would hide their range
        groups.append({"dtype": integers, "values": levels["values"], "special": ("near",)})
    if strength >= Strength.PAIRS:
        among = paired if strength >= Strength.DTYPE_PAIRS else usual
        groups += [{factor: among[factor] for factor in pair} for pair in itertools.combinations(among, 2)]
        groups.append({"dtype": levels["dtype"], "special": ("extreme", "nan")})
    if strength >= Strength.TRIPLES:
        groups += [{factor: usual.get(factor, levels[factor]) for factor in group} for group in _TRIPLES]
    wanted = [dict(zip(g, values, strict=True)) for g in groups for values in itertools.product(*g.values())]
    wanted.sort(key=lambda row: (-len(row), rng.random()))
    classics = [plain | {f: v for f, v in each.items() if v in levels.get(f, ())} for each in _CLASSICS]
    tries = _TRIES if strength == Strength.LEVELS and size.least > 10**6 else 1
    rules = classics + wanted, functools.partial(clash, size), preferred, rng
    return min((list(cover(levels, *rules)) for _ in range(tries)), key=len)


def _strength(size: Size, mode: str, scope: Scope, profile: Profile) -> int:
    if size.most > (profile.max_elements if mode == "flat" else profile.max_slices):
        return Strength.NOTHING
    more = profile.effort > 1 or (scope.one_mode and (mode == "flat" or size.most < 10**6))
    strength = (size.flat if mode == "flat" else size.dim) + more
    return strength if profile.calls[0] is None else min(strength, Strength.LEVELS)


def _rows(scope: Scope, profile: Profile, seed: int, most: int) -> Iterator[tuple[str, Size, int, Row]]:
    cap = min(MOST_ELEMENTS, profile.max_elements)
    for (mode, levels), size in itertools.product(scope.taken.items(), SIZES):
        if strength := min(_strength(size, mode, scope, profile), most):
            for row in _design(tuple(levels.items()), size, strength, cap, seed):
                yield mode, size, strength, row


def cases(target: Target, scope: Scope, profile: Profile, seed: int) -> Iterator[Case]:
    sampler = Sampler(f"{seed} factors", scope.dtypes, True, 1)
    for mode, size, strength, row in _rows(scope, profile, seed, Strength.TRIPLES):
        n = sampler.deal((size.least, size.most, 0, 0), mode) or sampler.random.randint(size.least, size.most)
        levels = scope.taken[mode]
        widths = [w for w in levels.get("width", (1,)) if _class_of(w) == row.get("width", "1")]
        cheap = [w for w in widths if w * n <= min(_CHEAP_ELEMENTS, profile.max_elements)]
        case = build(target, sampler, row | {"width": sampler.deal(cheap or widths[:1])}, n)
        yield replace(case, levels=(("size", size.name), *row.items()))
        cheap_call = size.most < (300_000 if mode == "flat" else 5000)
        if row["option"] and strength > Strength.LEVELS and cheap_call:  # the option may hide a fault
            outputs = dict.fromkeys(levels["outputs"][0], True) | dict(target.support.requires_options or {})
            yield replace(case, options=target.definition.options(case.dim, **outputs))


def build(target: Target, sampler: Sampler, row: Row, n: int) -> Case:
    """The call that a row describes, on about `n` elements or slices. Its width is exact."""
    dtype, (rank, dim), definition = row["dtype"], row["shape"], target.definition
    if dim is None:
        across = [(), (7,), (2, 3), (2, 2, 2)][rank - 1]
        step = math.prod(across)
        shape = [-(-n // step) if n < 2 ** (n.bit_length() - 1) + step else n // step, *across]
        n = math.prod(shape)
    else:
        inner = next((divisor for divisor in (3, 2) if row["width"] % divisor == 0), 1)
        shape = [[], [row["width"]], [row["width"] // inner, inner]][rank - 1]
        shape.insert(dim % rank, n)
    least, most = (min(count, n, _capacity(dtype)) for count in _counts(row["uniques"], n))
    edges = [2**power + step for power in range(22) for step in (0, 1) if least <= 2**power + step <= most]
    k = sampler.random.choice([*edges, *(sampler.random.randint(least, most) for _ in range(3))])
    palette = palettes.counted, (row["values"], row.get("columns", "all"))
    data = sampler.drawn(dtype, shape, dim, k, palette, getattr(patterns, row["order"]))
    if row["special"] != "none":
        column = 0 if row.get("columns") == "last" else -1  # one that has not varied so far
        data = replace(data, odd=(row["where"], *_odd_bits(row["special"], dtype, sampler.random), column))
    chosen = dict.fromkeys(row["outputs"], True) | dict([row["option"]] if row["option"] else [])
    chosen = definition.concrete(chosen, Sample(data, dim), sampler, target.support)
    options = definition.options(dim, **chosen | dict(target.support.requires_options or {}))
    return Case(data, options, "factors", row["layout"], others=definition.other_inputs(data, dim))


def _odd_bits(special: str, dtype: str, rng: random.Random) -> tuple[tuple[int, ...], bool]:
    """Bit patterns, and whether they flip an element's bits rather than replace them."""
    size, groups = 8 * part_dtype(dtype).itemsize, specials.groups(dtype)
    sign, whole = 2 ** (size - 1), numpy_dtype(dtype).kind in "biu"
    if special == "near":
        return (1,), True
    if special == "negative-zero":
        return (sign, 0), False
    if special == "far":
        pool = [sign, sign >> 1, 2 ** (size // 2)] if whole else [sign, sign >> 3]
    elif special == "extreme":
        ends = (
            [sign - 1, sign, 2 * sign - 1, 0] if whole else sorted(groups["extreme"], key=sign.__rmod__)[-2:]
        )
        pool = [*ends, rng.choice(groups.get("sentinel", ends))]
    else:
        pool = list(groups[special])
    chosen = rng.sample(pool, min(len(pool), 5))
    if special != "far" and "negative-zero" in groups:  # they seldom turn a path off, so they come along
        chosen += [sign, 0, *(groups.get(kind, (0,))[0] for kind in ("inf", "subnormal") if size <= 16)]
    return tuple(chosen), special == "far"


def triples(case: Case) -> set[Triple]:
    return {(case.mode, case.levels[0][1], *level) for level in case.levels[1:]}


def feasible(scope: Scope, profile: Profile) -> set[Triple]:
    """The triples that a run without limits on its cases would reach."""
    rows = _rows(scope, Profile(effort=profile.effort), 0, Strength.LEVELS)
    return {(mode, size.name, *level) for mode, size, _, row in rows for level in row.items()}
