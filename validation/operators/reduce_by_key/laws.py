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

_BLOCK = 2**20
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
    if options.reduce in ("min", "max"):
        check_results = _first_wrong_extreme
    else:
        check_results = _first_wrong_float if k.is_inexact(got.dtype) else _first_wrong_integer

    def check_block(start: int) -> Illegal | None:
        block = rows[:, start : start + width]
        results = got[:, start : start + width]
        columns = block.shape[1]
        groups = inverse if columns == 1 else (inverse[:, None] * columns + np.arange(columns)).reshape(-1)
        terms = np.ascontiguousarray(block, block.dtype.newbyteorder("=")).reshape(-1)
        with np.errstate(all="ignore"):
            found = check_results(terms, groups, results.reshape(-1), options.reduce)
        if found is None:
            return None
        row, column = divmod(found.position[0], columns)
        index = np.unravel_index(row * rows.shape[1] + start + column, answer.reduced.shape)
        return found._replace(position=tuple(map(int, index)))

    starts = range(0, rows.shape[1], width)
    threads = min(len(starts), usable_threads(), max(1, _MAX_ELEMENTS_AT_ONCE // (len(rows) * width)))
    if threads == 1:
        return next(filter(None, map(check_block, starts)), None)
    with ThreadPoolExecutor(threads) as pool:
        return next(filter(None, pool.map(check_block, starts)), None)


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
    if not apart.any():
        return inverse
    keys = np.flatnonzero(apart[facts.classes])
    results = np.flatnonzero(apart[classes])

    def by_class(members: np.ndarray, their_classes: np.ndarray, contents: np.ndarray) -> np.ndarray:
        ties = () if ours else k.ordered(contents[members].astype(got.dtype)).T
        return members[np.lexsort((*ties, their_classes[members]))]

    inverse[by_class(keys, facts.classes, rows)] = by_class(results, classes, got)
    return inverse


def _ordered(x: np.ndarray) -> np.ndarray:
    return k.ordered(x[:, None])[:, 0]


def _fold(
    ufunc: np.ufunc, terms: np.ndarray, groups: np.ndarray, count: int, start: object = 0
) -> np.ndarray:
    results = np.full(count, start, terms.dtype)
    ufunc.at(results, groups, terms)
    return results


def _first_wrong_extreme(
    terms: np.ndarray, groups: np.ndarray, results: np.ndarray, reduce: str
) -> Illegal | None:
    def merit(x: np.ndarray) -> np.ndarray:
        """Greatest for a NaN, and then for the number that the reduction prefers."""
        keys = _ordered(x)
        if reduce == "max":
            return keys
        return ~(keys + 1) if k.is_inexact(x.dtype) else ~keys  # adding 1 wraps a NaN's key to 0

    merits = merit(terms)
    best = _fold(np.maximum, merits, groups, len(results))
    if (at := first_true(merit(results) != best)) is None:
        return None
    wanted = terms[(groups == at) & (merits == best[at])][-1]
    return Illegal((at,), wanted, wanted)


def _first_wrong_integer(
    terms: np.ndarray, groups: np.ndarray, results: np.ndarray, reduce: str
) -> Illegal | None:
    sums = _fold(np.add, terms.astype(results.dtype.newbyteorder("="), copy=False), groups, len(results))
    at = first_true(results != sums)
    return None if at is None else Illegal((at,), sums[at], sums[at])


def _first_wrong_float(
    terms: np.ndarray, groups: np.ndarray, results: np.ndarray, reduce: str
) -> Illegal | None:
    """Adding in order, in float64, is legal. Only the results that differ from that need the costly bound."""
    dtype = results.dtype
    in_order: np.ndarray = np.bincount(groups, terms.astype(np.float64, copy=False), len(results))
    if reduce == "mean":
        in_order /= np.bincount(groups, minlength=len(results))
    got = _ordered(results)
    differs = got != _ordered(
        in_order.astype(_accumulator(dtype).dtype, copy=False).astype(dtype, copy=False)
    )
    doubtful = np.flatnonzero(differs)
    if not len(doubtful):
        return None
    members = np.flatnonzero(differs[groups])
    renumbered = (np.cumsum(differs) - 1)[groups[members]]
    low, high, any_is_legal = _float_ranges(
        terms[members], renumbered, len(doubtful), reduce == "mean", dtype
    )
    # NaN has the greatest key, so where both ends are NaN, only a NaN lies between them.
    outside = (got[doubtful] < _ordered(low)) | (got[doubtful] > _ordered(high))
    at = first_true(outside & ~any_is_legal)
    return None if at is None else Illegal((int(doubtful[at]),), low[at], high[at])


def _accumulator(dtype: np.dtype) -> np.finfo:
    """The type in which the contract adds the terms of a float result."""
    return np.finfo(np.float64 if dtype.itemsize == 8 else np.float32)


def _float_ranges(
    terms: np.ndarray, groups: np.ndarray, count: int, mean: bool, dtype: np.dtype
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's least and greatest legal result, and whether overflow makes any result legal.

    This is the bound of docs/contract.md, widened by the same bound on this function's own, wider, additions.
    """
    accumulator = _accumulator(dtype)
    wider: Any = np.longdouble if dtype.itemsize == 8 else np.float64
    terms = terms.astype(accumulator.dtype)
    unit, tiny, own_eps = np.array([accumulator.eps / 2, accumulator.tiny, np.finfo(wider).eps], wider)
    m = np.bincount(groups, minlength=count)
    special = np.flatnonzero(~np.isfinite(terms))
    nonfinite = _fold(np.add, terms[special], groups[special], count)
    holds_nan = _fold(np.logical_or, np.isnan(terms[special]), groups[special], count)
    terms[special] = 0
    wide = terms.astype(wider)
    total = _fold(np.add, wide, groups, count)
    magnitude = _fold(np.add, np.abs(wide), groups, count)
    # No order of addition rounds if every term is a multiple of the last bit of the largest possible sum.
    step = np.maximum(np.ldexp(unit, np.frexp(magnitude)[1]), tiny)
    step_of_term = step.astype(terms.dtype)[groups]
    exact = np.ones(count, bool)
    exact[groups[np.rint(terms / step_of_term) * step_of_term != terms]] = False
    error = np.where(exact, 0, (m - 1) * (unit + own_eps) * magnitude + 2 * m * tiny)
    if mean:
        total, error = total / m, (error + 4 * (unit + own_eps) * (np.abs(total) + error)) / m + tiny
    low, high = (
        np.where(nonfinite != 0, nonfinite, end).astype(accumulator.dtype).astype(dtype)
        for end in (total - error, total + error)
    )
    return low, high, (magnitude * (1 + m * unit) > accumulator.max) & ~holds_nan
