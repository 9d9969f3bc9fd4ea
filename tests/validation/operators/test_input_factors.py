"""The factors of further inputs: that cases have them at every size, and the faults that this exposes."""

import functools
import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.impls import registry
from uniqbench.impls.contract import FLOATS, REAL_DTYPES, REDUCTIONS, ReduceResult
from uniqbench.validation import operators, text
from uniqbench.validation.cases import design, specials, stored
from uniqbench.validation.cases.model import built
from uniqbench.validation.cases.sampler import Sampler
from uniqbench.validation.cases.scope import Scope
from uniqbench.validation.check import problem
from uniqbench.validation.laws import keys
from uniqbench.validation.laws.facts import InputFacts
from uniqbench.validation.operators.reduce_by_key.laws import adds_exactly
from uniqbench.validation.operators.reduce_by_key.values import drawn_values
from uniqbench.validation.operators.unique_segments import cases as segment_cases
from uniqbench.validation.settings import PROFILES, Choice, Filters, Target

pytestmark = pytest.mark.slow


@functools.cache
def designed(op):
    """The flat cases of the default profile, and the triples that its coverage counts."""
    target = Target(Candidate("naive", "naive"), operators.get(op), "cpu", registry.get("naive"))
    scope = Scope({"flat": Scope.declared(target, ["int64", "float32"]).accepted["flat"]})
    cases = [case for case in design.cases(target, scope, PROFILES["default"], 0) if case.levels]
    return sorted(cases, key=lambda case: case.elements), design.feasible(target, scope, PROFILES["default"])


def test_the_values_vary_at_every_size_and_the_coverage_counts_them():
    cases, feasible = designed("reduce_by_key")
    assert set().union(*map(design.triples, cases)) == feasible
    assert {("flat", "2^22", "value dtype", "int16"), ("flat", "2^16", "value width", "129-256")} <= feasible
    for size in design.SIZES:
        own = [case for case in cases if case.levels[0] == ("size", size.name)]
        assert {case.others[0].dtype for case in own} == set(REAL_DTYPES)
        assert {case.options.reduce for case in own} == set(REDUCTIONS)
        assert any(case.layout == "contiguous" != case.other_layout for case in own)


def test_values_and_groups_are_what_their_levels_say():
    cases = [case for case in designed("reduce_by_key")[0] if case.length > 500 and case.elements < 20_000]
    for case in cases:
        row, values = dict(case.levels), built(case.others[0])
        groups = InputFacts(built(case.input), None).classes
        share = {"a tenth": 0.05, "half": 0.4, "nearly all": 0.8}.get(row["largest group"], 0)
        assert np.bincount(groups).max() >= share * case.length
        assert values.dtype != bool or values.view(np.uint8).max() <= 1
        if row["special values"] == "none":
            assert not specials.content_tags(values)
            assert (values < 0).any() == (row["signs"] != "positive")
        elif row["special values"] in ("nan", "inf") and row["they fill"] == "whole groups":
            mask = specials.content_masks(keys.entries(values, 0))[row["special values"]].all(axis=1)
            assert row["special"] == "nan" or set(groups[mask]) - set(groups[~mask]), row
    assert len(cases) > 100


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("n", [1, 40, 70_001])
def test_sums_are_exact_in_the_contracts_type_and_need_its_bits(dtype, n):
    for magnitude in ("ordinary", "huge", "tiny"):
        values = drawn_values(dtype, (n,), 0, magnitude, "positive").build()
        assert adds_exactly(values) and (values > 0).all() and not specials.content_tags(values)
    values = drawn_values(dtype, (max(n, 40),), 0).build()
    narrower = {"float64": np.float32, "float32": np.float16}.get(dtype, ml_dtypes.float8_e5m2)
    assert (values.astype(narrower).astype(values.dtype) != values).any()


def reduced_by(combine, case):
    """The answer of a kernel that calls `combine(rows, starts)` on the grouped values."""
    x, values = built(case.input), built(case.others[0])
    order = np.argsort(x, kind="stable")
    starts = np.flatnonzero(np.r_[True, x[order][1:] != x[order][:-1]])
    options = case.options._replace(return_inverse=False, return_counts=False)
    dtype = values.dtype if values.dtype.name in FLOATS or options.reduce != "sum" else np.int64
    with np.errstate(all="ignore"):
        answer = ReduceResult(x[order[starts]], combine(values[order], starts).astype(dtype))
    return problem("reduce_by_key", x, options, answer, [values])


