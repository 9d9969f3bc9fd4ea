"""The factors that kernels switch algorithm on, their levels, and the case that a row of levels describes."""

from __future__ import annotations

import functools
import itertools
import math
import random
from collections.abc import Sequence, Set
from dataclasses import replace

from uniqbench.impls.arrays import finfo, numpy_dtype, part_dtype

from ..settings import Target
from . import layouts, palettes, patterns, specials
from .covering import Row
from .input_factors import Levels
from .model import Case
from .sampler import COMMON_DTYPES, WIDTHS, Sample, Sampler

SHARED = (
    "dtype", "shape", "width", "columns", "uniques", "values", "order", "special", "where",
    "layout", "other layout", "outputs", "option",
)  # fmt: skip
"""The factors that this module describes. An operator's own have other names."""
WIDTH_CLASSES = {"1": 1, "2": 2, "3": 3, "4": 4, "5-8": 8, "9-16": 16, "17-64": 64, "65+": math.inf}
"""Each class of slice widths, with the largest width in it."""
_SHAPES = {
    "flat": ((1, None), (2, None), (3, None), (4, None)),
    "dim": ((2, 0), (2, 1), (2, -1), (3, 0), (3, 1), (3, -1), (1, 0)),
}
"""For each mode, the levels of the factor `shape`: a rank and a dim."""
UNIQUES = ("one", "few", "hundreds", "thousands", "a tenth", "a quarter", "all", "every value")
"""With `all`, no entry repeats. With `every value`, none of an 8-bit or 16-bit integer dtype is missing."""
_VALUES = (
    "from zero", "around zero", "up to -0.0", "far from zero",
    "gaps", "32 bits", "48 bits", "high bits", "any bits",
)  # fmt: skip
_ORDERS = ("shuffled", "ascending", "descending", "runs", "zipf", "late_variety", "periodic")
_SPECIALS = ("none", "near", "far", "extreme", *specials.CONTENT_TAGS)
_PLACES = ("nowhere", "start", "throughout", "late", "end")


def declared_levels(target: Target, dtypes: Sequence[str], mode: str, skipped_tags: Set[str]) -> Levels:
    """The levels that the target declares, less those skipped. Widths are numbers here, not yet classes."""
    definition = target.definition
    support = target.support
    variable = support.options - (support.requires_options or {}).keys()
    optional_outputs = variable.intersection(definition.operator.optional_outputs.values())

    outputs = [name for name in definition.switches if name in optional_outputs]
    output_sets = [each for n in range(len(outputs), -1, -1) for each in itertools.combinations(outputs, n)]
    rare_outputs = [
        name
        for name in definition.rare_options
        if name in optional_outputs and name not in definition.option_values
    ]
    if rare_outputs:
        output_sets.append((*outputs, *rare_outputs))

    defaults = definition.operator.options_type._field_defaults
    options = [
        (name, value)
        for name in (*definition.switches, *definition.rare_options)
        if name in variable and name not in outputs
        for value in definition.option_values.get(name, [not defaults[name]])
    ]
    views = [
        view
        for view in layouts.VIEWS
        if view not in layouts.SELF_OVERLAPPING and layouts.expressible(view, target.library)
    ]
    every_layout = ("contiguous",) if "view" in skipped_tags else ("contiguous", *views)
    own = {
        factor: tuple(level for level in levels if level not in skipped_tags)
        for factor, levels in definition.input_factors.levels(support).items()
    }
    widths = (target.conventions.width,) if target.conventions.width else WIDTHS
    return {
        "dtype": tuple(sorted(dtypes, key=(*COMMON_DTYPES, *dtypes).index)),
        "shape": tuple(s for s in _SHAPES[mode] if mode == "dim" or s[0] in definition.flat_ranks),
        **({"width": widths, "columns": ("all", "first", "last")} if mode == "dim" else {}),
        "uniques": UNIQUES,
        "values": tuple(v for v in _VALUES if v != "up to -0.0" or "negative-zero" not in skipped_tags),
        "order": _ORDERS,
        "special": tuple(special for special in _SPECIALS if special not in skipped_tags),
        "where": _PLACES,
        "layout": every_layout,
        **({"other layout": every_layout} if len(definition.operator.inputs) > 1 else {}),
        "outputs": tuple(output_sets),
        "option": ((), *options),
        **own,
    }


