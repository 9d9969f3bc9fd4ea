"""The factors of the values, of the groups that the keys form, and of the reduction."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import FLOATS, REAL_DTYPES, REDUCTIONS

from ...cases import specials
from ...cases.covering import Row
from ...cases.edited import Edited
from ...cases.factors import odd_bits
from ...cases.input_factors import MAX_PAIRED_ELEMENTS, InputFactors, Levels
from ...cases.inputs import Drawn
from ...cases.model import Case
from ...cases.sampler import Sampler
from .values import CONSTANTS, SUM_BITS, crowd, drawn_values, fill_groups, scale_groups

_WIDTHS = {
    "1-d": (1,),
    "1": (1,),
    "2-4": (2, 3, 4),
    "5-16": (5, 6, 7, 8, 9, 12, 16),
    "17-63": (17, 18, 31, 33, 63),
    "32 or 64": (32, 64),
    "65-127": (65, 66, 96, 127),
    "128": (128,),
    "129-256": (129, 130, 132, 136, 192, 255, 256),
    "257-1024": (257, 260, 300, 512, 513, 768, 1024),
    "1025+": (1025, 1536, 2049, 4097),
}
"""For each level of `value width`, the numbers of columns to choose from.

Large inputs get only the first few, so the whole vectors that kernels specialise on are levels of their own.
"""
_MAX_WIDE_ELEMENTS = 5_000_000
"""While the values stay this small, `_WIDE_ROWS` meets `_ARITHMETIC`. Up to half, widths meet reductions."""
_MAX_ELEMENTS = 10**7
_SHARES = {"as the keys fall": 0, "a tenth": 0.1, "half": 0.5, "nearly all": 0.9}
"""For each level of `largest group`, the share of the rows that is moved to one key."""
_DTYPES_OF_MAGNITUDE = {
    "varies by group": ("float32", "float64", "bfloat16"),
    "sums past 32 bits": ("int32", "int64", "uint32", "uint64"),
    "sums past 53 bits": ("int64", "uint64"),
}
"""The levels of `magnitude` that only some dtypes have room for."""
_SORTED_ORDERS = ("ascending", "descending", "runs")
_NO_SPECIALS = {"special values": "none", "they fill": "nothing"}
_EXACT = {**_NO_SPECIALS, "significant bits": "exact sums", "magnitude": "ordinary"}
"""With these levels, a sum has one legal result, which any lost term or narrower type changes."""
_HUGE = {**_NO_SPECIALS, "magnitude": "huge"}
_BY_GROUP = {**_EXACT, "magnitude": "varies by group"}
"""Exposes a running total, or a fixed-point scale, that groups share."""
_ARITHMETIC = (
    {**_EXACT, "value dtype": "float32", "reduce": "sum"},
    {**_EXACT, "value dtype": "float64", "reduce": "mean"},
    {**_EXACT, "value dtype": "float16", "reduce": "sum"},
    {**_EXACT, "value dtype": "bfloat16", "reduce": "mean"},
    {**_HUGE, "value dtype": "int64", "reduce": "sum", "signs": "positive"},
    {**_HUGE, "value dtype": "int64", "reduce": "max", "signs": "negative"},
    {**_EXACT, "value dtype": "uint64", "reduce": "max", "significant bits": "all"},
    {"value dtype": "float32", "reduce": "min", "special values": "inf", "they fill": "whole groups"},
    {"value dtype": "float32", "reduce": "max", "special values": "nan", "they fill": "a few rows"},
)
"""One test for each way in which the arithmetic of a path goes wrong."""
_SHORTCUTS = (
    {**_BY_GROUP, "value dtype": "float32", "reduce": "sum"},
    {**_EXACT, "value dtype": "float32", "reduce": "sum", "magnitude": "mostly one"},
    {**_EXACT, "value dtype": "float32", "reduce": "mean", "magnitude": "mostly zero"},
    {"value dtype": "float32", "reduce": "sum", "special values": "inf", "they fill": "whole groups"},
)
"""Values that break a cheaper or more accurate way to add. They go with every path but the wide rows."""
_LONG_16_BIT_SUM = {**_HUGE, "value dtype": "uint16", "reduce": "sum"}
"""It passes 2**31 in a group of about 34,000 rows."""
_GROUPINGS = (
    {"uniques": "few", "largest group": "as the keys fall"},
    {"uniques": "hundreds", "largest group": "half"},
    {"uniques": "a tenth", "largest group": "half"},
    {"uniques": "hundreds", "largest group": "nearly all"},
    {"uniques": "hundreds", "largest group": "as the keys fall", "order": "ascending", "special": "none"},
)
"""Kernels have paths for few groups, many, a hot key and sorted keys. Each path has its own arithmetic."""
_WIDE_ROWS = {"uniques": "hundreds", "largest group": "nearly all", "value width": "129-256"}
_VIEWS = ("offset", "padded", "transposed")
"""The layouts of the values that a path for contiguous rows may mistake for its own."""


class ValueFactors(InputFactors):
    probed = ("value dtype", "value width", "reduce", "special values")
    masking = ("value width", "largest group", "special values", "significant bits")
    common = {"value dtype": ("float32", "float64", "float16", "bfloat16", "int64", "int32")}
    at_borders = {"reduce": REDUCTIONS, "value dtype": ("float32", "float64", "int64")}
    traps = (
        {**_EXACT, "value dtype": "float32", "reduce": "sum", "largest group": "half"},
        *({**_EXACT, "value dtype": "float32", "reduce": "sum", "value width": width} for width in _WIDTHS),
        {**_EXACT, "value dtype": "float64", "reduce": "mean", "largest group": "a tenth"},
        {
            **_NO_SPECIALS,
            "value dtype": "int16",
            "reduce": "sum",
            "largest group": "nearly all",
            "magnitude": "huge",
            "signs": "negative",
        },
    )

    def levels(self, support: Support) -> Levels:
        required = (support.requires_options or {}).get("reduce")
        reductions = REDUCTIONS if "reduce" in support.options else REDUCTIONS[:1]
        return {
            "reduce": (required,) if required else reductions,
            "value dtype": tuple(dict.fromkeys((*self.common["value dtype"], *REAL_DTYPES))),
            "value width": tuple(_WIDTHS),
            "magnitude": ("ordinary", "huge", "tiny", *_DTYPES_OF_MAGNITUDE, *CONSTANTS),
            "signs": ("mixed", "positive", "negative"),
            "significant bits": ("exact sums", "all"),
            "special values": ("none", "extreme", *specials.CONTENT_TAGS),
            "they fill": ("nothing", "a few rows", "scattered rows", "whole groups"),
            "largest group": tuple(_SHARES),
        }

    def elements_per_entry(self, factor: str, level: Any) -> int:
        return _WIDTHS[level][0] if factor == "value width" else 1

    def has_conflict(self, row: Row, max_length: int) -> bool:
        dtype, special, filled = map(row.get, ("value dtype", "special values", "they fill"))
        uniques = row.get("uniques")
        magnitude = row.get("magnitude")
        share = _SHARES[row.get("largest group", "as the keys fall")]
        return bool(
            (dtype and special not in (None, "none", *_special_values(dtype)))
            or (dtype and dtype.startswith(("uint", "bool")) and row.get("signs", "positive") != "positive")
            or (dtype and magnitude and dtype not in _DTYPES_OF_MAGNITUDE.get(magnitude, REAL_DTYPES))
            or (magnitude == "varies by group" and (uniques == "one" or filled == "whole groups"))
            or (row.get("significant bits") == "all" and magnitude in (*SUM_BITS, *CONSTANTS))
            or (special and filled and (special == "none") != (filled == "nothing"))
            or (uniques == "one" and filled == "whole groups")
            or (uniques in ("one", "all") and share)
            or (share > 0.5 and (uniques == "a quarter" or row.get("where") == "late"))
        )

    def combinations(self, levels: Levels, max_length: int) -> Iterator[Row]:
        for dtype, reduce in itertools.product(levels["value dtype"], levels["reduce"]):
            row = {"value dtype": dtype, "reduce": reduce}
            if reduce in ("sum", "mean"):
                yield from (row | each for each in _accumulator_tests(dtype))
            elif dtype in self.common["value dtype"]:
                yield from (row | each for each in _comparison_tests(dtype, reduce))
            # Each dtype and reduction has its own vector loop, with a tail.
            limit = MAX_PAIRED_ELEMENTS if dtype in self.common["value dtype"] else MAX_PAIRED_ELEMENTS // 4
            if _WIDTHS["17-63"][0] * max_length <= limit:
                yield row | {"value width": "17-63"}
        paths = (*_GROUPINGS, _WIDE_ROWS) if 129 * max_length <= _MAX_WIDE_ELEMENTS else _GROUPINGS
        yield from (path | test for path, test in itertools.product(paths, _ARITHMETIC))
        yield from (path | test for path, test in itertools.product(_GROUPINGS, _SHORTCUTS))
        for layout, width in itertools.product(_VIEWS, ("2-4", "32 or 64")):
            if _WIDTHS[width][0] * max_length <= _MAX_WIDE_ELEMENTS // 2:
                yield _ARITHMETIC[0] | {"other layout": layout, "value width": width}
        if max_length > 2**16:
            yield from (path | _LONG_16_BIT_SUM for path in (*_GROUPINGS, _WIDE_ROWS))
        for width, reduce in itertools.product(levels["value width"], levels["reduce"]):
            if _WIDTHS[width][0] * max_length <= _MAX_WIDE_ELEMENTS // 2:
                yield {"value width": width, "reduce": reduce}

    def apply(self, case: Case, row: Row, sampler: Sampler) -> Case:
        keys = case.input
        assert isinstance(keys, Drawn)
        rng = sampler.random
        if share := _SHARES[row["largest group"]]:
            seed = None if row["order"] in _SORTED_ORDERS else rng.getrandbits(32)
            keys = Edited.of(keys, crowd, case.dim or 0, share, seed)
        dtype = row["value dtype"]
        shape = case.length, *_row_shape(row["value width"], case.length, sampler)
        kind = row["magnitude"], row["signs"], row["significant bits"]
        values = drawn_values(dtype, shape, rng.getrandbits(32), *kind)
        if row["special values"] in _special_values(dtype):
            bits, _ = odd_bits(row["special values"], dtype, rng)
            if row["they fill"] == "whole groups":
                # The first pattern tends to get the largest group, so it is the reduction's identity.
                numbers = specials.from_bits(bits, dtype)
                first = numbers.argmin() if row["reduce"] == "max" else numbers.argmax()
                bits = bits[first:] + bits[:first]
                values = Edited.of(values, fill_groups, keys, case.dim or 0, bits, rng.getrandbits(32))
            else:
                places = ("start", "late", "end") if row["they fill"] == "a few rows" else ("throughout",)
                values = replace(values, odd=(sampler.deal(places), bits, False, -1))
        if row["magnitude"] == "varies by group":
            values = Edited.of(values, scale_groups, keys, case.dim or 0)
        options = case.options._replace(reduce=row["reduce"])
        return replace(case, input=keys, others=(values,), options=options)


def _special_values(dtype: str) -> tuple[str, ...]:
    if dtype == "bool":
        return ()
    return ("extreme", *specials.CONTENT_TAGS) if dtype in FLOATS else ("extreme",)


def _accumulator_tests(dtype: str) -> Iterator[Row]:
    """Levels at which a sum in too narrow a type goes wrong."""
    if dtype in FLOATS:
        yield _EXACT | {"largest group": "half"}
    else:
        signs = "negative" if dtype.startswith("int") else "positive"
        yield _HUGE | {"signs": signs, "largest group": "nearly all"}
    for magnitude in SUM_BITS:  # a kernel may choose a narrow type from the terms, and forget their number
        if dtype in _DTYPES_OF_MAGNITUDE[magnitude] and dtype.startswith("int"):
            yield _EXACT | {"magnitude": magnitude, "signs": "positive", "largest group": "nearly all"}
    if dtype == "float16":  # the sum is past its range, and the mean is not
        yield _HUGE | {"signs": "positive", "reduce": "mean"}


def _comparison_tests(dtype: str, reduce: str) -> Iterator[Row]:
    """Levels at which a minimum or maximum goes wrong that starts from the wrong value, or drops a NaN."""
    signs = "positive" if reduce == "min" else "negative"
    yield _HUGE | {"signs": signs, "significant bits": "all"}
    yield {"special values": "inf" if dtype in FLOATS else "extreme", "they fill": "whole groups"}
    if dtype in FLOATS:  # in small groups, a NaN comes at every place in a group and among the threads
        yield {"special values": "nan", "they fill": "scattered rows", "uniques": "a tenth"}
    if dtype == "float32":
        yield {"special values": "nan", "they fill": "whole groups"}
        yield {"special values": "nan", "they fill": "a few rows", "largest group": "half"}


def _row_shape(level: str, n: int, sampler: Sampler) -> tuple[int, ...]:
    if level == "1-d":
        return ()
    widths = _WIDTHS[level]
    limit = min(max(MAX_PAIRED_ELEMENTS, 1.5 * widths[0] * n), _MAX_ELEMENTS)
    width = sampler.deal([each for each in widths if each * n <= limit] or widths[:1])
    has_two_dims = width % 3 == 0 and sampler.deal((False, False, True))
    return (width // 3, 3) if has_two_dims else (width,)
