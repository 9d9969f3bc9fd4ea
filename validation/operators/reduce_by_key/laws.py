"""The laws of `reduce_by_key`: those of `unique` for the keys, and a range for each reduced value."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from uniqbench.harness.machine import usable_threads
from uniqbench.impls.contract import Options, ReduceOptions, ReduceResult, Result

from ...laws import Violation
from ...laws import keys as k
from ...laws.common import check_shape, first_true, number, show
from ...laws.facts import InputFacts
from ..unique import PLAIN

_BLOCK = 2**22
"""The columns of values are checked about this many elements at a time."""
_MAX_ELEMENTS_AT_ONCE = 2**26
"""Threads share the blocks, up to this many elements in all. Each element needs some 50 bytes."""


class Illegal(NamedTuple):
    """A position in the reduced rows, with the least and the greatest legal value there."""

    position: tuple[int, ...]
    low: Any
    high: Any


def key_options(options: ReduceOptions) -> Options:
    return Options(True, options.return_inverse, options.return_counts, options.dim)


def as_unique(answer: ReduceResult) -> Result:
    return Result(answer.unique_keys, answer.inverse, answer.counts)


def check(facts: InputFacts, options: ReduceOptions, answer: ReduceResult, ours: bool) -> None:
    try:
        PLAIN.check(facts, key_options(options), as_unique(answer), ours)
    except Violation as violation:
        raise Violation(violation.law, violation.detail.replace("values", "unique_keys")) from None
    (values,) = facts.others
    count = answer.unique_keys.shape[facts.dim or 0]
    check_shape("reduced", answer.reduced, (count, *values.shape[1:]))
    if found := first_illegal(facts, options, answer, ours):
        index, low, high = found
        wanted = " to ".join(dict.fromkeys((number(low), number(high))))
        key = show(answer.unique_keys, facts.dim, index[0])
        subject = f"reduced[{', '.join(map(str, index))}], the {options.reduce} for {key}"
        raise Violation("reduced", f"{subject}, is {number(answer.reduced[index])}, expected {wanted}")


def first_illegal(
    facts: InputFacts, options: ReduceOptions, answer: ReduceResult, ours: bool
) -> Illegal | None:
    """The first reduced value outside its legal range. The other outputs and the shapes must be right."""
    (values,) = facts.others
    if not values.size:
        return None
    rows = k.entries(values, 0)
    got = k.entries(answer.reduced, 0)
    inverse = _inverse(facts, answer, rows, got, ours) if answer.inverse is None else answer.inverse
    width = max(1, _BLOCK // len(rows))

    def check_block(start: int) -> Illegal | None:
        block = rows[:, start : start + width]
        results = got[:, start : start + width]
        columns = block.shape[1]
        groups = inverse if columns == 1 else (inverse[:, None] * columns + np.arange(columns)).reshape(-1)
        terms = block.astype(block.dtype.newbyteorder("=")).reshape(-1)
        with np.errstate(all="ignore"):
            low, high, any_is_legal = _legal_ranges(terms, groups, results.size, options.reduce, got.dtype)
        if (at := first_true(~any_is_legal & _outside(results.reshape(-1), low, high))) is None:
            return None
        row, column = divmod(at, columns)
        index = np.unravel_index(row * rows.shape[1] + start + column, answer.reduced.shape)
        return Illegal(tuple(map(int, index)), low[at], high[at])

    starts = range(0, rows.shape[1], width)
    threads = min(len(starts), usable_threads(), max(1, _MAX_ELEMENTS_AT_ONCE // (len(rows) * width)))
    with ThreadPoolExecutor(threads) as pool:
        return next(filter(None, (pool.map if threads > 1 else map)(check_block, starts)), None)


def adds_exactly(values: np.ndarray) -> bool:
    """Whether no order of adding any of the finite values can round, in the contract's type."""
    accumulator = np.finfo(np.float32 if k.is_inexact(values.dtype) and values.itemsize < 8 else np.float64)
    with np.errstate(all="ignore"):
        wide = np.abs(values.astype(np.float64))
        finite = wide[np.isfinite(wide)]
        total = finite.sum()
        step = max(np.ldexp(float(accumulator.eps), np.frexp(total)[1]), float(accumulator.tiny))
        return bool(total < float(accumulator.max) / 2 and not (finite % step).any())