def has_conflict(row: Row, max_length: int) -> bool:
    """Whether two of the row's levels rule each other out, or would make one of them meaningless."""
    dtype, uniques, order, special = map(row.get, ("dtype", "uniques", "order", "special"))
    width = row.get("width")
    where = row.get("where")
    rank = row["shape"][0] if "shape" in row else None
    return bool(
        (dtype and uniques and unique_range(uniques, max_length)[0] > _capacity(dtype, uniques))
        or (uniques == "every value" and dtype and _capacity(dtype, uniques) > max_length)
        or (uniques == "every value" and row.get("values", "any bits") != "any bits")
        or (dtype and row.get("values", _VALUES[0]) not in _values_of(dtype))
        or (dtype and special and special not in _specials_of(dtype))
        or (special and where and (special == "none") != (where == "nowhere"))
        or (special == "none" and width and WIDTH_CLASSES[width] > 8)  # wide slices must nearly match
        or (uniques == "one" and order not in (None, "shuffled"))
        or (uniques in ("all", "every value") and order not in (None, "shuffled", "ascending", "descending"))
        or (width == "1" and row.get("columns", "all") != "all")
        or (rank == 1 and (width not in (None, "1") or row.get("layout") in ("transposed", "padded")))
        or (rank == 3 and width in ("1", "2", "3"))  # so that a slice has two dims of its own
        or (rank in (1, 2) and row.get("layout") == "channels-last")
    )


