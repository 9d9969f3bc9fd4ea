"""The plan of cases, and the check of inputs too large to make in a test."""

import math

import ml_dtypes
import numpy as np
import pytest

from uniqbench.impls import registry
from uniqbench.impls.contract import ALL_DTYPES, REAL_DTYPES, Options, changed
from uniqbench.validation import operators
from uniqbench.validation.cases.inputs import Repeated
from uniqbench.validation.cases.model import TAGS, Case, built
from uniqbench.validation.cases.sampler import Sampler
from uniqbench.validation.cases.set_families import cardinality
from uniqbench.validation.execute import probes
from uniqbench.validation.execute.invocation import Invocation
from uniqbench.validation.laws import Violation
from uniqbench.validation.settings import Choice


def test_the_seed_decides_the_cases(plan):
    assert plan(["int64"]) == plan(["int64"]) != plan(["int64"], seed=1)


@pytest.mark.slow
def test_the_commit_profile_has_every_family_and_crosses_the_factors_with_large_inputs(plan):
    cases = plan(REAL_DTYPES, "commit")
    families = {"factors", "borders", *(family.__name__ for family in operators.get("unique").families)}
    assert {case.family for case in cases} == families - {"huge"}

    def seen(mode, size, *factors):
        rows = [dict(case.levels) for case in cases if (case.family, case.mode) == ("factors", mode)]
        return {tuple(row[factor] for factor in factors) for row in rows if row.get("size") == size}

    for factor in ("dtype", "uniques", "values", "order", "special", "layout", "outputs", "option"):
        assert seen("flat", "2^20", factor) == seen("dim", "2^17", factor) == seen("flat", "2^12", factor)
    assert ("65+",) in seen("dim", "2^15", "width")
    for mode, size in (("flat", "2^17"), ("dim", "2^15")):
        assert len(seen(mode, size, "special", "uniques")) == 8 * 7 + 4  # `every value` is for integers
    assert len(cases) < 7000
    assert sum(case.elements for case in cases) < 2.5e8


def test_each_common_dtype_has_enough_distinct_rows_for_a_32_bit_hash_to_collide():
    samples = cardinality(Sampler("0", REAL_DTYPES, takes_dim=True, effort=1))
    distinct_rows = [sample.input for sample in samples if sample.dim == 0 and sample.input.k > 2**18]
    assert {recipe.dtype for recipe in distinct_rows} == {"int64", "int32", "float32", "float64"}
    assert all(math.comb(recipe.k, 2) / 2**32 > 11 for recipe in distinct_rows)


@pytest.mark.slow
def test_a_tag_keeps_the_very_cases_that_have_it(plan):
    every = plan(["int8"], "default")
    for tags in (Choice.of("borders,skew", None), Choice.of("scalar", "shape")):
        kept = plan(["int8"], "default", tags=tags)
        assert set(kept) == {case for case in every if tags.admits(*case.tags(set()))} != set()


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.thorough
def test_each_dtypes_inputs_are_rebuilt_exactly_by_their_source(plan, dtype):
    for recipe in {case.input for case in plan([dtype]) if case.elements < 300}:
        scope = {"np": np, "ml_dtypes": ml_dtypes}
        with np.errstate(all="ignore"):
            exec(f"from __future__ import annotations\n{recipe.source()}", scope)
        x = built(recipe)
        assert (x.dtype.name, x.shape) == (dtype, recipe.shape)
        assert (scope["x"].dtype, scope["x"].shape, scope["x"].tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_the_deep_profile_has_every_family_and_every_combination_of_options(plan):
    cases = plan(["int64", "int8"], "deep")
    families = {"factors", "borders", *(family.__name__ for family in operators.get("unique").families)}
    assert {case.family for case in cases} == families <= TAGS.keys()
    assert max(case.elements for case in cases) > 2**32
    assert len({frozenset(changed(case.options)) - {"fill_value"} for case in cases}) == 2**9


@pytest.mark.parametrize("spoilt", [None, "inverse", "counts", "first"])
def test_the_check_of_huge_inputs_on_a_small_one(taking_everything, spoilt):
    def candidate(x, options):
        result = registry.get("numpy").call("unique", "cpu", x, options)
        if spoilt:
            getattr(result, spoilt)[1] += 1
        return result

    options = Options(True, True, True, return_index=True)
    case = Case(Repeated("int8", (5, 3, 5), (3, 1000, 2)), options, "huge", probe="huge")
    invocation = Invocation(taking_everything(candidate), operators.get("unique"), "cpu", case)
    if spoilt is None:
        probes.huge(invocation)
        assert invocation.answer.counts.tolist() == [1000, 5]
    else:
        with pytest.raises(Violation, match=spoilt.replace("first", "index")):
            probes.huge(invocation)