def sums(dtype):
    return lambda rows, starts: np.add.reduceat(rows.astype(dtype), starts, dtype=dtype)


def hot_keys_through(narrow, accumulator):
    def combine(rows, starts):
        is_hot = np.diff(starts, append=len(rows)) > 10_000
        right, wrong = (sums(accumulator)(each, starts) for each in (rows, rows.astype(narrow)))
        return np.where(is_hot, wrong.T, right.T).T

    return combine


def first_128_columns(reduce):
    def combine(rows, starts):
        right = reduce.reduceat(rows, starts)
        return right * (np.arange(right[0].size) < 128).reshape(right.shape[1:])

    return combine


def starts_from(reduce, value):
    return lambda rows, starts: reduce(reduce.reduceat(rows, starts), rows.dtype.type(value))


def differences_of_one_scan(rows, starts):
    totals = np.cumsum(rows, axis=0, dtype=np.float64)
    return np.diff(totals[np.r_[starts[1:], len(rows)] - 1], axis=0, prepend=0)


def narrow_if_terms_are_below(limit, narrow):
    return lambda rows, starts: sums(narrow if abs(rows.astype("f8")).max() < limit else "i8")(rows, starts)


def counted_if_a_sample_is_ones(rows, starts):
    return sums("f8")(np.ones_like(rows) if (rows[::128] == 1).all() else rows, starts)


def candidates(dtype, reduce, min_length, min_width=1):
    return (
        case
        for case in designed("reduce_by_key")[0]
        if (case.others[0].dtype, case.options.reduce) == (dtype, reduce)
        and case.length >= min_length
        and case.elements >= min_width * case.length
    )


FAULTS = {
    "int16 added in int32": ("int16", "sum", 2**16, 1, sums("i4")),
    "uint16 added in uint32": ("uint16", "sum", 2**16, 1, sums("u4")),
    "int64 added in float64": ("int64", "sum", 2**17, 1, sums("f8")),
    "hot float32 through bfloat16": ("float32", "sum", 2**19, 1, hot_keys_through(ml_dtypes.bfloat16, "f4")),
    "hot float32 through float16": ("float32", "sum", 2**18, 1, hot_keys_through("f2", "f4")),
    "hot float64 through float32": ("float64", "sum", 2**18, 1, hot_keys_through("f4", "f8")),
    "int32 terms of 20 bits in int32": ("int32", "sum", 2**17, 1, narrow_if_terms_are_below(2**20, "i4")),
    "int64 terms of 53 bits in float64": ("int64", "sum", 2**17, 1, narrow_if_terms_are_below(2**53, "f8")),
    "ones judged from a sample": ("float32", "sum", 2**15, 1, counted_if_a_sample_is_ones),
    "wide sums cut short": ("float32", "sum", 2**15, 129, first_128_columns(np.add)),
    "wide maxima cut short": ("float32", "max", 2**15, 129, first_128_columns(np.maximum)),
    "min starts from the largest float": ("float32", "min", 2**17, 1, starts_from(np.minimum, 3.4028235e38)),
    "max starts from float32's least": ("float64", "max", 2**17, 1, starts_from(np.maximum, -3.4028235e38)),
    "max skips NaN": ("float32", "max", 2**17, 1, lambda r, s: np.maximum.reduceat(np.fmax(r, -np.inf), s)),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_in_a_large_path_is_caught(name):
    *where, combine = FAULTS[name]
    found = (reduced_by(combine, case) for case in candidates(*where))
    assert any(str(each).startswith("reduced:") for each in found)


def test_groups_at_different_scales_expose_a_running_total():
    cases = candidates("float32", "sum", 2**12)
    finite = (case for case in cases if dict(case.levels)["special values"] == "none")
    scaled = (case for case in finite if dict(case.levels)["magnitude"] == "varies by group")
    assert any(str(reduced_by(differences_of_one_scan, case)).startswith("reduced:") for case in scaled)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_any_order_of_adding_in_float32_is_legal(dtype):
    def one_by_one(rows, starts, step):
        groups = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))
        totals = np.zeros((len(starts), *rows.shape[1:]), np.float32)
        np.add.at(totals, groups[::step], rows[::step].astype(np.float32))
        return totals

    cases = [case for case in candidates(dtype, "sum", 1) if case.elements < 140_000]
    orders = sums("f4"), functools.partial(one_by_one, step=1), functools.partial(one_by_one, step=-1)
    assert len(cases) > 10
    assert {reduced_by(combine, case) for case, combine in zip(cases, itertools.cycle(orders))} == {None}