def unique_range(uniques: str, n: int) -> tuple[int, int]:
    """The minimum and maximum number of uniques that this level gives `n` entries."""
    ranges = (1, 1), (2, 16), (17, 513), (514, 8193), (n // 32, n // 8), (n // 4, n // 2), (n, n)
    return (2**8, 2**16) if uniques == "every value" else ranges[UNIQUES.index(uniques)]


@functools.cache
def _capacity(dtype: str, uniques: str) -> int:
    """How many distinct values `palettes.counted` can make in every range that goes with this level."""
    part = part_dtype(dtype)
    if uniques == "every value":
        return 256**part.itemsize if part.kind in "iu" and part.itemsize <= 2 else 0
    if dtype == "bool":
        return 2
    return int(2 ** (8 * part.itemsize - 1 if part.kind in "iu" else finfo(part).nmant + 1))


@functools.cache
def _values_of(dtype: str) -> Sequence[str]:
    """The levels of the factor `values` that the dtype can have."""
    part = part_dtype(dtype)
    unavailable = {
        "gaps": part.kind not in "iu" or part.itemsize < 4,
        "32 bits": part.itemsize < 8,
        "48 bits": part.kind not in "iu" or part.itemsize < 8,
        "high bits": part.kind not in "iu",
        "around zero": part.kind == "u",
        "up to -0.0": "negative-zero" not in specials.groups(dtype),
    }
    return _VALUES[:1] if dtype == "bool" else [values for values in _VALUES if not unavailable.get(values)]


def _specials_of(dtype: str) -> Sequence[str]:
    return _SPECIALS[:2] if dtype == "bool" else (*_SPECIALS[:3], *specials.groups(dtype))


def width_class(width: int) -> str:
    return next(name for name, max_width in WIDTH_CLASSES.items() if width <= max_width)


def build(target: Target, sampler: Sampler, row: Row, n: int) -> Case:
    """The case that a row describes, on about `n` elements or slices. The row's width is a number.

    Those of the operator's own factors that the row lacks get their first level.
    """
    definition = target.definition
    dtype = row["dtype"]
    rank, dim = row["shape"]
    shape = _flat_shape(rank, n) if dim is None else _sliced_shape(rank, dim, n, row["width"])
    n = math.prod(shape) if dim is None else n
    k = _number_of_uniques(row["uniques"], dtype, n, sampler.random)
    palette = palettes.counted, (row["values"], row.get("columns", "all"))
    data = sampler.drawn(dtype, shape, dim, k, palette, getattr(patterns, row["order"]))
    if row["special"] != "none":
        column = 0 if row.get("columns") == "last" else -1  # one that has not varied so far
        data = replace(data, odd=(row["where"], *odd_bits(row["special"], dtype, sampler.random), column))
    chosen = dict.fromkeys(row["outputs"], True)
    if row["option"]:
        name, value = row["option"]
        chosen[name] = value
    chosen = definition.resolve_options(chosen, Sample(data, dim), sampler, target.support)
    options = definition.options(dim, **chosen | dict(target.support.requires_options or {}))
    others = definition.other_inputs(data, dim)
    case = Case(data, options, "factors", row["layout"], others=others, other_layout=row.get("other layout"))
    own = definition.input_factors
    plain = {factor: levels[0] for factor, levels in own.levels(target.support).items()}
    return own.apply(case, plain | row, sampler)


def _number_of_uniques(uniques: str, dtype: str, n: int, rng: random.Random) -> int:
    """Often a power of two, or one more."""
    low, high = (min(count, n, _capacity(dtype, uniques)) for count in unique_range(uniques, n))
    if uniques == "every value":
        return high
    edges = [2**power + step for power in range(22) for step in (0, 1) if low <= 2**power + step <= high]
    return rng.choice([*edges, *(rng.randint(low, high) for _ in range(3))])


def _flat_shape(rank: int, n: int) -> list[int]:
    """About `n` elements: rounded down, unless that would cross the power of two below `n`."""
    trailing = [(), (7,), (2, 3), (2, 2, 2)][rank - 1]
    step = math.prod(trailing)
    just_past_a_power = n < 2 ** (n.bit_length() - 1) + step
    return [math.ceil(n / step) if just_past_a_power else n // step, *trailing]


def _sliced_shape(rank: int, dim: int, n: int, width: int) -> list[int]:
    inner = next((divisor for divisor in (3, 2) if width % divisor == 0), 1)
    shape = [[], [width], [width // inner, inner]][rank - 1]
    shape.insert(dim % rank, n)
    return shape


def odd_bits(special: str, dtype: str, rng: random.Random) -> tuple[tuple[int, ...], bool]:
    """Bit patterns, and whether they flip an element's bits rather than replace them."""
    bits = 8 * part_dtype(dtype).itemsize
    sign = 2 ** (bits - 1)
    groups = specials.groups(dtype)
    is_integer = numpy_dtype(dtype).kind in "biu"
    if special == "near":
        return (1,), True
    if special == "negative-zero":
        return (sign, 0), False
    if special == "far":
        pool = [sign, sign >> 1, 2 ** (bits // 2)] if is_integer else [sign, sign >> 3]
    elif special == "extreme":
        by_magnitude = sorted(groups["extreme"], key=lambda pattern: pattern % sign)
        ends = [sign - 1, sign, 2 * sign - 1, 0] if is_integer else by_magnitude[-2:]
        pool = [*ends, rng.choice(groups.get("sentinel", ends))]
    else:
        pool = list(groups[special])
    chosen = rng.sample(pool, min(len(pool), 5))
    # Zeros, and a narrow float's infinity and subnormal, seldom turn a fast path off, so they are added too.
    if special != "far" and "negative-zero" in groups:
        chosen += [sign, 0, *(groups.get(kind, (0,))[0] for kind in ("inf", "subnormal") if bits <= 16)]
    return tuple(chosen), special == "far"