def _inverse(
    facts: InputFacts, answer: ReduceResult, rows: np.ndarray, got: np.ndarray, ours: bool
) -> np.ndarray:
    """Each key's row in the answer. Equal keys that hold a NaN are paired with rows by value."""
    classes = k.rank(facts.keys_of(answer.unique_keys))[1]
    places = np.empty(len(classes), np.int64)
    places[classes] = np.arange(len(classes))
    inverse = places[facts.classes]
    apart = k.holds_nan(facts.census[0], facts.x.dtype)
    keys = np.flatnonzero(apart[facts.classes])
    results = np.flatnonzero(apart[classes])

    def by_class(members: np.ndarray, their_classes: np.ndarray, contents: np.ndarray) -> np.ndarray:
        ties = () if ours else k.ordered(contents[members].astype(got.dtype)).T
        return members[np.lexsort((*ties, their_classes[members]))]

    inverse[by_class(keys, facts.classes, rows)] = by_class(results, classes, got)
    return inverse


def _outside(got: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Where both ends are NaN, only a NaN is inside."""
    got, low, high = (k.ordered(a[:, None])[:, 0] for a in (got, low, high))
    return (got < low) | (got > high)


def _fold(
    ufunc: np.ufunc, terms: np.ndarray, groups: np.ndarray, count: int, start: object = 0
) -> np.ndarray:
    results = np.full(count, start, terms.dtype)
    ufunc.at(results, groups, terms)
    return results


def _legal_ranges(
    terms: np.ndarray, groups: np.ndarray, count: int, reduce: str, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's least and greatest legal result, and whether any result at all is legal."""
    if reduce in ("min", "max"):
        keys = k.ordered(terms[:, None])[:, 0]
        nan = k.is_nan(terms)
        keys = ~keys if reduce == "min" else keys
        winners = keys == _fold(np.maximum, keys, groups, count)[groups]
        result = np.empty(count, dtype)
        result[groups[winners]] = terms[winners]
        result[groups[nan]] = terms[nan]
    elif k.is_inexact(dtype):
        return _float_ranges(terms, groups, count, reduce == "mean", dtype)
    else:
        result = _fold(np.add, terms.astype(dtype), groups, count)
    return result, result, np.zeros(count, bool)


def _float_ranges(
    terms: np.ndarray, groups: np.ndarray, count: int, mean: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bound of docs/contract.md, widened by the same bound on this function's own, wider, additions."""
    accumulator = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32)
    wider: Any = np.longdouble if dtype.itemsize == 8 else np.float64
    wide = terms.astype(accumulator.dtype, copy=False).astype(wider)
    unit, tiny, own_eps = np.array([accumulator.eps / 2, accumulator.tiny, np.finfo(wider).eps], wider)
    total = _fold(np.add, wide, groups, count)
    m = np.bincount(groups, minlength=count)
    finite = np.isfinite(wide)
    nonfinite = _fold(np.add, wide[~finite], groups[~finite], count)
    holds_nan = _fold(np.logical_or, np.isnan(wide[~finite]), groups[~finite], count)
    wide[~finite] = 0
    magnitude = _fold(np.add, np.abs(wide), groups, count)
    # No order of addition rounds if every term is a multiple of the last bit of the largest possible sum.
    step = np.maximum(np.ldexp(unit, np.frexp(magnitude)[1]), tiny)
    one_term = np.empty_like(total)
    one_term[groups] = wide
    one_term /= step
    exact = one_term == np.rint(one_term)
    doubtful = np.flatnonzero(exact[groups])  # on most data, one term rules nearly every group out
    steps = wide[doubtful] / step[groups[doubtful]]
    exact[groups[doubtful[steps != np.rint(steps)]]] = False
    error = np.where(exact, 0, (m - 1) * (unit + own_eps) * magnitude + 2 * m * tiny)
    if mean:
        total, error = total / m, (error + 4 * (unit + own_eps) * (np.abs(total) + error)) / m + tiny
    low, high = (
        np.where(nonfinite != 0, nonfinite, end).astype(accumulator.dtype).astype(dtype)
        for end in (total - error, total + error)
    )
    return low, high, (magnitude * (1 + m * unit) > accumulator.max) & ~holds_nan