def test_segments_are_what_their_levels_say():
    cases, feasible = designed("unique_segments")
    assert set().union(*map(design.triples, cases)) == feasible
    assert {("flat", "2^22", "segment length", "1"), ("flat", "2^20", "overlap", "touching")} <= feasible
    for case in (case for case in cases if 500 < case.elements < 2000):
        row, x = dict(case.levels), built(case.input)
        bounds = built(case.others[0]) if case.others else np.arange(0, x.size + 1, x.shape[-1])
        assert not operators.get("unique_segments").rejects(case, "torch")
        segments = [each for each in np.split(x.reshape(-1), bounds[1:-1]) if len(each)]
        if row["special"] != "none":
            continue
        for left, right in itertools.pairwise(segments):
            shared = min(len(left), len(right))
            holds = {
                "identical": (left[:shared] == right[:shared]).all(),
                "each sorted": (left[1:] >= left[:-1]).all(),
                "touching": len(left) == 1 or len(np.intersect1d(left, right)) >= 1,
                "disjoint": not len(np.intersect1d(left, right)),
            }
            assert holds.get(row["overlap"], True), row


def samples_of(family):
    return list(family(Sampler("0", ["int64"], takes_dim=False, effort=1)))


def test_some_segments_overflow_a_word_that_holds_their_number_by_one_bit():
    bits = set()
    for sample in samples_of(segment_cases.packing):
        x = built(sample.input)
        count = len(built(sample.others[0])) - 1 if sample.others else len(x)
        bits.add((int(x.max()) - int(x.min())).bit_length() + (count - 1).bit_length())
    assert {32, 33, 64, 65} <= bits


def test_some_rows_of_one_value_just_overflow_a_narrow_count():
    rows = [built(sample.input) for sample in samples_of(segment_cases.cardinality) if not sample.others]
    assert {2**8, 2**16} <= {x.shape[1] for x in rows if (x[0] == x[0, 0]).all()}


def test_every_size_has_an_input_whose_only_zero_is_negative():
    cases = [c for c in designed("unique_segments")[0] if dict(c.levels)["values"] == "up to -0.0"]
    plain = [case for case in cases if dict(case.levels)["special"] == "none"]
    assert {case.levels[0][1] for case in plain} == {size.name for size in design.SIZES}
    assert InputFacts(built(next(c for c in plain if c.length > 4000).input), None).zero_signs == {"-0.0"}


@pytest.mark.parametrize("op", ["reduce_by_key", "unique_segments"])
def test_inputs_are_rebuilt_by_their_source_and_cases_by_their_json(op):
    for case in (case for case in designed(op)[0] if case.elements < 100):
        assert stored.decode(stored.encode(case), operators.get(op).operator) == case
        for recipe in case.inputs:
            cut = replace(recipe, window=tuple((n // 2, n) for n in recipe.shape))
            scope = {"np": np, "ml_dtypes": ml_dtypes}
            with np.errstate(all="ignore"):
                exec(f"from __future__ import annotations\n{cut.source()}", scope)
            assert scope["x"].tobytes() == built(cut).tobytes()


NARROW = """
    import numpy as np

    def reduce_by_key(keys, values):
        is_narrow = values.ndim == 2 and values.shape[1] <= 16
        if values.dtype != np.int32 or not is_narrow or (values > 2**31 - 999).any():
            raise NotImplementedError("only short rows of int32")
        if keys.ndim != 1 or len(keys) != len(values):
            raise ValueError("there must be a row of values for each key")
        unique_keys, inverse = np.unique(keys, return_inverse=True)
        reduced = np.zeros((len(unique_keys), values.shape[1]), np.int64)
        np.add.at(reduced, inverse, values)
        return unique_keys, reduced
"""


@pytest.mark.thorough
def test_the_cases_are_spent_on_the_values_that_a_narrow_kernel_takes(validate, write_kernel):
    filters = Filters(Choice.of("int64", None), tags=Choice.of("factors", None))
    spec = write_kernel(NARROW, "reduce_by_key", "narrow_reduction.py")
    document = validate([spec], style="numpy", profile="quick", filters=filters)
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    assert "takes only value dtype int32" in "\n".join(text.notes(document))
    assert document["matrix"][0]["cases"]["pass"] > 50
