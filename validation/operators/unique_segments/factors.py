"""The factors of the segments: their length, which with the size gives their number, and their overlap."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from uniqbench.impls.capabilities import Support
from uniqbench.impls.contract import SIGNED, UNSIGNED

from ...cases.covering import Row
from ...cases.edited import Edited
from ...cases.input_factors import MERGE_NANS, InputFactors, Levels
from ...cases.inputs import Drawn, Literal
from ...cases.model import Case
from ...cases.sampler import Sampler
from .cases import SPREADS, drawn_offsets

_LENGTHS = {
    "2-8": (2, 3, 4, 5, 7, 8),
    "9-32": (9, 15, 16, 17, 31, 32),
    "33-256": (33, 63, 64, 65, 100, 128, 129, 255, 256),
    "257-2048": (257, 511, 512, 513, 1000, 1024, 1025, 2048),
    "2049-32768": (2049, 4096, 4097, 8192, 8193, 16_385, 32_768),
    "32769+": (32_769, 65_536, 65_537, 131_073, 270_001),
    "1": (1,),
}
"""For each level of `segment length` but `all`, the mean lengths to choose from."""
_SORTED_ORDERS = ("ascending", "descending")
_HARD_KEYS: tuple[Row, ...] = (
    {"special": "extreme"},
    {"special": "nan"},
    {"special": "nan", "option": MERGE_NANS, "where": "throughout", "dtype": "float32"},
    {"values": "far from zero", "uniques": "few", "order": "shuffled", "dtype": "int64"},
)
"""Keys that every path must get right. The last differ only in bits that a narrower type would lose."""


class SegmentFactors(InputFactors):
    probed = ("offsets dtype",)
    masking = ("offsets dtype", "overlap")
    common = {"offsets dtype": ("int64", "int32")}
    at_borders = {"segment length": ("all",)}  # so that the segment's cuts are the input's
    traps = (
        {"segment length": "2-8", "lengths": "gaps", "uniques": "few"},
        {"segment length": "33-256", "lengths": "skewed", "overlap": "touching"},
    )

    @staticmethod
    def divide(case: Case, inner: np.ndarray) -> Case:
        (offsets,) = case.others
        return replace(case, others=(Literal.of(np.r_[0, inner, case.length], offsets.dtype),))

    def levels(self, support: Support) -> Levels:
        return {
            "segment length": (*_LENGTHS, "all"),
            "lengths": SPREADS,
            "overlap": ("shared", "identical", "each sorted", "touching", "disjoint"),
            "offsets dtype": tuple(dict.fromkeys(("int64", *SIGNED, *UNSIGNED))),
        }

    def has_conflict(self, row: Row, max_length: int) -> bool:
        length, overlap, dtype, order = map(row.get, ("segment length", "overlap", "offsets dtype", "order"))
        is_rows = "shape" in row and row["shape"][0] > 1
        return bool(
            (length in _LENGTHS and 2 * _LENGTHS[length][0] > max_length)
            or (length == "all" and (overlap or "shared") != "shared")
            or ((is_rows or length == "all") and row.get("lengths", "equal") != "equal")
            or (is_rows and (dtype or "int64") != "int64")
            or (dtype and np.iinfo(dtype).max < max_length)
            or (overlap in ("touching", "disjoint") and order not in (None, *_SORTED_ORDERS))
            or (overlap == "disjoint" and row.get("uniques", "all") != "all")
            or (overlap == "identical" and row.get("where") in ("late", "end"))
        )

    def combinations(self, levels: Levels, max_length: int) -> Iterator[Row]:
        """Kernels choose a path by the segments' length, and have one set for rows and one for offsets."""
        shapes = levels["shape"][:2]
        for length, shape, keys in itertools.product(levels["segment length"], shapes, _HARD_KEYS):
            yield {"segment length": length, "shape": shape, **keys}

    def apply(self, case: Case, row: Row, sampler: Sampler) -> Case:
        data = case.input
        assert isinstance(data, Drawn)
        n = math.prod(data.shape)
        lengths = _LENGTHS.get(row["segment length"], (n,))
        length = sampler.deal([each for each in lengths if 2 * each <= n] or lengths[:1])
        count = math.ceil(n / length)
        rank = len(data.shape)
        if rank > 1:
            leading = (count,) if rank == 2 else (count // 2, 2) if count % 2 == 0 else (1, count)
            n = count * length
            data = replace(data, full_shape=(*leading, length))
        elif row["lengths"] == "gaps":
            count *= 3  # most of them are empty
        offsets = drawn_offsets(
            n, count, row["lengths"], sampler.random.getrandbits(32), row["offsets dtype"]
        )
        if row["overlap"] != "shared":
            data = Edited.of(data, rearrange, offsets, row["overlap"], sampler.random.getrandbits(32))
        return replace(case, input=data, others=(offsets,) if rank == 1 else ())


def rearrange(x: np.ndarray, bounds: np.ndarray, overlap: str, seed: int) -> None:
    """Makes the segments' values overlap in this way. For `touching` and `disjoint`, they come in sorted."""
    flat = x.reshape(-1)
    starts = np.repeat(bounds[:-1], np.diff(bounds).astype(np.int64)).astype(np.int64)
    if overlap == "touching":  # neighbours share the one value at which they meet
        flat[starts] = flat[np.maximum(starts - 1, 0)]
    if overlap == "identical":
        flat[:] = flat[np.arange(flat.size) - starts]
    elif overlap == "each sorted":
        flat[:] = flat[np.lexsort((flat if x.dtype.kind in "biuc" else flat.astype(np.float64), starts))]
    else:
        flat[:] = flat[np.argsort(starts + np.random.default_rng(seed).random(flat.size) / 2)]
