"""The laws of `unique_segments`: those of `unique`, on pairs of a segment's number and an element."""

from __future__ import annotations

import functools
import math

import numpy as np

from uniqbench.impls.contract import Options, Result, SegmentsResult

from ...laws import Violation
from ...laws import keys as k
from ...laws.common import check_shape, first_true
from ...laws.facts import InputFacts
from ..grouping import check_shapes
from ..unique import laws


class _PairFacts(InputFacts):
    """The input's elements, each keyed by its segment and then by its value."""

    def __init__(self, facts: InputFacts) -> None:
        super().__init__(facts.x, None)
        *leading, width = facts.x.shape
        self.offsets = facts.others[0] if facts.others else np.arange(math.prod(leading) + 1) * width
        self.segments = _segments(self.offsets.astype(np.int64))
        self.value_segments = self.segments
        """The segment of each value in the answer being checked."""

    def keys_of(self, values: np.ndarray) -> np.ndarray:
        own = super().keys_of(values)
        word = np.promote_types(own.dtype, np.min_scalar_type(len(self.offsets)))
        pairs = np.empty((len(own), 1 + own.shape[1]), word)
        pairs[:, 0] = self.segments if values is self.x else self.value_segments
        pairs[:, 1:] = own
        pairs[np.flatnonzero(k.holds_nan(own, values.dtype)), 1:] = np.iinfo(word).max
        return pairs


_pair_facts = functools.lru_cache(maxsize=1)(_PairFacts)


def check(facts: InputFacts, options: Options, answer: SegmentsResult, ours: bool) -> None:
    pairs = _pair_facts(facts)
    offsets = answer.value_offsets
    flat = Result(answer.values, answer.inverse, answer.counts, answer.first)
    check_shapes(pairs, options, flat)
    check_shape("value_offsets", offsets, pairs.offsets.shape)
    if offsets[0] != 0 or offsets[-1] != len(answer.values):
        ends = f"from {offsets[0]} to {offsets[-1]}, expected 0 to {len(answer.values)}"
        raise Violation("value_offsets", f"they run {ends}")
    if (at := first_true(offsets[1:] < offsets[:-1])) is not None:
        raise Violation(
            "value_offsets", f"value_offsets[{at}] is {offsets[at]}, and the next is {offsets[at + 1]}"
        )
    pairs.value_segments = _segments(offsets)
    try:
        laws.check(pairs, options, flat, ours)
    except Violation as violation:
        raise Violation(violation.law, violation.detail.replace("the input", "its segment")) from None
    if not facts.zero_signs:
        return
    for sign in ("0.0", "-0.0"):
        held = np.zeros(len(offsets), bool)
        held[pairs.segments[_holds_zero(pairs.x, sign)]] = True
        if (at := first_true(_holds_zero(answer.values, sign) & ~held[pairs.value_segments])) is not None:
            raise Violation("zero-sign", f"values[{at}] holds {sign}, and its segment does not")


def _segments(offsets: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def _holds_zero(x: np.ndarray, sign: str) -> np.ndarray:
    bits = k.bits_of(x.reshape(-1, 1))
    is_zero = bits == (k.sign_bit(bits) if sign == "-0.0" else 0)
    return (is_zero[:, 0] | is_zero[:, -1]) & ~k.is_nan(x.reshape(-1))  # a complex number has two parts
